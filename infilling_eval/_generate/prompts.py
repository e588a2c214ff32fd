"""From a problem to its prompt, and from a model's text to the middle. Backends only carry what this makes."""

import contextlib
import hashlib
import itertools
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, short_repr
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, Pieces
from infilling_eval._benchmarks.santacoder import with_newlines_round_middle
from infilling_eval._generate.composer import Composer
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.healing import Healer, Held, ends_with_prefix, guess_held, is_whole_lines, joins_newlines
from infilling_eval._generate.stopping import Reply, Stops, StopTokens, may_begin_in
from infilling_eval._generate.tokens import Tokens
from infilling_eval._records import Problem

# The message that asks a chat model for a middle. docs/generating.md explains the placeholders.
DEFAULT_PROMPT = """\
{files}Some {language} code is missing from this file, at {hole}.

{fence}{language}
{code}
{fence}

Reply with the text that replaces {hole}, in one code block, and nothing else.
It is inserted exactly as you write it, so keep its indentation, and repeat none of the code before or after it.
"""

_PLACEHOLDER = re.compile(r"\{(code|prefix|suffix|hole|language|path|files|fence)\}")
_DEVBENCH_HOLE = "#TODO: You Code Here"


class Prompter:
    """Makes a run's prompts, and cuts its replies.

    `tokenizer` is anything that `fim.Encoder` takes. With one, prompts can be had as token ids.
    `problems` are all those of the benchmark, where healing is to tell whether their middles are whole lines.
    """

    def __init__(self, config: GenerationConfig, tokenizer: Any = None, problems: Collection[Problem] = ()) -> None:
        self.config = config
        self.tokenizer = tokenizer
        self.tokens = None if tokenizer is None else Tokens(config, tokenizer)
        self.composer = Composer(config, self.tokens)
        self.stop_tokens = StopTokens(config.preset)
        self.own_stops = Stops(config.stop)
        self._has_only_whole_lines = bool(problems) and all(map(is_whole_lines, problems))

    @cached_property
    def may_move_newlines(self) -> bool:
        """Whether healing would move the newlines before a middle of whole lines into that middle."""
        return not ends_with_prefix(self.config) and self.config.protocol == "plain" and joins_newlines(self.tokens)

    def moved_newlines(self, problem: Problem) -> str:
        """Returns the newlines that healing takes off the prefix, for the model to open its middle with.

        The benchmark or the task's kind must say that the middle is whole lines, so that no reference gives that away.
        """
        is_known = self._has_only_whole_lines or problem.kind in ("line", "block")
        if not (self.config.heal and self.may_move_newlines and is_known and is_whole_lines(problem)):
            return ""
        return problem.prompt[len(problem.prompt.rstrip("\n")) :]

    def moved_line(self, problem: Problem) -> str:
        """Returns the cursor's line so far, from the newlines before it, where healing puts that after the sentinel.

        The model then goes on from the text itself, in a middle that opens as those of whole lines do.
        """
        is_rest_of_line = problem.kind in ("cursor", "token")
        if not (self.config.heal and self.may_move_newlines and is_rest_of_line) or self.config.send_suffix:
            return ""
        prefix = self.composer.pieces(problem).prefix
        above, _newline, _line = prefix.rpartition("\n")
        return prefix[len(above.rstrip("\n")) :]

    def holds_last_tokens(self, problem: Problem) -> bool:
        """Returns whether the prompt is healed, and ends with the text before the cursor."""
        return self.config.heal and (ends_with_prefix(self.config) or bool(self.moved_line(problem)))

    def turn_on_healing(self) -> None:
        """Sets `heal`, whose default is known only once there are prompts to look at."""
        self.config = replace(self.config, heal=True)

    def pieces(self, problem: Problem) -> Pieces:
        """Returns the prefix, suffix and files that the model is shown. A server that builds the prompt gets these."""
        pieces = self.composer.pieces(problem)
        if newlines := self.moved_newlines(problem):
            return pieces._replace(prefix=pieces.prefix.removesuffix(newlines), suffix="\n" + pieces.suffix)
        return pieces

    def text(self, problem: Problem) -> str:
        prefix, suffix, repository = self.pieces(problem)
        if self.config.order == LEFT_TO_RIGHT:
            return prefix
        line = self.moved_line(problem)
        return self.config.preset.prompt(prefix.removesuffix(line), suffix, self.config.order, **repository) + line

    def ids(self, problem: Problem) -> list[int]:
        assert self.tokens, "token ids need a tokenizer"
        pieces = self.pieces(problem)
        if line := self.moved_line(problem):
            return self.tokens.prompt(pieces._replace(prefix=pieces.prefix.removesuffix(line))) + self.tokens.of(line)
        return self.tokens.prompt(pieces)

    def held(self, problem: Problem) -> Held:
        """Returns what healing keeps from a backend that answers in text. `pieces`, `text` and `ids` still have it."""
        if not self.holds_last_tokens(problem):
            return Held(self.moved_newlines(problem))
        if self.tokens:
            return self._healer.held(self.ids(problem))
        if line := self.moved_line(problem):
            return guess_held(f" {line}")  # the space stands for the sentinel, which is never held
        return guess_held(self.pieces(problem).prefix)

    @cached_property
    def _healer(self) -> Healer:
        assert self.tokens
        return Healer(self.tokens)

    def stops(self, problem: Problem, limit: int | None = None, held: str = "") -> list[str]:
        """Returns the texts that end a middle, the likeliest first, for servers that take only a few.

        Those that a server could find in `held`, as the model writes it again, are left for `middle` to find.
        """
        own = self.own_stops.for_a_server(self.config.preset.stop_strings)
        stops = dict.fromkeys([*self.stop_tokens.stop_strings(problem), *own])
        return [stop for stop in stops if not may_begin_in(held, stop)][:limit]

    def without_echo(self, problem: Problem, text: str, held: str = "") -> str:
        """Removes an echoed prompt from a text. Only the whole prompt, with sentinels, is surely not the model's."""
        if self.config.order == LEFT_TO_RIGHT:
            return text
        prompt = self.text(problem).removesuffix(held).lstrip(" ")
        opening = text.lstrip(" ").removeprefix(self.config.preset.bos or "").lstrip(" ")
        if opening.startswith(prompt):
            return opening.removeprefix(prompt)
        return text

    def middle(self, problem: Problem, reply: Reply) -> Reply:
        """Returns the reply, cut at the first stop token or at the first of the user's stops."""
        middle = self.stop_tokens.cut(problem, reply)
        stop = self.own_stops.first_in(middle.text)
        if stop is not None:  # read again, as if the backend had stopped there, so that what followed leaves no doubt
            middle = self.stop_tokens.cut(problem, reply._replace(text=middle.text[:stop], finish_reason="stop"))
        if self.moved_newlines(problem):  # the last one was shown in the suffix
            return middle._replace(text=middle.text + "\n")
        return middle

    def tokenizer_digest(self, problems: Iterable[Problem]) -> str:
        """Returns a hash of what the tokenizer does in a run, whatever its name and however its files are written."""
        assert self.tokens, "a digest needs a tokenizer"
        digest = hashlib.sha256(self.tokens.decode(range(self.tokens.vocab_size)).encode())
        digest.update(str(self.tokens.stop_ids).encode())
        for problem in problems:
            with contextlib.suppress(FimError):  # it is raised again if the run comes to that task
                digest.update(str(self.ids(problem)).encode())
        return digest.hexdigest()


class ChatPrompter(Prompter):
    """Makes the message for a chat model. It has no sentinels, so only the user's own stops end a reply."""

    def __init__(self, config: GenerationConfig, tokenizer: Any = None) -> None:
        super().__init__(replace(config, order=LEFT_TO_RIGHT), tokenizer)  # which asks no sentinels of a tokenizer
        self.config = config
        self.composer = _ChatComposer(config, self.tokens)

    def text(self, problem: Problem) -> str:
        return _message(self.config, problem, self.pieces(problem))

    def ids(self, problem: Problem) -> list[int]:
        assert self.tokens, "token ids need a tokenizer"
        return self.tokens.of(self.text(problem))

    def stops(self, problem: Problem, limit: int | None = None, held: str = "") -> list[str]:
        """Returns none, since a server would also stop at one within the model's reasoning."""
        return []

    def without_echo(self, problem: Problem, text: str, held: str = "") -> str:
        return text

    def middle(self, problem: Problem, reply: Reply) -> Reply:
        stop = self.own_stops.first_in(reply.text)
        return reply if stop is None else reply._replace(text=reply.text[:stop], finish_reason="stop")


class _ChatComposer(Composer):
    def __init__(self, config: GenerationConfig, tokens: Tokens | None) -> None:
        super().__init__(config, tokens)
        self._counter = tokens

    def _prepared(self, problem: Problem) -> Problem:
        return super()._prepared(with_newlines_round_middle(problem))

    def _size(self, problem: Problem) -> int:
        message = _message(self._config, problem, self._arranged(problem))
        return len(self._counter.of(message) if self._counter else message.encode(errors="replace"))


def read_template(file: str | os.PathLike[str] | None) -> str:
    """Returns the text of a --chat-prompt file, or the default template."""
    if file is None:
        return DEFAULT_PROMPT
    try:
        return Path(file).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FimError(
            f"--chat-prompt {short_repr(str(file), 200)} cannot be read ({error.strerror}). Give the file of a prompt."
        ) from None
    except UnicodeDecodeError:
        raise FimError(f"--chat-prompt {file} is not UTF-8 text. Save it as that.") from None


def check_template(prompter: Prompter, problems: Iterable[Problem]) -> None:
    """Refuses a template that would keep a part of some task from the model."""
    names = set(_PLACEHOLDER.findall(prompter.config.chat_prompt or ""))
    if "code" not in names and not {"prefix", "suffix"} <= names:
        raise FimError("--chat-prompt has no place for the code. Put {code} in it, or both {prefix} and {suffix}.")
    if "files" in names:
        return
    for problem in problems:
        if prompter.pieces(problem).repository:
            raise FimError(
                f"Task {problem.task_id!r} has `files`, and --chat-prompt has no place for them. Put {{files}} in it."
            )


def _message(config: GenerationConfig, problem: Problem, pieces: Pieces) -> str:
    assert config.chat_prompt is not None
    files = pieces.repository.get("files", ())
    shown = "\n".join([pieces.prefix, pieces.suffix, *(file.text for file in files)])
    hole = _unused(_DEVBENCH_HOLE + "{}" if config.protocol == "devbench" else "<FILL_HERE{}>", shown)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
    values = {
        "code": pieces.prefix + hole + pieces.suffix,
        "prefix": pieces.prefix,
        "suffix": pieces.suffix,
        "hole": hole,
        "language": problem.language,
        "path": problem.path,
        "files": "".join(f"Another file, {file.path}:\n\n{fence}\n{file.text}\n{fence}\n\n" for file in files),
        "fence": fence,
    }
    return _PLACEHOLDER.sub(lambda found: values[found[1]], config.chat_prompt)


def _unused(pattern: str, code: str) -> str:
    """Returns the marker, with a number if the code contains its text."""
    markers = (pattern.format(f"_{number}" if number > 1 else "") for number in itertools.count(1))
    return next(marker for marker in markers if marker not in code)
