"""Files as one text, each after a comment with its path. That is the layout where a preset has no file token."""

from fim._core.repository import File
from fim._syntax.file_types import path_comment


def comment_line(path: str | None) -> str:
    return path_comment(path) if path else ""


def with_last_newline(text: str) -> str:
    """A file that another follows must end its last line, or the next comment would be part of that line."""
    return text + "\n" if text and not text.endswith("\n") else text


def prefix_with_files(prefix: str, path: str | None, files: tuple[File, ...]) -> str:
    """The other files, and then the file at `path` as far as `prefix` goes."""
    others = [comment_line(file.path) + with_last_newline(file.text) for file in files]
    return "".join([*others, comment_line(path), prefix])
