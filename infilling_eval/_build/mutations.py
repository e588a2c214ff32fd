"""Wrong middles: the reference with one small fault, as mutation testing makes them."""

import re
from collections.abc import Iterator

from infilling_eval._judges.own_tests.pytest_suite import functions_in

# Each is a pattern and its replacement. Those that leave most of the meaning come first.
_OPERATORS = [
    (r" ==(=?) ", r" !=\1 "),
    (r" !=(=?) ", r" ==\1 "),
    (r" < ", " >= "),
    (r" > ", " <= "),
    (r" <= ", " > "),
    (r" >= ", " < "),
    (r" \+(=?) ", r" -\1 "),
    (r" -(=?) ", r" +\1 "),
]
_VALUES = [
    (r"(?<![\w.])(\d+)\b(?!\.)", r"(\1 + 1)"),
    (r"""(?<![\w"'])(["'])([^"'\\\n]+)\1""", r"\1X\2\1"),
]
_PYTHON = [
    (r" is not ", " is "),
    (r" is ", " is not "),
    (r"\bnot ", ""),
    (r" and ", " or "),
    (r" or ", " and "),
    (r"\bTrue\b", "False"),
    (r"\bFalse\b", "True"),
    *_OPERATORS,
    (r"\b(if|elif|while) (.+):", r"\1 not (\2):"),
    (r"(\breturn| =) .+", r"\1 None"),
    (r"(?s)\A(\s*)\S.*?(\s*)\Z", r"\1pass\2"),
    (r"\b[A-Za-z_]\w*", "None"),
    *_VALUES,
]
_WITH_BRACES = [
    *_OPERATORS,
    (r" && ", " || "),
    (r" \|\| ", " && "),
    (r"(?<![\w!])!(?=[\w(])", ""),
    (r"\btrue\b", "false"),
    (r"\bfalse\b", "true"),
    (r"\bif \((.+)\)( \{|$)", r"if (!(\1))\2"),
    (r"\bif ([^;(][^;\n]*) \{$", r"if !(\1) {"),
    *_VALUES,
    (r"\(([\w.&]+), ([\w.&]+)", r"(\2, \1"),
    (r"^[ \t]*[\w.\[\]]+( [-+|&]?= |\().*[^{(\[,\n]$", ""),  # a whole assignment or call
]
_GO = [*_WITH_BRACES, (r"(\breturn (?:.*, )?)(err|Err\w+|errors\.New\(.*|fmt\.Errorf\(.*)$", r"\1nil")]
_RUST = [*_WITH_BRACES, (r"(\breturn| =) .+;$", r"\1 Default::default();")]
_JAVASCRIPT = [*_WITH_BRACES, (r"(\breturn| =) .*[^;,({\[\n]", r"\1 undefined")]
_BY_LANGUAGE = {"python": _PYTHON, "go": _GO, "rust": _RUST, "javascript": _JAVASCRIPT, "typescript": _JAVASCRIPT}

_COMMENT = re.compile(r"(^|\s)(#|//)")


def wrong_middles(source: str, start: int, stop: int, language: str) -> Iterator[str]:
    """Yields faulty versions of a file's characters from start to stop. In Python, only those that parse.

    The patterns see the middle's whole lines, so that half a word is not taken for a name.
    """
    before = source[source.rfind("\n", 0, start) + 1 : start]
    after = "" if source[start:stop].endswith("\n") else source[stop:].partition("\n")[0]
    lines = before + source[start:stop] + after
    for pattern, replacement in _BY_LANGUAGE.get(language, _WITH_BRACES):
        for match in re.finditer(pattern, lines, re.MULTILINE):
            changed = lines[: match.start()] + match.expand(replacement) + lines[match.end() :]
            is_in_a_comment = _COMMENT.search(lines[: match.start()].rpartition("\n")[2])
            is_in_the_middle = changed.startswith(before) and changed[len(before) :].endswith(after)
            if changed == lines or is_in_a_comment or not is_in_the_middle:
                continue
            wrong = changed[len(before) :].removesuffix(after)
            if language != "python" or _parses(source[:start] + wrong + source[stop:]):
                yield wrong
                break


def _parses(source: str) -> bool:
    try:
        functions_in(source)
    except SyntaxError:
        return False
    return True
