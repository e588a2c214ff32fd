"""What a repository's tests can use besides its files: the user's toolchains and packages, read-only.

The toolchains are chosen by the command's program and by the repository's manifests. No file of the repository is run
to find them.
"""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

# In the scratch folder.
COPY = "repo"
CACHE = "cache"
_ASSETS = Path(__file__).parents[1] / "assets"
HELPERS = {"bin/ld": (_ASSETS / "ld.sh").read_bytes(), "preload.cjs": (_ASSETS / "node_preload.cjs").read_bytes()}

_SYSTEM_PROGRAMS = ("/usr/local/bin", "/usr/bin", "/bin")
_SYSTEM_DATA = ("/usr/include", "/usr/local/include", "/usr/libexec", "/usr/share")
_SYSTEM_SETTINGS = ("/etc/ssl/openssl.cnf", "/etc/hosts", "/etc/nsswitch.conf")  # Vite looks up localhost
_VERSION_MANAGERS = ("pyenv", "asdf", "mise", "nodenv", "rbenv")
_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt")
_VARIABLES = {"LANG": "C.UTF-8", "NO_COLOR": "1", "PYTHONHASHSEED": "0"}
_NO_DOWNLOADS = {"GOPROXY": "off", "RUSTUP_AUTO_INSTALL": "0"}


class _Toolchain(NamedTuple):
    program: Path
    readable: Collection[Path] = ()  # besides the parts of the program's prefix
    variables: Mapping[str, str] = {}
    folders: Mapping[str, str] = {}  # variables that name a path from the scratch folder
    links: Mapping[str, Path] = {}  # their targets, by path from the scratch folder


class Environment:
    """What the command sees. `program` is its first word, and `files` are the paths in the copy."""

    def __init__(self, folder: str, program: str, files: Collection[str]) -> None:
        self._folder = Path(folder)
        self._toolchains = list(_toolchains(self._folder, program, files))
        self._prefixes = list(dict.fromkeys(prefix for each in self._toolchains for prefix in _prefixes(each.program)))
        self._site_packages = [path for prefix in self._prefixes for path in prefix.glob("lib/python*/site-packages")]
        self._import_roots = self._find_import_roots()
        readable = [
            *(prefix / name for prefix in self._prefixes for name in _PARTS_OF_A_PREFIX),
            *(path for each in self._toolchains for path in (each.program, each.program.resolve(), *each.readable)),
            *map(Path, (*_SYSTEM_PROGRAMS, *_SYSTEM_DATA, *_SYSTEM_SETTINGS)),
        ]
        self.readable = list(dict.fromkeys(str(path) for path in readable if path.exists()))

    def variables(self, scratch: str) -> dict[str, str]:
        programs = [os.path.join(scratch, "bin"), *(str(each.program.parent) for each in self._toolchains)]
        variables = _VARIABLES | {
            "PATH": os.pathsep.join([*programs, *_SYSTEM_PROGRAMS]),
            "NODE_OPTIONS": f'--require "{scratch}/preload.cjs"',
            "PYTHONPATH": os.pathsep.join(self.import_path(scratch)),
        }
        for toolchain in self._toolchains:
            variables |= toolchain.variables
            variables |= {name: os.path.join(scratch, path) for name, path in toolchain.folders.items()}
        return variables

    def import_path(self, scratch: str) -> list[str]:
        """Returns the copy's folders that go first on Python's path, so that no install answers in their place."""
        return [os.path.normpath(os.path.join(scratch, COPY, root)) for root in self._import_roots]

    def links(self, scratch: str) -> dict[str, str]:
        """Returns the links to installed packages. One to the repository's own code leads to the copy."""
        links = {}
        for toolchain in self._toolchains:
            for name, target in toolchain.links.items():
                is_installed = "node_modules" in target.parts or is_python_environment(target)
                if target.is_relative_to(self._folder) and not is_installed:
                    target = Path(scratch, COPY, target.relative_to(self._folder))
                links[name] = str(target)
        return links

    def packages_hash(self) -> str:
        """Returns a hash that changes with the toolchains and their packages.

        The names in site-packages carry the versions. Go's and Rust's are in the repository's own files.
        """
        names = {name for folder in self._site_packages for name in os.listdir(folder)} - {"__pycache__"}
        files = [each.program for each in self._toolchains]
        files += [target / "package.json" for each in self._toolchains for target in each.links.values()]
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime) for file in files if file.is_file()]
        return hashlib.sha256(ascii((sorted(names), stamps)).encode()).hexdigest()[:12]

    def _find_import_roots(self) -> list[str]:
        editable = [
            os.path.relpath(line, self._folder)
            for site_packages in self._site_packages
            for file in sorted(site_packages.glob("*.pth"))
            for line in file.read_text(errors="replace").splitlines()
            if os.path.isabs(line) and Path(line).resolve().is_relative_to(self._folder)
        ]
        is_src_layout = (self._folder / "src").is_dir() and not (self._folder / "src/__init__.py").exists()
        return list(dict.fromkeys([*editable, *(["src"] if is_src_layout else []), "."]))


def find_program(folder: Path, name: str) -> str | None:
    """Returns the program that a name runs in the folder, and not the shim by which a version manager chooses it."""
    find_toolchain = {"go": _go, "cargo": _rust}.get(name)
    if find_toolchain and (toolchain := find_toolchain(folder)):
        return str(toolchain.program)
    program = shutil.which(name)
    if program and Path(program).parent.name == "shims":
        for manager in _VERSION_MANAGERS:
            if Path(program).parents[1].name.removeprefix(".") == manager:
                return next(iter(_ask(folder, manager, "which", name)), program)
    return program


def is_python_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _toolchains(folder: Path, program: str, files: Collection[str]) -> Iterator[_Toolchain]:
    names = {os.path.basename(path) for path in files}
    found = [
        _Toolchain(Path(program)) if os.path.isabs(program) else None,
        _go(folder) if "go.mod" in names else None,
        _rust(folder) if "Cargo.toml" in names else None,
        _node(folder, files) if "package.json" in names else None,
        _python(folder) if names.intersection(_PYTHON_MANIFESTS) and not _has_its_python(Path(program)) else None,
    ]
    return filter(None, found)


def _prefixes(program: Path) -> list[Path]:
    """Returns where a program is installed. A virtual environment has the Python that it was made from too."""
    programs = [program, program.with_name("python").resolve()]
    return [each.parent.parent for each in programs if each.parent.name == "bin"]


def _has_its_python(program: Path) -> bool:
    return program.name.startswith(("python", "pytest")) or is_python_environment(program.parent.parent)


def _python(folder: Path) -> _Toolchain | None:
    """Returns the environment at the top of the repository, or else the active one."""
    for environment in filter(is_python_environment, sorted(folder.iterdir())):
        return _Toolchain(environment / "bin/python", links={f"{COPY}/{environment.name}": environment})
    python = find_program(folder, "python3")
    return _Toolchain(Path(python)) if python else None


def _go(folder: Path) -> _Toolchain | None:
    paths = _ask(folder, "go", "env", "GOROOT", "GOMODCACHE")
    if len(paths) != 2:
        return None
    root, modules = paths
    variables = {
        "GOROOT": root,
        "GOMODCACHE": modules,
        "GOPROXY": "off",
        "GOFLAGS": "-v -count=1 -buildvcs=false",  # every test is named, and none is answered from the cache
    }
    return _Toolchain(Path(root, "bin/go"), [Path(root), Path(modules)], variables, {"GOCACHE": f"{CACHE}/go"})


def _rust(folder: Path) -> _Toolchain | None:
    cargo = next(iter(_ask(folder, "rustup", "which", "cargo")), shutil.which("cargo"))
    if not cargo:
        return None
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")  # it also holds the user's tokens
    crates = {f".cargo/{name}": home / name for name in ("registry", "git") if (home / name).is_dir()}
    variables = {
        "CARGO_NET_OFFLINE": "true",
        "CARGO_INCREMENTAL": "0",
        "CARGO_PROFILE_DEV_DEBUG": "false",
        "CARGO_BUILD_JOBS": "4",  # where signals are denied, a rustc that gets no spare job waits a second
    }
    return _Toolchain(Path(cargo), list(crates.values()), variables, {"CARGO_TARGET_DIR": f"{CACHE}/cargo"}, crates)


def _node(folder: Path, files: Collection[str]) -> _Toolchain | None:
    """Returns Node, with a link to each installed package, so that a workspace's own can lead to the copy."""
    node = find_program(folder, "node")
    if not node:
        return None
    manifests = [folder / path for path in files if os.path.basename(path) == "package.json"]
    installed = [path.with_name("node_modules") for path in manifests if path.with_name("node_modules").is_dir()]
    in_the_copy = {str(parent) for path in files if "node_modules" in path for parent in Path(path).parents}
    links = {
        f"{COPY}/{package.relative_to(folder)}": package.resolve()
        for modules in installed
        for package in sorted([*modules.glob("[!@.]*"), *modules.glob("@*/*"), *modules.glob(".bin")])
        if str(package.relative_to(folder)) not in in_the_copy
    }
    return _Toolchain(Path(node).resolve(), installed, {"npm_config_update_notifier": "false"}, links=links)


def _ask(folder: Path, program: str, *arguments: str) -> list[str]:
    """Returns the lines that one of the user's tools prints in the folder, or none if it is absent or fails."""
    if not shutil.which(program):
        return []
    done = subprocess.run(
        [program, *arguments], cwd=folder, env=os.environ | _NO_DOWNLOADS, stdin=subprocess.DEVNULL, capture_output=True
    )
    return [] if done.returncode else os.fsdecode(done.stdout).splitlines()
