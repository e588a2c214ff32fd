"""From a folder to tasks. This is the one module here that `infilling_eval` imports."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fim._base.errors import FimError, brief
from fim._base.progress import start_stage
from fim._core.documents import UNKNOWN_LANGUAGE, content_hash
from fim._core.draws import fingerprint
from fim._core.repository import File
from fim._outputs.dropped import dropped
from fim._pairs import window
from fim._pairs.context import Context, ContextFinder
from fim._pairs.lines import Lines
from fim._pairs.measure import Counted, Estimated, Measure
from fim._pairs.search import index_of
from fim._tasks.files import LEFT_OUT, Files
from fim._tasks.middles import FileMiddles, Middle, spread
from fim._tasks.new_lines import Baseline
from fim._tasks.sentinels import spelled_in
from fim._tasks.settings import TaskSettings
from fim._vocab.load import load_vocabulary
from fim._vocab.tokenizer import Tokenizer

_TAG_DIGITS = 12
_LEFT_OUT = LEFT_OUT | {
    "unused_files": "files that gave no task",
    "spelling_files": "files that spell a model's sentinel",
}


class Task(NamedTuple):
    name: str  # made of its path, its line, and a hash of its file's text and its place there
    prefix: str
    middle: str
    suffix: str
    files: tuple[File, ...]
    repo: str
    path: str
    language: str
    kind: str
    cut_from: str  # its file's content hash, by which --decontaminate knows that file


class Cutting(NamedTuple):
    tasks: list[Task]  # those of a smaller count come first
    commit: str | None  # that `since` names
    folder_files: int
    files_looked_at: int
    left_out: dict[str, int]
    left_out_in_words: str
    warnings: list[str]


class _Sides(NamedTuple):
    prefix: str
    suffix: str
    size: int  # of the whole task


def cut_tasks(folder: str, count: int, since: str | None, options: Mapping[str, Any]) -> Cutting:
    """Up to `count` tasks, or none. `options` are those of `fim pairs`, as a user gave them."""
    settings = TaskSettings.from_options(options)
    folder = os.path.realpath(folder)
    name = os.path.basename(folder)
    if not name or "\n" in name:
        raise FimError(f"The folder's name is {brief(name)}, which no prompt can hold. Rename it, or give another.")
    tokenizer = _tokenizer(settings.tokenizer) if settings.tokenizer else None
    measure: Measure = Counted(tokenizer) if tokenizer else Estimated()
    baseline = None if since is None else Baseline(folder, since)
    files = Files(folder, settings, tokenizer.vet if tokenizer else None)
    chosen = spread(_with_a_middle(files, baseline, settings, measure), count)
    finder = None
    if chosen and settings.has_context:
        finder = ContextFinder(files.repository(), settings, measure, spelled_in)
        index_of.cache_clear()  # so that the index goes when the finder does
    return Cutting(
        tasks=_in_turns(chosen, finder, settings, measure),
        commit=baseline.commit if baseline else None,
        folder_files=len(files.names),
        files_looked_at=files.looked_at,
        left_out=dict(sorted(files.left_out.items())),
        left_out_in_words=dropped(files.left_out, _LEFT_OUT),
        warnings=list(_warnings(files, tokenizer)),
    )


def _tokenizer(name: str) -> Tokenizer:
    vocabulary = load_vocabulary(name)
    vocabulary.reserve(())  # there is no preset
    return Tokenizer(vocabulary)


def _with_a_middle(
    files: Files, baseline: Baseline | None, settings: TaskSettings, measure: Measure
) -> Iterator[FileMiddles]:
    for candidate in files.candidates(baseline):
        middles = FileMiddles(candidate, settings, measure)
        if middles.draw_more(1):
            yield middles
        else:
            files.left_out["spelling_files" if middles.is_all_near_a_token else "unused_files"] += 1


def _in_turns(
    chosen: list[FileMiddles], finder: ContextFinder | None, settings: TaskSettings, measure: Measure
) -> list[Task]:
    """Each file's first task, then each one's second, and so on."""
    advance = start_stage("tasks", sum(len(source.drawn) for source in chosen))
    by_turn: dict[int, list[Task]] = defaultdict(list)
    for source in chosen:
        document = source.file.document
        if finder:
            finder.open(document)
        cut_from = content_hash(document.text).hex()
        identity = fingerprint(0, source.file.name, document.text)
        for turn, middle in enumerate(source.drawn):
            start, stop = middle.cut
            context = finder.context(source.lines, middle.cut, middle.spare) if finder else Context()
            prefix, suffix = _sides(source.lines, middle, context, settings.max_tokens, measure)
            tag = hashlib.sha256(b"%b %d %d" % (identity, start, stop)).hexdigest()[:_TAG_DIGITS]
            task = Task(
                name=f"{document.path}:{source.lines.line_at(start) + 1}:{tag}",
                prefix=prefix,
                middle=document.text[start:stop],
                suffix=suffix,
                files=context.files,
                repo=document.repo,
                path=document.path,
                language=document.label or UNKNOWN_LANGUAGE,
                kind=middle.kind,
                cut_from=cut_from,
            )
            by_turn[turn].append(task)
            advance()
    return [task for tasks in by_turn.values() for task in tasks]


def _sides(lines: Lines, middle: Middle, context: Context, most_tokens: int, measure: Measure) -> tuple[str, str]:
    """The prefix and the suffix. Unlike a pair, every task is offered all the room."""
    cut = middle.cut
    taken = context.size + measure.count(lines.text[cut.start : cut.stop])

    def write(prefix: str, suffix: str) -> _Sides:
        return _Sides(prefix, suffix, taken + measure.count(prefix) + measure.count(suffix))

    fitted = window.fitted(lines, cut, middle.spare - context.size, middle.draws, write, most_tokens)
    if fitted is None:  # its own lines are known to fit
        return window.sides(lines, cut, window.own_lines(lines, cut))
    return fitted.prefix, fitted.suffix


def _warnings(files: Files, tokenizer: Tokenizer | None) -> Iterator[str]:
    if tokenizer and tokenizer.vocabulary.caution:
        yield tokenizer.vocabulary.caution
    if files.unread:
        first = files.unread[0]
        yield f"{len(files.unread):,} file(s) could not be read, such as {first['file']!r}: {first['reason']}"
