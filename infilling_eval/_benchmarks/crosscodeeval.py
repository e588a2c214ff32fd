"""CrossCodeEval: the rest of a statement that needs another file, with or without retrieved code."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from infilling_eval._benchmarks.protocols import Match, Protocol, our_name, rounded_ratio
from infilling_eval._benchmarks.python_statement import first_statement
from infilling_eval._benchmarks.records import (
    Entry,
    RecordKind,
    identifier,
    language_of_file,
    metadata_of,
    text_field,
    wrong_type,
)
from infilling_eval._records import Problem

# --- CrossCodeEval: the rest of a statement that needs another file, with or without retrieved code.

USUAL_FILE = "line_completion_rg1_bm25.jsonl"  # retrieval by the prefix; the oracle files' also saw the answer


def read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    metadata, inner_place = metadata_of(entry)
    path = text_field(metadata, "file", inner_place)
    return Problem(
        task_id=identifier(metadata, "task_id", inner_place),
        prompt=text_field(record, "prompt", place),
        suffix=text_field(record, "right_context", place),
        canonical_solution=text_field(record, "groundtruth", place),
        language=language_of_file(path, inner_place),
        repo=text_field(metadata, "repository", inner_place),
        path=path,
        retrieved=retrieved_text(entry),
        protocol="cceval",
    )


def retrieved_text(entry: Entry) -> str:
    """Where retrieval found nothing, the benchmark's scripts write an empty object or string."""
    context = entry.record.get("crossfile_context")
    if context is None or isinstance(context, str):
        return context or ""
    if not isinstance(context, Mapping):
        raise wrong_type("crossfile_context", context, entry.place, "an object with a `text`")
    if all(value is None for value in context.values()):  # as a table holds an empty object
        return ""
    return text_field(context, "text", f"{entry.place}, crossfile_context")


KIND = RecordKind(
    "CrossCodeEval",
    read,
    marks=("groundtruth", "metadata"),
    benchmark="crosscodeeval",
    usual_files={"line_completion": USUAL_FILE},
)


# --- The identifiers in a text, as CrossCodeEval finds them.

_QUOTE = re.compile("[\"']")
# From a quote, as far as its string could go. It may cross lines, but a backslash does not escape a newline.
_OPEN_STRING = {quote: re.compile(rf"{quote}(?:[^{quote}\\]++|\\.)*+") for quote in "\"'"}
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")


def identifiers(code: str, keywords: Collection[str]) -> list[str]:
    return [word for word in _IDENTIFIER.findall(_without_strings(code)) if word not in keywords]


def _without_strings(code: str) -> str:
    """A quote that is never closed stays, and the search goes on from the next character.

    The quotes of its kind that it passed over were escaped, and would end at the same place, unclosed. They are not
    tried, since that takes quadratic time.
    """
    kept = []
    kept_from = position = 0
    unclosed_until = dict.fromkeys(_OPEN_STRING, 0)
    while found := _QUOTE.search(code, position):
        quote, position = found.group(), found.end()
        if found.start() < unclosed_until[quote]:
            continue
        string = _OPEN_STRING[quote].match(code, found.start())
        assert string
        if code.startswith(quote, string.end()):
            kept.append(code[kept_from : found.start()])
            kept_from = position = string.end() + 1
        else:
            unclosed_until[quote] = string.end()
    return "".join(kept) + code[kept_from:]


# --- The words that CrossCodeEval does not count as identifiers, from each language's specification.
# ---
# --- Its lists leave out the literals `true` and `false` in every language, so those count as identifiers.


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The Python Language Reference, 3.11, "Keywords". The soft keywords `match`, `case` and `_` are identifiers.
_PYTHON_KEYWORDS = _words("""
    False None True and as assert async await break class continue def del elif else except finally for from global
    if import in is lambda nonlocal not or pass raise return try while with yield
""")
PYTHON = _PYTHON_KEYWORDS - {"True", "False"}

# The Java Language Specification, SE 17, section 3.9. There `true`, `false` and `null` are literals, not keywords.
_JAVA_RESERVED = _words("""
    abstract assert boolean break byte case catch char class const continue default do double else enum extends final
    finally float for goto if implements import instanceof int interface long native new package private protected
    public return short static strictfp super switch synchronized this throw throws transient try void volatile while _
""")
# CrossCodeEval takes `_` for an identifier, and `var` alone of the contextual keywords for a keyword.
JAVA = (_JAVA_RESERVED - {"_"}) | {"var"}

# ECMA-262, "Keywords and Reserved Words". TypeScript reserves no others: `type`, `as` and the like are contextual.
_ECMASCRIPT_RESERVED = _words("""
    await break case catch class const continue debugger default delete do else enum export extends false finally for
    function if import in instanceof new null return super switch this throw true try typeof var void while with yield
""")
_ECMASCRIPT_RESERVED_IN_STRICT_MODE = _words("let static implements interface package private protected public")
# CrossCodeEval also takes `null` and `await` for identifiers.
TYPESCRIPT = (_ECMASCRIPT_RESERVED | _ECMASCRIPT_RESERVED_IN_STRICT_MODE) - {"true", "false", "null", "await"}

# ECMA-334, "Keywords". The contextual keywords, such as `var` and `await`, are identifiers.
_CSHARP_KEYWORDS = _words("""
    abstract as base bool break byte case catch char checked class const continue decimal default delegate do double
    else enum event explicit extern false finally fixed float for foreach goto if implicit in int interface internal
    is lock long namespace new null object operator out override params private protected public readonly ref return
    sbyte sealed short sizeof stackalloc static string struct switch this throw true try typeof uint ulong unchecked
    unsafe ushort using virtual void volatile while
""")
CSHARP = _CSHARP_KEYWORDS - {"true", "false"}


# --- CrossCodeEval's own rule: the first statement without its comments, compared as lines and by its identifiers.

_STATEMENT_END = re.compile(r"[;{}]")
_COMMENT = re.compile(r"(?:#|//).*")  # both kinds in every language, even in a string


class _Rules(NamedTuple):
    cut: Callable[[str, str], str]  # given the prefix and the completion
    keywords: frozenset[str]


def _through_first_mark(prefix: str, completion: str) -> str:
    mark = _STATEMENT_END.search(completion)
    if mark is None or mark.start() == 0:
        return completion
    return completion[: mark.end()]


_PYTHON = _Rules(first_statement, PYTHON)
_RULES = {
    "python": _PYTHON,
    "java": _Rules(_through_first_mark, JAVA),
    # CrossCodeEval has no JavaScript. TypeScript's rules hold for it as they are: the keywords are ECMAScript's.
    **dict.fromkeys(["typescript", "javascript"], _Rules(_through_first_mark, TYPESCRIPT)),
    "csharp": _Rules(_through_first_mark, CSHARP),
}


def compare(completion: str, problem: Problem) -> Match:
    rules = _rules_for(problem)
    scored = _COMMENT.sub("", rules.cut(problem.prompt, completion))
    reference = _COMMENT.sub("", problem.canonical_solution or "")
    given_names, reference_names = identifiers(scored, rules.keywords), identifiers(reference, rules.keywords)
    return Match(
        scored,
        _stripped_lines(scored) == _stripped_lines(reference),
        rounded_ratio(scored.strip(), reference.strip()),
        {"id_em": float(given_names == reference_names), "id_f1": _f1(set(given_names), set(reference_names))},
    )


def _rules_for(problem: Problem) -> _Rules:
    rules = _RULES.get(our_name(problem.language) or "")
    if rules is None:
        raise FimError(
            f"Task {problem.task_id!r} is in the language {short_repr(problem.language)}, "
            f"and cceval has rules only for "
            "Python, Java, TypeScript, JavaScript and C#. Score by --protocol qwen-lines or plain, which suit any "
            "language, or take such tasks out of the problems and the samples."
        )
    return rules


def _stripped_lines(text: str) -> list[str]:
    return [stripped for line in text.split("\n") if (stripped := line.strip())]


def _f1(given: set[str], reference: set[str]) -> float:
    if not given and not reference:
        return 0.0
    return 2 * len(given & reference) / (len(given) + len(reference))


PROTOCOL = Protocol("cceval", compare, extras={"id_em": "Identifier exact match", "id_f1": "Identifier F1"})
