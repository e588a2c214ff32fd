"""Dropping other people's code that was copied or installed into a repository."""

import re

from fim._inputs.filters.named import NamedFilter

# In lower case. Left out, as they often hold a team's own code: deps, env, extern, external, lib, packages, vendors.
_FOLDERS = frozenset(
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
_PLACES = re.compile(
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


class Vendored(NamedFilter):
    name = "vendored"
    statistic = "vendored_files"
    description = "vendored files"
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
        if folder in _FOLDERS:
            return folder
    place = _PLACES.search("/" + path)
    return place[1] if place else None
