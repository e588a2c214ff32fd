"""`fim.cut_tasks`: drawing middles from a folder's files, spreading a count over them, and making the tasks."""

import hashlib
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.options import check_options, takes_options
from fim._base.terminal import start_stage
from fim._core.documents import UNKNOWN_LANGUAGE, content_hash
from fim._core.draws import Draws, draw, fingerprint
from fim._core.repositories import File
from fim._core.spans import Cut, mix_without, pick_kind
from fim._filters.near_duplicates import is_licence_file
from fim._pairs import lines as window
from fim._pairs.context import Context, ContextFinder, index_of
from fim._pairs.lines import Lines, Measure, TokenCounter, TokenEstimator, own_lines, sides
from fim._pairs.middles import cut_middle
from fim._tasks.files import LEFT_OUT, Candidate, FolderFiles, lines_near_a_token, token_text_in
from fim._tasks.new_lines import Baseline
from fim._tasks.options import TaskConfig, TaskOptions
from fim._tokenizers.loading import load_vocabulary
from fim._tokenizers.tokenizer import Tokenizer
from fim._writers.stats import dropped

_TRIES = 3  # of each kind, at each line
_TAG_DIGITS = 12
_LEFT_OUT = LEFT_OUT | {
    "unused_files": "files that gave no task",
    "spelling_files": "files that contain a model's sentinel",
}


class Task(NamedTuple):
    """A middle to be written, with the text around it.

    Attributes:
        name: Its path, its line, and a hash of its file's text and its place there.
        prefix: The text before the middle.
        middle: What the file has there.
        suffix: The text after the middle.
        files: Other files of the folder to show, each with a `path` and a `text`.
        repo: The folder's name.
        path: The file's path in it.
        language: The file's language, or "unknown".
        kind: The kind of middle.
        cut_from: Its file's content hash, by which `decontaminate` knows that file.
        start: Where the middle starts in its file, in characters, with LF line ends.
    """

    name: str
    prefix: str
    middle: str
    suffix: str
    files: tuple[File, ...]
    repo: str
    path: str
    language: str
    kind: str
    cut_from: str
    start: int


class TaskSet(NamedTuple):
    """What `cut_tasks` found.

    Attributes:
        tasks: The tasks. Those that a smaller `count` gives come first.
        commit: The commit that `since` names.
        folder_files: How many source files the folder has.
        files_looked_at: How many of them were needed.
        left_out: How many files were left out, by reason.
        left_out_in_words: The same, for a message.
        warnings: What the user should know.
    """

    tasks: list[Task]
    commit: str | None
    folder_files: int
    files_looked_at: int
    left_out: dict[str, int]
    left_out_in_words: str
    warnings: list[str]


class _Middle(NamedTuple):
    kind: str
    cut: Cut
    spare: int  # the tokens that are left beside its own lines
    draws: Draws  # for its window


class _Sides(NamedTuple):
    prefix: str
    suffix: str
    size: int  # of the whole task


@takes_options(TaskConfig)
def cut_tasks(**given: Any) -> TaskSet:
    """Cut a benchmark's tasks from a folder of code, by the rules of `make_pairs` but for no particular model.

    `fim-eval build --from FOLDER` writes these as problems.

    Returns:
        Up to `count` tasks, or none, and what was left out.

    Raises:
        FimError: For bad options, or where git cannot tell what was added.
    """
    options = TaskConfig(**check_options(TaskConfig, given)).with_token_limits()
    folder = os.path.realpath(options.folder)
    name = os.path.basename(folder)
    if not name or "\n" in name:
        raise FimError(
            f"The folder's name is {short_repr(name)}, which no prompt can hold. Rename it, or give another."
        )
    tokenizer = _tokenizer(str(options.tokenizer)) if options.tokenizer else None
    measure: Measure = TokenCounter(tokenizer) if tokenizer else TokenEstimator()
    baseline = None if options.since is None else Baseline(folder, options.since, options.others or {})
    files = FolderFiles(folder, options, tokenizer.check_text if tokenizer else None)
    chosen = _spread(_with_a_middle(files, baseline, options, measure), options.count)
    finder = None
    if chosen and options.has_context:
        finder = ContextFinder(files.context_files(), options, measure, token_text_in)
        index_of.cache_clear()  # so that the index goes when the finder does
    return TaskSet(
        tasks=_in_turns(chosen, finder, options, measure),
        commit=baseline.commit if baseline else None,
        folder_files=len(files.names),
        files_looked_at=files.looked_at,
        left_out=dict(sorted(files.left_out.items())),
        left_out_in_words=dropped(files.left_out, _LEFT_OUT),
        warnings=list(_warnings(files, tokenizer)),
    )


class _FileMiddles:
    """A file's middles, which depend on it alone and are drawn as they are wanted. No two start in one line."""

    def __init__(self, file: Candidate, options: TaskConfig, measure: Measure) -> None:
        self.file = file
        self.lines = Lines(file.document.text, file.document.language, measure, options.max_tokens)
        self.drawn: list[_Middle] = []
        self._options = options
        self._measure = measure
        self._seed = fingerprint(options.seed, "tasks", file.document.text)
        starts = set(self.lines.worthwhile)
        if is_licence_file(file.document.path, file.document.label):
            starts.clear()
        if options.lines is not None:
            starts &= {number - 1 for number in options.lines.get(file.document.path, ())}
        if file.new_lines:
            self.lines.keep_middles_within(file.new_lines.unseen | file.new_lines.joining)
            starts &= file.new_lines.unseen
        self._free = starts - lines_near_a_token(self.lines, options.max_tokens)
        self.is_all_near_a_token = bool(starts) and not self._free
        self._rest = self._sequence()

    def draw_more(self, count: int) -> bool:
        """Draws more middles, and returns whether there were so many."""
        more = list(itertools.islice(self._rest, count))
        self.drawn += more
        return len(more) == count

    def _sequence(self) -> Iterator[_Middle]:
        """Yields middles, drawing the kind before the line, so that the mix holds until a kind runs out."""
        order = sorted(self._free, key=lambda line: draw(self._seed, line).order)
        mix = self._options.mix if self.lines.language else mix_without(self._options.mix, "syntax")
        by_kind = {kind: self._of_a_kind(kind, order) for kind in mix}
        for number in itertools.count():
            if not mix:
                return
            kind = pick_kind(mix, draw(self._seed, number))
            middle = next(by_kind[kind], None)
            if middle:
                yield middle
            else:
                mix = mix_without(mix, kind)

    def _of_a_kind(self, kind: str, order: list[int]) -> Iterator[_Middle]:
        for line in order:
            middle = self._at(kind, line) if line in self._free else None
            if middle:
                self._free.remove(line)
                yield middle

    def _at(self, kind: str, line: int) -> _Middle | None:
        lines, options, count = self.lines, self._options, self._measure.count
        for attempt in range(_TRIES):
            draws = draw(self._seed + b"%b %d:" % (kind.encode(), attempt), line)
            cut = cut_middle(kind, lines, line, options.max_middle_tokens, draws)
            if cut is None:
                continue
            size = count(lines.text[cut.start : cut.stop])
            spare = options.max_tokens - size - sum(map(count, sides(lines, cut, own_lines(lines, cut))))
            if size <= options.max_middle_tokens and spare >= 0:
                return _Middle(kind, cut, spare, draw(self._seed + b"window:", line))
        return None


def _spread(files: Iterable[_FileMiddles], count: int) -> list[_FileMiddles]:
    """Returns the files that have middles, each with its share of `count` drawn. Those beyond the need are not read.

    The files give a middle each in turn, round after round, so a larger count only adds to a smaller one.
    """
    advance = start_stage("files", count)
    chosen = []
    for file in files:
        chosen.append(file)
        advance()
        if len(chosen) == count:
            break
    with_more = chosen
    total = len(chosen)
    while with_more and total < count:
        rounds = math.ceil((count - total) / len(with_more))  # all at once, since only one syntax tree is kept
        with_more = [file for file in with_more if file.draw_more(rounds)]
        total = sum(len(file.drawn) for file in chosen)
    turns = sorted((turn, place) for place, file in enumerate(chosen) for turn in range(len(file.drawn)))
    for _turn, place in turns[count:]:
        chosen[place].drawn.pop()
    return chosen


def _tokenizer(name: str) -> Tokenizer:
    vocabulary = load_vocabulary(name)
    vocabulary.reserve(())  # there is no preset
    return Tokenizer(vocabulary)


def _with_a_middle(
    files: FolderFiles, baseline: Baseline | None, options: TaskConfig, measure: Measure
) -> Iterator[_FileMiddles]:
    for candidate in files.candidates(baseline):
        middles = _FileMiddles(candidate, options, measure)
        if middles.draw_more(1):
            yield middles
        else:
            files.left_out["spelling_files" if middles.is_all_near_a_token else "unused_files"] += 1


def _in_turns(
    chosen: list[_FileMiddles], finder: ContextFinder | None, options: TaskOptions, measure: Measure
) -> list[Task]:
    """Returns each file's first task, then each one's second, and so on."""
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
            prefix, suffix = _sides(source.lines, middle, context, options.max_tokens, measure)
            tag = hashlib.sha256(b"%b %d %d" % (identity, start, stop)).hexdigest()[:_TAG_DIGITS]
            text = document.text[start:stop]
            line = source.lines.line_at(stop - len(text.lstrip("\n")))  # a middle may open with newlines
            task = Task(
                name=f"{document.path}:{line + 1}:{tag}",
                prefix=prefix,
                middle=text,
                suffix=suffix,
                files=context.files,
                repo=document.repo,
                path=document.path,
                language=document.label or UNKNOWN_LANGUAGE,
                kind=middle.kind,
                cut_from=cut_from,
                start=start,
            )
            by_turn[turn].append(task)
            advance()
    return [task for tasks in by_turn.values() for task in tasks]


def _sides(lines: Lines, middle: _Middle, context: Context, most_tokens: int, measure: Measure) -> tuple[str, str]:
    """Returns the prefix and the suffix. Unlike a pair, every task is offered all the room."""
    cut = middle.cut
    taken = context.size + measure.count(lines.text[cut.start : cut.stop])

    def write(prefix: str, suffix: str) -> _Sides:
        return _Sides(prefix, suffix, taken + measure.count(prefix) + measure.count(suffix))

    fitted = window.fit_window(lines, cut, middle.spare - context.size, middle.draws, write, most_tokens)
    if fitted is None:  # its own lines are known to fit
        return window.sides(lines, cut, window.own_lines(lines, cut))
    return fitted.prefix, fitted.suffix


def _warnings(files: FolderFiles, tokenizer: Tokenizer | None) -> Iterator[str]:
    if tokenizer and tokenizer.vocabulary.warning:
        yield tokenizer.vocabulary.warning
    if files.unread:
        first = files.unread[0]
        yield f"{len(files.unread):,} file(s) could not be read, such as {first['file']!r}: {first['reason']}"
