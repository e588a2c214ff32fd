"""The supervisor of one gVisor sandbox: a process outside it, which starts it and cleans up after it.

The server inside has the supervisor's standard streams, so it ends when the scorer hangs up or is killed.
"""

import json
import os
import signal
import subprocess
import sys
from typing import Any

from . import kernel, mounts, scratch
from .confinement import SYSTEM_PATHS
from .program import STOP_SIGNALS
from .watch import GVISOR_INTERVAL, HostClock

# The server's, within gVisor: to give its children a narrower root, and to watch them. They keep none.
_CAPABILITIES = ["CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_SETPCAP", "CAP_DAC_OVERRIDE", "CAP_SYS_PTRACE"]
_GVISORS_OWN = ["/dev", "/proc", "/sys"]
_NOBODY = 65534


def main() -> None:
    """Runs a server in gVisor.

    The last argument holds the path of runsc, the server's command, what it may read, and the cores to use.
    """
    runsc, command, readable, cores = json.loads(sys.argv[-1])
    os.sched_setaffinity(0, cores)
    folder = os.getcwd()
    for number in STOP_SIGNALS:
        signal.signal(number, _stop)
    try:
        bundle = scratch.bundle_of(folder)
        _write_bundle(bundle, folder, command, readable)
        options = ["--network=none", "--ignore-cgroups", f"--root={bundle}/state"]
        if not _can_become_nobody():
            options.append("--rootless")
        name = f"fim-eval-{os.urandom(8).hex()}"
        arguments = [runsc, *options, "run", f"--bundle={bundle}", name]
        status = _run(arguments, HostClock(folder))
    except OSError as error:
        sys.exit(str(error))
    finally:
        scratch.remove_home(folder)
    sys.exit(status)


def _can_become_nobody() -> bool:
    """Returns whether runsc could switch to the user nobody, as it does unless it is rootless.

    The root of a user namespace may be its only user.
    """
    with open("/proc/self/uid_map") as table:
        ranges = [[int(number) for number in line.split()] for line in table]
    return os.geteuid() == 0 and any(first <= _NOBODY < first + count for first, _outside, count in ranges)


def _run(arguments: list[str], clock: HostClock) -> int:
    """Runs runsc and returns its status. runsc ends with its parent, and the sandbox with runsc."""
    ended = signal.SIGCHLD
    signal.signal(ended, lambda _number, _frame: None)
    process = subprocess.Popen(arguments, env={}, preexec_fn=kernel.end_with_parent)
    signal.pthread_sigmask(signal.SIG_BLOCK, [ended])
    try:
        while process.poll() is None:
            clock.update(process.pid)
            signal.sigtimedwait([ended], GVISOR_INTERVAL)
    finally:
        process.kill()
    return process.wait()


def _stop(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def _write_bundle(bundle: str, folder: str, command: list[str], readable: list[str]) -> None:
    root = os.path.join(bundle, "root")
    os.mkdir(bundle, 0o700)
    os.mkdir(root)
    wanted = [path for path in (*SYSTEM_PATHS, *readable) if not _is_gvisors_own(path)]
    sources = mounts.lay_out(root, wanted, [folder, *_GVISORS_OWN])
    binds = [*(_bind(path, "ro") for path in sources), _bind(folder)]
    specification = {
        "ociVersion": "1.0.0",
        "root": {"path": root, "readonly": True},
        "mounts": binds,
        "annotations": _cache_hints(sources),
        "process": {
            "args": command,
            "cwd": folder,
            "env": [f"{name}={value}" for name, value in os.environ.items()],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
        },
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
    }
    with open(os.path.join(bundle, "config.json"), "w") as file:
        json.dump(specification, file)


def _is_gvisors_own(path: str) -> bool:
    return mounts.is_within(path, _GVISORS_OWN) and not path.startswith("/dev/shm/")


def _bind(path: str, *options: str) -> dict[str, Any]:
    return {"type": "bind", "source": path, "destination": path, "options": ["rbind", *options]}


def _cache_hints(sources: list[str]) -> dict[str, str]:
    """Returns annotations that let gVisor keep what it has read, and not ask the host again on every use."""
    hints: dict[str, str] = {}
    for number, path in enumerate(sources):
        name = f"dev.gvisor.spec.mount.readable{number}"
        hints |= {f"{name}.source": path, f"{name}.type": "bind", f"{name}.share": "container"}
    return hints
