"""The user's Go, and its standard library's archives. This runs unconfined, and is given no text of a sample."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from fim._base.errors import FimError
from fim._base.files import cache_folder
from fim._base.terminal import Step, start_stage
from infilling_eval._judges.toolchain import (
    MissingToolchain,
)

_REMEDY = "Install Go from go.dev, or with `apt install golang-go`, and put `go` on PATH."
_OFFLINE = {
    "GOTOOLCHAIN": "local",
    "GOPROXY": "off",
    "CGO_ENABLED": "0",
    "GOFLAGS": "",
    "GOENV": "off",
    "GOWORK": "off",
}
_BUILD_FLAGS = "-gcflags=all=-dwarf=false"  # the linker then has less to read
_NOT_IMPORTABLE = re.compile(r"(^|/)(internal|vendor)(/|$)|^runtime/(cgo|race)$")


class Library:
    """The compiled standard library. Go's own build cache keeps it across runs, which can safely share it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        settings = _settings(folder)
        self.version = settings["GOVERSION"]
        self.compiler = os.path.realpath(Path(settings["GOTOOLDIR"], "compile"))
        self.linker = os.path.realpath(Path(settings["GOTOOLDIR"], "link"))
        self.cache = (cache_folder() / "go" / re.sub(r"[^\w.]", "-", self.version)).resolve()
        try:
            self.cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FimError(f"Go's cache cannot be made: {error}. Set XDG_CACHE_HOME to a folder of yours.") from None
        self._go = str(Path(settings["GOROOT"], "bin", "go"))
        # With no HOME, Go has no telemetry.
        self._environment = _OFFLINE | {
            "GOROOT": settings["GOROOT"],
            "GOCACHE": str(self.cache),
            "GOFLAGS": _BUILD_FLAGS,
            "TMPDIR": str(folder),
        }
        self._archives: dict[str, str] = {}
        self._lock = threading.Lock()
        self.packages = frozenset(
            path for path in self._output(self._go, "list", "std").split() if not _NOT_IMPORTABLE.search(path)
        )

    def archives(self, wanted: Iterable[str]) -> Mapping[str, str]:
        """Returns archives by import path, including the standard packages in `wanted` and all that they import."""
        missing = self.packages.intersection(wanted) - {"unsafe"} - self._archives.keys()
        if missing:
            with self._lock:
                self._archives = self._archives | self._build(sorted(missing))
        return self._archives

    def compile_ours(self, path: str, source: Path, beside: Mapping[str, str]) -> str:
        """Compiles one of the scorer's own packages, and returns its archive.

        It may import those built so far, and those in `beside`.
        """
        archive = Path(tempfile.mkdtemp(dir=self._folder), "package.a")
        configuration = self._folder / "importcfg"
        configuration.write_bytes(import_configuration({**self._archives, **beside}))
        self._output(
            self.compiler, "-p", path, "-importcfg", configuration, "-complete", "-pack", "-o", archive, source
        )
        return str(archive)

    def _build(self, packages: Collection[str]) -> dict[str, str]:
        command = [self._go, "list", "-v", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}", *packages]
        messages = []
        step: Step | None = None
        left = 0
        with tempfile.TemporaryFile("w+") as listing:
            with subprocess.Popen(
                command, stdout=listing, stderr=subprocess.PIPE, text=True, cwd=self._folder, env=self._environment
            ) as process:
                for message in process.stderr or ():  # one for each package that the cache lacks
                    messages.append(message)
                    if step is None:
                        left = len(self._output(self._go, "list", "-deps", *packages).split())
                        step = start_stage("Go packages", left)
                    if left:
                        step()
                        left -= 1
            if process.returncode:
                raise self._broken("".join(messages[-3:]))
            while step and left:
                step()
                left -= 1
            listing.seek(0)
            pairs = (line.rstrip("\n").partition("=") for line in listing)
            return {path: archive for path, _, archive in pairs if archive}

    def _output(self, *command: str | Path) -> str:
        try:
            done = subprocess.run(command, capture_output=True, text=True, cwd=self._folder, env=self._environment)
        except OSError as error:
            raise self._broken(str(error)) from None
        if done.returncode:
            raise self._broken(done.stderr + done.stdout)
        return done.stdout

    def _broken(self, message: str) -> FimError:
        return FimError(
            f"Go could not build its standard library, so there is no score: {message.strip()[-500:]}\n"
            f"Check Go's installation, and that {self.cache} can be written. XDG_CACHE_HOME moves that folder."
        )


def import_configuration(archives: Mapping[str, str]) -> bytes:
    return os.fsencode("".join(f"packagefile {path}={archive}\n" for path, archive in archives.items()))


def _settings(folder: Path) -> dict[str, str]:
    """Returns what `go env` says. It runs with the user's variables, which a version manager's shim needs."""
    go = shutil.which("go") or shutil.which("go", path=os.path.join(os.environ.get("GOROOT", "/usr/local/go"), "bin"))
    if not go:
        raise MissingToolchain(f"There is no `go` on PATH. {_REMEDY}")
    telemetry = folder / "telemetry"
    telemetry.mkdir()
    (telemetry / "mode").write_text("off")
    environment = {**os.environ, **_OFFLINE, "GOOS": "", "GOARCH": "", "TEST_TELEMETRY_DIR": str(telemetry)}
    command = [go, "env", "-json", "GOROOT", "GOTOOLDIR", "GOVERSION"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    except OSError as error:
        raise MissingToolchain(f"{go} does not start: {error}. {_REMEDY}") from None
    if done.returncode:
        raise MissingToolchain(f"`{go} env` failed: {done.stderr.strip()[-300:]}. {_REMEDY}")
    settings: dict[str, str] = json.loads(done.stdout)
    return settings
