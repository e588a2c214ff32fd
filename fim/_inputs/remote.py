"""Listing the files behind an fsspec URL."""

from typing import Any, NamedTuple

from fim._base.urls import fetching


class Listing(NamedTuple):
    root: str
    is_folder: bool
    files: dict[str, dict[str, Any]]  # fsspec's description of each, by URL, in name order and without hidden ones


def list_url(url: str) -> Listing:
    import fsspec

    with fetching(url):
        system, path = fsspec.core.url_to_fs(url)
        is_folder = not url.startswith("http") and system.isdir(path)
        if is_folder:
            entries = system.find(path, detail=True)
        elif "*" in path:
            entries = system.glob(path, detail=True)
        else:
            entries = {path: system.info(path)}
    if is_folder:
        root = system.unstrip_protocol(path)
    else:
        before_pattern, _, _ = url.partition("*")
        root, _, _ = before_pattern.rpartition("/")
    files = {system.unstrip_protocol(name): info for name, info in entries.items() if info["type"] == "file"}
    return Listing(root, is_folder, {name: files[name] for name in sorted(files) if "/." not in name[len(root) :]})
