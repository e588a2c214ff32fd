"""Dropping the files in which package managers pin versions."""

from fim._inputs.filters.named import NamedFilter

# In lower case. `.lock` covers Cargo, Yarn, Poetry, uv, PDM, Pipenv, Bundler, Composer, CocoaPods, Nix, Mix and more.
_ENDINGS = (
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
_NAMES = frozenset(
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


class Lockfiles(NamedFilter):
    name = "lockfiles"
    statistic = "lock_files"
    description = "lock files"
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
    return lower in _NAMES or lower.endswith(_ENDINGS)
