"""Finding the parts of an installed GCC, which compiles C++ and links for Rust."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from infilling_eval._judges.toolchain import MissingToolchain

_SETUP_SECONDS = 300


class Gcc(NamedTuple):
    driver: str
    version: str
    environment: Mapping[str, str]  # its PATH holds the driver as `cc`, the assembler and the linkers, and no more
    readable: list[str]  # without the headers
    has_gold: bool

    def ask(self, *arguments: str) -> str:
        return output_of([self.driver, *arguments], self.environment)

    def library(self, name: str) -> str | None:
        path = self.ask(f"-print-file-name={name}")
        return os.path.realpath(path) if os.path.isabs(path) else None


def find_gcc(name: str, folder: Path, remedy: str) -> Gcc:
    if not shutil.which(name):
        raise MissingToolchain(f"{name!r} was not found on PATH. {remedy}")
    # GCC names itself here, even from behind ccache or a script.
    own_name = re.search(r"^COLLECT_GCC=(.+)", output_of([name, "-v"]), re.MULTILINE)
    found = own_name and shutil.which(own_name[1])
    if not found:
        raise MissingToolchain(f"{name!r} is not GCC. {remedy}")
    driver = os.path.realpath(found)

    tools = {"cc": driver}
    for tool in ("as", "ld", "ld.gold", "collect2"):
        if path := shutil.which(output_of([driver, f"-print-prog-name={tool}"])):
            tools[tool] = os.path.realpath(path)
        elif tool != "ld.gold":
            raise MissingToolchain(f"{name!r} cannot find its {tool!r}. {remedy}")
    links = folder / "bin"
    links.mkdir()
    for tool, path in tools.items():
        (links / tool).symlink_to(path)

    environment = {"PATH": str(links), "LC_ALL": "C"}
    listing = output_of([driver, "-print-search-dirs"], environment)
    libraries = listing.partition("libraries: =")[2].split(os.pathsep)
    folders = [os.path.realpath(path) for path in libraries if os.path.isdir(path)]
    readable = [str(folder), *tools.values(), os.path.dirname(tools["collect2"]), *folders]
    version = output_of([driver, "-dumpfullversion", "-dumpversion"])
    return Gcc(driver, version, environment, list(dict.fromkeys(readable)), "ld.gold" in tools)


def output_of(arguments: list[str], environment: Mapping[str, str] | None = None) -> str:
    """Runs a command and returns both of its streams. It is not confined: give it no problem's or sample's text."""
    try:
        done = subprocess.run(
            arguments,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_SETUP_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MissingToolchain(f"{arguments[0]} could not be run: {error}. Check its installation.") from None
    output = os.fsdecode(done.stdout).strip()
    if done.returncode:
        first = next((line for line in output.split("\n") if "error" in line), output[:300])
        raise MissingToolchain(f"{arguments[0]} ended with status {done.returncode}: {first}. Check its installation.")
    return output
