"""Steps that fit a completion's whitespace to the code around it. Only `restore_whitespace` looks at the reference."""

import re
from collections.abc import Callable
from typing import NamedTuple

from infilling_eval._postprocess.boundaries import sides
from infilling_eval._records import Problem

_TAB = 4
_PROSE = ("markdown", "text", "tex")  # in which a colon opens no block
_FILLED_LINE = re.compile(r"^([ \t]*+)(\S[^\n]*+)", re.MULTILINE)
_LATER_LINE = re.compile(r"(?<=\n)(?=[ \t]*+\S)")
_LAST_COMMENT = re.compile(r"""(?:^|[ \t])(?:#|//)[^"']{0,200}+$""")
_COMMENT = ("#", "//", "/*", "*", "--")
_OPENER = (":", "{", "(", "[")
_UNFINISHED = (*",\\+-*/%&|=<>.?([", " and", " or")
# Each goes on with the statement above, so it stands where that statement's author liked.
_CARRIES_ON = re.compile(r"[-+*/%&|.,?:<>={]|(?:and|or|where|throws|extends|implements)\b")
_CLOSES = re.compile(r"[)\]}]|(?:else|elif|elsif|except|finally|catch|case|default|end|fi|done)\b")
_LABEL = re.compile(r"[\w ]++:$")
_LEAVES = re.compile(r"(?:return|break|continue|raise|throw|pass)\b")
_DECLARES = re.compile(
    r"(?:def|class|func|fn|function|import|from|async|export|pub|const|let|var|if|for|while|with|try|@\w+)\b"
)
_STARTS_A_LINE = re.compile(r"(?:\t| {2})[ \t]*+(?!#|//)\S|(?:\t| {4})[ \t]*+[#/]|(?:def|class|func|fn|function) \w")
_DEFINES = re.compile(r"(?:async def|def|class) |@")
_SETS_APART = re.compile(r"\s*+$|#|//")  # a blank line, or an unindented comment
_FUNCTION = re.compile(r"(?:async )?def ")
_HEAD_WITHOUT_A_BRACE = re.compile(r"(?:\} ?)?(?:if|else|elsif|for|foreach|while|do|def|class|function|using)\b")
_ONLY_A_BRACE = re.compile(r"\}[ \t\r]*+(?:\n|\Z)")


class _Line(NamedTuple):
    indent: str
    code: str

    @property
    def width(self) -> int:
        return len(self.indent.expandtabs(_TAB))

    @property
    def opens(self) -> bool:
        return self.code.endswith(_OPENER)


_LATER_INDENT = re.compile(r"(?<=\n)[ \t]*+(?=\S)")


def end_line(completion: str, problem: Problem) -> str:
    """Add the newline that a completion lacks, where the suffix plainly begins a line of its own."""
    prefix, suffix = sides(problem)
    if not completion.rpartition("\n")[2].strip() or (completion[-1].isspace() and not suffix[:1].isspace()):
        return completion
    closes_a_block = completion.endswith(";") and _ONLY_A_BRACE.match(suffix)
    if not closes_a_block and not _STARTS_A_LINE.match(suffix):
        return completion
    return completion + ("\r\n" if "\r\n" in prefix + suffix else "\n")


def fix_indent(completion: str, problem: Problem) -> str:
    """Move a first line that cannot stand where it does to the likeliest place that it can."""
    prefix, suffix = sides(problem)
    before, _newline, typed = prefix.rpartition("\n")
    first = _FILLED_LINE.search(completion)
    above = _code_lines(before)
    if problem.language.lower() in _PROSE or not first or not above or _is_in_a_long_literal(before):
        return completion
    if first.start() > 0:  # it opens by ending the cursor's line
        above, typed = [*above, *_code_lines(typed)], ""
    if typed.strip():
        return completion
    own = _code_lines(completion)
    if not own or first[2].startswith(_COMMENT):
        return completion
    blocks = _open_blocks(above)
    line = _Line(typed + first[1], own[0].code)
    is_set_apart = _SETS_APART.match(before.rpartition("\n")[2]) is not None or first.start() > 0
    # A suffix that goes on with the last line says nothing of indentation.
    has_whole_lines = completion.endswith("\n") or end_line(completion, problem) != completion or suffix[:1] in "\r\n"
    below = next(iter(_code_lines(suffix)), None) if has_whole_lines else None
    indents = [indent for indent in _possible_indents(line, blocks, above) if indent.startswith(typed)]
    if typed and first[1] in indents and line.indent not in indents and len(typed) >= len(_unit(above)):
        return completion[len(typed) :]  # it repeats the indentation before the cursor
    if line.width == 0 and blocks[-1].width > 0:
        can_stay = _can_be_unindented(blocks, own, below, is_set_apart=is_set_apart)
    else:
        can_stay = _can_stand(line, blocks, below)
    if can_stay or not indents:
        return completion
    indent, shift = _likeliest(indents, own, below)
    return completion[: first.start()] + indent[len(typed) :] + _LATER_LINE.sub(shift, completion[first.start(2) :])


def restore_whitespace(completion: str, problem: Problem) -> str:
    """Gives both ends of a stripped or re-indented completion the reference's whitespace.

    The later lines move together, and so keep their structure.
    """
    reference = problem.canonical_solution or ""
    code = completion.strip()
    if not reference.strip():
        return completion if code else reference
    if not code:
        return completion
    move = _move_for(completion, reference)
    if "\t" not in problem.prompt + reference + problem.suffix:
        code = _LATER_INDENT.sub(lambda indent: " " * move(_width(indent[0])), code)
    return _opening(reference) + code + reference[len(reference.rstrip()) :]


def _code_lines(text: str) -> list[_Line]:
    lines = (_Line(found[1], found[2].rstrip()) for found in _FILLED_LINE.finditer(text))
    return [
        line._replace(code=_LAST_COMMENT.sub("", line.code).rstrip())
        for line in lines
        if not line.code.startswith(_COMMENT)
    ]


def _is_in_a_long_literal(before: str) -> bool:
    is_in_a_comment = before.rfind("/*") > before.rfind("*/")
    return is_in_a_comment or any(before.count(quote) % 2 for quote in ('"""', "'''", "`"))


def _open_blocks(above: list[_Line]) -> list[_Line]:
    """The last line at each depth that is still open, from the outermost to the line above the cursor."""
    blocks: list[_Line] = []
    for line in above:
        while blocks and blocks[-1].width >= line.width:
            blocks.pop()
        blocks.append(line)
    return blocks


def _can_be_unindented(blocks: list[_Line], own: list[_Line], below: _Line | None, *, is_set_apart: bool) -> bool:
    """Returns whether the completion can start at the top level, below an indented line."""
    code = own[0].code
    is_in_a_function = _FUNCTION.match(blocks[0].code) is not None
    if blocks[-1].opens:
        return blocks[-1].code.endswith("{") and _LABEL.match(code) is not None
    if code[0] in ")]}":
        return len(blocks) <= 2
    if _CLOSES.match(code) or _LABEL.match(code):
        return not is_in_a_function
    if below and below.width > 0:  # that line needs a block, which only the completion could have opened
        return is_set_apart and _DECLARES.match(code) is not None and any(line.opens for line in own)
    may_follow_the_block = is_set_apart or not is_in_a_function or bool(below or _DEFINES.match(code))
    return may_follow_the_block and not _LEAVES.match(code)


def _can_stand(line: _Line, blocks: list[_Line], below: _Line | None) -> bool:
    last = blocks[-1]
    if last.code.endswith(_UNFINISHED) or _CARRIES_ON.match(line.code) or _CLOSES.match(line.code):
        return True
    if last.code.endswith(":"):  # any deeper place will do, but an odd one is a lost or a stray space
        is_even = (line.width - last.width) % 2 == 0 or below is None or (below.width - last.width) % 2 == 1
        return line.width > last.width and is_even
    if last.opens:
        return line.width > last.width or last.width == 0 or _LABEL.match(line.code) is not None
    if line.width > last.width:
        return _is_open_ended(last)
    return line.width == 0 or any(line.width == block.width for block in blocks)


def _is_open_ended(line: _Line) -> bool:
    """Whether a body without braces may follow it, or the rest of its statement."""
    if line.code.endswith((";", "}")):
        return False
    has_open_brackets = sum(map(line.code.count, "([{")) > sum(map(line.code.count, ")]}"))
    return has_open_brackets or bool(_HEAD_WITHOUT_A_BRACE.match(line.code)) or line.code.endswith((" do", " then"))


def _possible_indents(line: _Line, blocks: list[_Line], above: list[_Line]) -> list[str]:
    """Returns the indents that the line can have, from the deepest, which is likeliest."""
    last = blocks[-1]
    if _CLOSES.match(line.code):
        return [block.indent for block in reversed(blocks) if block.opens or block is not last]
    if last.opens:
        return [last.indent + _unit(above)]
    still_running = blocks[:-1] if _LEAVES.match(last.code) and len(blocks) > 2 else blocks
    return [block.indent for block in reversed(still_running) if block.indent]


def _unit(above: list[_Line]) -> str:
    """What the latest block was indented by."""
    for place in range(len(above) - 1, 0, -1):
        outer, inner = above[place - 1], above[place]
        if outer.code.endswith((":", "{")) and inner.width > outer.width and inner.indent.startswith(outer.indent):
            return inner.indent[len(outer.indent) :]
    return " " * _TAB


def _likeliest(indents: list[str], own: list[_Line], below: _Line | None) -> tuple[str, str]:
    """The first line's indentation, and what the later lines gain: they may have lost theirs too, or kept it."""
    if len(own) == 1 and _LEAVES.match(own[0].code) and not below:  # the function's last word
        indents = indents[::-1]
    options = [(indent, shift) for indent in indents for shift in (indent[len(own[0].indent) :], "")]
    return min(options, key=lambda option: _faults(own, below, *option))


def _faults(own: list[_Line], below: _Line | None, indent: str, shift: str) -> float:
    """How badly the lines follow each other. Only the ends are read, since the lines between move together."""
    first = own[0]._replace(indent=indent)
    later = [line._replace(indent=shift + line.indent) for line in own[1:2] + own[2:][-1:]]
    faults = _fault(first, later[0]) + any(line.width == 0 for line in later) if later else 0.0
    last = later[-1] if later else first
    return faults + (_fault(last, below) if below else 0)


def _fault(line: _Line, following: _Line) -> float:
    step = following.width - line.width
    if line.opens:
        return 0 if 0 < step <= _TAB else 0.5 if step > 0 else 1
    if step > 0:
        return 0.5 if line.code.endswith(_UNFINISHED) else 1
    must_leave = _LEAVES.match(line.code) or _CLOSES.match(following.code)
    return 0.25 if bool(must_leave) == (step == 0) else 0


def _move_for(completion: str, reference: str) -> Callable[[int], int]:
    """What to do to the width of each later line's indentation."""
    first = _first_width(completion)
    wanted_first = _first_width(reference)
    later = _later_widths(completion)
    wanted_later = _later_widths(reference)

    def keep(width: int) -> int:
        return width

    def shift(width: int) -> int:
        return max(0, width + wanted_first - first)

    def shift_alone(width: int) -> int:
        return max(0, width + wanted_later[0] - later[0])

    def double(width: int) -> int:
        return width * 2

    if not later:
        return keep
    for move in (keep, shift, double, shift_alone):
        if wanted_later and [move(width) for width in later] == wanted_later:
            return move
    # The code differs from the reference's, so only its own indentation can tell.
    if wanted_first == first * 2 and any(width % _TAB == _TAB // 2 for width in [first, *later]):
        return double
    has_kept_its_place = min(later) >= min([wanted_first, *wanted_later]) and first < wanted_first
    is_off_the_grid = any(shift(width) % _TAB for width in later) and not any(width % _TAB for width in later)
    return keep if has_kept_its_place or is_off_the_grid else shift


def _opening(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _first_width(text: str) -> int:
    _blank_lines, _newline, indent = _opening(text).rpartition("\n")
    return _width(indent)


def _later_widths(text: str) -> list[int]:
    return [_width(indent[0]) for indent in _LATER_INDENT.finditer(text.strip())]


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB))
