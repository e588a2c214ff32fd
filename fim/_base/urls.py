"""Files behind URLs. What a file system's client raises is put down to the transfer, never to the file."""

import contextlib
import io
import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

from fim._base.errors import FimError

_FILE_URL = re.compile(r"file:(?://(?P<host>[^/]*))?(?P<path>/.*)", re.IGNORECASE | re.DOTALL)
_HUB_DATASET = re.compile(r"hf://datasets/(?P<name>[^/@]+/[^/@]+)")


def is_url(path: str) -> bool:
    return "://" in path


def without_file_scheme(name: str) -> str:
    """The local path that a file URL stands for. Any other name is returned as it is."""
    as_typed = name.removeprefix("file://")
    url = _FILE_URL.fullmatch(name)
    if url is None or (url["host"] or "").lower() not in ("", "localhost"):
        return as_typed
    path = os.fsdecode(urllib.parse.unquote_to_bytes(os.fsencode(url["path"])))
    if os.path.exists(as_typed) and not os.path.exists(path):  # a path with `file://` put before it, unescaped
        return as_typed
    return path


def access_remedy(url: str, error: BaseException) -> str | None:
    """What to do if `error`, or one that led to it, is the Hub's refusal of a gated or private dataset."""
    dataset = _HUB_DATASET.match(url)
    cause: BaseException | None = error
    while dataset and cause:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403):
            return (
                f"The Hub answers {status}, so {dataset['name']} is gated, private or misspelt. Accept its terms on "
                "its page there, then log in with `hf auth login` or set HF_TOKEN."
            )
        cause = cause.__cause__
    return None


@contextlib.contextmanager
def fetching(url: str) -> Iterator[None]:
    try:
        yield
    except FimError:
        raise
    except Exception as error:  # each file system raises its own client's errors
        cause = f"{type(error).__name__}: {str(error)[:300]}. Check the URL, your access and the network."
        raise FimError(f"Cannot read {url}. {access_remedy(url, error) or cause}") from None


class RemoteFile(io.RawIOBase):
    """The bytes behind an fsspec URL."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._url = url
        self._file: Any = None
        with fetching(url):
            system, path = fsspec.core.url_to_fs(url)
            self._file = system.open(path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._file.seekable())

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with fetching(self._url):
            self._file.seek(offset, whence)
        return self.tell()

    def readinto(self, buffer: Any) -> int:
        with fetching(self._url):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()
