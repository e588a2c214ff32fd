"""Filters that go by a document's path alone: the user's globs, hidden paths, prose, lock files and vendored code."""

import functools
import posixpath
import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from fim._base.errors import FimError, short_repr
from fim._base.records import Record
from fim._filters.base import Filter
from fim._syntax.languages import any_language_of_path


class GlobFilter(Filter):
    """Drops documents by `--include` and `--exclude`."""

    statistic = "excluded_files"
    description = "files by --include or --exclude"

    def is_on(self) -> bool:
        return bool(self.options.include or self.options.exclude)

    def check_path(self, path: str) -> Record | None:
        if self.options.include and not self._included.match_file(path):
            return {"path": path, "filter": "include", "reason": "no --include matches it"}
        verdict = self._excluded.check_file(path)
        if verdict.include and verdict.index is not None:
            pattern = self.options.exclude[verdict.index]
            return {"path": path, "filter": "exclude", "reason": f"--exclude {pattern} matches it"}
        return None

    @functools.cached_property
    def _included(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.options.include)

    @functools.cached_property
    def _excluded(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.options.exclude)


def checked_globs(flag: str, value: object) -> tuple[str, ...]:
    """Returns a flag's value as a tuple of valid globs. Their order counts, as in .gitignore."""
    globs = [value] if isinstance(value, str) else value
    if not isinstance(globs, Sequence) or not all(isinstance(glob, str) for glob in globs):
        raise FimError(f"{flag} is {short_repr(value)}; give a glob such as '*.py', or a list of them.")
    for glob in globs:
        if not _is_glob(glob):
            raise FimError(
                f"{flag} {short_repr(glob)} can match nothing. Write it as a line of .gitignore, from the top of the "
                "repository, such as '*.py', 'tests/' or '/src/**/*.c'."
            )
    return tuple(globs)


def _is_glob(glob: str) -> bool:
    if glob.startswith(("./", "../")):
        return False
    try:
        patterns = GitIgnoreSpec.from_lines([glob]).patterns
    except (ValueError, re.error):
        return False
    return any(pattern.include is not None for pattern in patterns)


class HiddenFilter(Filter):
    """Drops records whose path is hidden. A source tree's hidden paths are never read in the first place."""

    name = "hidden"
    is_default_for_source = True
    statistic = "hidden"
    description = "hidden paths"
    is_default_for_records = True
    needs_path = True

    def reason_by_path(self, path: str) -> str | None:
        names = path.replace("\\", "/").split("/")
        if path.startswith("/") and ".git" not in names:  # its repository may lie within a folder such as ~/.cache
            names = [names[1], names[-1]]
        if any(name.startswith(".") and name not in (".", "..") for name in names):
            return "it is hidden"
        return None


_NOT_CODE_LANGUAGES = ("markdown", "text", "tex", "json", "yaml", "toml", "xml")
_NOT_CODE_EXTENSIONS = re.compile(r"\.(adoc|cfg|conf|csv|golden|ini|log|mdx|org|po|pot|properties|rdoc|snap|svg|tsv)$")
_PROSE_NAMES = re.compile(
    r"(?:^|/)(?:authors|changelog|changes|contributors|copying|licen[cs]e(?:-\w+)?|news|notice|readme)$"
)


class NotCodeFilter(Filter):
    """Drops documentation and data files from pairs and tasks, unless an `--include` names their kind."""

    statistic = "not_code_files"
    description = "documentation and data files"

    def is_on(self) -> bool:
        return self.options.wants_only_code and bool(self.options.filter)

    def check_path(self, path: str) -> Record | None:
        lower = path.lower()
        is_not_code = (
            any_language_of_path(path) in _NOT_CODE_LANGUAGES
            or _NOT_CODE_EXTENSIONS.search(lower)
            or _PROSE_NAMES.search(lower)
        )
        ending = posixpath.splitext(lower)[1] or posixpath.basename(lower)
        if not is_not_code or any(glob.lower().endswith(ending) for glob in self.options.include):
            return None
        return {"path": path, "filter": "not-code", "reason": f"it is not code, and no --include ends in {ending}"}


# In lower case. `.lock` covers Cargo, Yarn, Poetry, uv, PDM, Pipenv, Bundler, Composer, CocoaPods, Nix, Mix and more.
_LOCK_ENDINGS = (
    ".lock",
    ".lockb",  # Bun
    ".lockfile",  # Gradle
    ".lock.json",  # NuGet, Homebrew
    ".lock.hcl",  # Terraform
    ".lock.yaml",
    ".lock.yml",
    ".opam.locked",
    "conda-lock.yaml",
    "conda-lock.yml",
    "package-lock.json",
    "pnpm-lock.yaml",
)
_LOCK_NAMES = frozenset(
    {
        ".pnp.cjs",
        ".pnp.js",
        ".pnp.loader.mjs",
        "cabal.project.freeze",
        "cartfile.resolved",
        "cpanfile.snapshot",
        "devcontainer-lock.json",
        "dub.selections.json",
        "go.sum",
        "go.work.sum",
        "juliamanifest.toml",
        "maven_install.json",
        "npm-shrinkwrap.json",
        "package.resolved",
        "packages-lock.json",
        "project.assets.json",
        "shrinkwrap.yaml",
        "vcpkg-lock.json",
    }
)


class LockfileFilter(Filter):
    """Drops the files in which package managers pin versions."""

    name = "lockfiles"
    is_default_for_source = True
    statistic = "lock_files"
    description = "lock files"
    is_default_for_records = True
    needs_path = True

    def reason_by_path(self, path: str) -> str | None:
        name = path.replace("\\", "/").rpartition("/")[2]
        if _is_lock_file(name):
            return "it is named as a lock file"
        return None


def _is_lock_file(name: str) -> bool:
    if name == "Manifest.toml":  # Julia's. In lower case, many programs use the name for settings.
        return True
    lower = name.lower()
    if lower.startswith("pylock.") and lower.endswith(".toml"):
        return True
    return lower in _LOCK_NAMES or lower.endswith(_LOCK_ENDINGS)


# In lower case. Left out, as they often hold a team's own code: deps, env, extern, external, lib, packages, vendors.
_VENDORED_FOLDERS = frozenset(
    {
        ".nox",
        ".pnpm-store",
        ".terraform",
        ".tox",
        ".venv",
        ".virtualenv",
        ".virtualenvs",
        ".yarn",
        "3rd-party",
        "3rd_party",
        "3rdparty",
        "__pypackages__",
        "_deps",  # CMake's downloads
        "_vendor",
        "_vendored",
        "bower_components",
        "dist-packages",
        "jspm_packages",
        "node_modules",
        "site-packages",
        "third-party",
        "third_party",
        "thirdparty",
        "vcpkg_installed",
        "vendor",
        "vendored",
        "web_modules",
    }
)
# A shop's code has parts about its vendors, as in `app/controllers/vendor`.
_APPLICATION_FOLDERS = frozenset({"api", "components", "controllers", "models", "pages", "routes", "views"})
# With their case: `pods` is a part of many programs for Kubernetes, and a package may be called `venv`.
_VENDORED_PATHS = re.compile(
    r"/(Pods|Carthage/(?:Build|Checkouts)|Godeps/_workspace|\.build/checkouts|(?:gradle|\.mvn)/wrapper"
    r"|(?:env|venv|virtualenv)/(?:bin|Scripts|[Ll]ib|lib64))/"
)
_WEB_LIBRARY = re.compile(
    r"(?:angular|backbone|bootstrap|d3|ember|font-?awesome|handlebars|highcharts|knockout|lodash|moment|popper|react"
    r"|react-dom|three|underscore|vue)"
    # The name alone, as in `bootstrap.js` or `vue.js`, is often a team's own set-up of the library.
    r"(?:[.-](?:v?\d+|min|bundle|slim|development|production))+\.(?:js|css)"
    r"|(?:jquery(?:[.-]ui|[.-]migrate)?|html5shiv|modernizr|mootools|zepto)(?:[.-](?:v?\d+|min|slim|custom))*\.(?:js|css)"
)
_COPIED_FILES = frozenset(
    {
        "bootstrap.css",
        "catch.hpp",
        "catch_amalgamated.cpp",
        "catch_amalgamated.hpp",
        "config.guess",
        "config.sub",
        "doctest.h",
        "ez_setup.py",
        "font-awesome.css",
        "get-pip.py",
        "gradlew",
        "gradlew.bat",
        "ltmain.sh",
        "miniz.c",
        "miniz.h",
        "mvnw",
        "mvnw.cmd",
        "normalize.css",
        "sqlite3.c",
        "sqlite3.h",
        "sqlite3ext.h",
        "stb_image.h",
        "stb_image_write.h",
        "stb_truetype.h",
        "versioneer.py",
    }
)


class VendoredFilter(Filter):
    """Drops other people's code that was copied or installed into a repository."""

    name = "vendored"
    is_default_for_source = True
    statistic = "vendored_files"
    description = "vendored files"
    is_default_for_records = True
    needs_path = True

    def reason_by_path(self, path: str) -> str | None:
        path = path.replace("\\", "/")
        folder = vendored_folder(path)
        if folder:
            return f"it lies in {folder}"
        name = path.lower().rpartition("/")[2]
        if name in _COPIED_FILES or _WEB_LIBRARY.fullmatch(name):
            return "it is named as a copy of a well-known library or tool"
        return None


def vendored_folder(path: str) -> str | None:
    """Returns the folder of other people's code that a path lies in, if there is one."""
    folders = path.lower().split("/")[:-1]
    for folder in folders:
        if folder == "vendor" and _APPLICATION_FOLDERS.intersection(folders[: folders.index(folder)]):
            continue
        if folder in _VENDORED_FOLDERS:
            return folder
    place = _VENDORED_PATHS.search("/" + path)
    return place[1] if place else None
