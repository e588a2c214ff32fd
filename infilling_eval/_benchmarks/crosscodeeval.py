"""CrossCodeEval (Ding et al. 2023, arXiv 2310.11248): the rest of a statement that needs another file.

Its name stands for the files with what BM25 retrieves by the prefix. `cceval` is its own protocol, and `qwen-lines` is
how Qwen prompts and scores both it and RepoEval.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from infilling_eval._benchmarks.benchmark import Family, PublishedSet
from infilling_eval._benchmarks.languages import language_of_file, our_name
from infilling_eval._benchmarks.prompting import (
    CONTEXT_HEADING,
    CONTEXT_SOURCE,
    LEFT_TO_RIGHT,
    Budget,
    ContextLayout,
    Prompting,
    commented,
    retrieved_first,
    with_final_newline,
)
from infilling_eval._benchmarks.protocols import Match, Protocol, levenshtein_ratio, rounded_ratio
from infilling_eval._benchmarks.python_statement import first_statement
from infilling_eval._benchmarks.records import (
    Entry,
    RecordKind,
    identifier,
    metadata_of,
    text_field,
    wrong_type,
)
from infilling_eval._records import Problem

_COMMIT = "40c68d2b7ca2a8eae95d901ac80e6a540a84a53d"
_COUNTS = {"python": 2665, "java": 2139, "typescript": 3356, "csharp": 1768}
_USUAL_FILE = "line_completion_rg1_bm25.jsonl"  # retrieval by the prefix; the oracle files' also saw the answer

_QUOTE = re.compile("[\"']")
# From a quote, as far as its string could go. It may cross lines, but a backslash does not escape a newline.
_OPEN_STRING = {quote: re.compile(rf"{quote}(?:[^{quote}\\]++|\\.)*+") for quote in "\"'"}
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")

_STATEMENT_END = re.compile(r"[;{}]")
_COMMENT = re.compile(r"(?:#|//).*")  # both kinds in every language, even in a string

# A word goes on until a capital follows a small letter. Any other visible character stands alone.
_TOKEN = re.compile(r"[A-Za-z0-9_](?:[a-z0-9_]|(?<![a-z])[A-Z])*+|\S")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The words that are no identifiers, from each language's specification. CrossCodeEval's lists leave out the literals
# `true` and `false` in every language, so those count as identifiers.

# The Python Language Reference, 3.11, "Keywords". The soft keywords `match`, `case` and `_` are identifiers.
_PYTHON_KEYWORDS = _words("""
    False None True and as assert async await break class continue def del elif else except finally for from global
    if import in is lambda nonlocal not or pass raise return try while with yield
""")
_PYTHON = _PYTHON_KEYWORDS - {"True", "False"}

# The Java Language Specification, SE 17, section 3.9. There `true`, `false` and `null` are literals, not keywords.
_JAVA_RESERVED = _words("""
    abstract assert boolean break byte case catch char class const continue default do double else enum extends final
    finally float for goto if implements import instanceof int interface long native new package private protected
    public return short static strictfp super switch synchronized this throw throws transient try void volatile while _
""")
# CrossCodeEval takes `_` for an identifier, and `var` alone of the contextual keywords for a keyword.
_JAVA = (_JAVA_RESERVED - {"_"}) | {"var"}

# ECMA-262, "Keywords and Reserved Words". TypeScript reserves no others: `type`, `as` and the like are contextual.
_ECMASCRIPT_RESERVED = _words("""
    await break case catch class const continue debugger default delete do else enum export extends false finally for
    function if import in instanceof new null return super switch this throw true try typeof var void while with yield
""")
_ECMASCRIPT_RESERVED_IN_STRICT_MODE = _words("let static implements interface package private protected public")
# CrossCodeEval also takes `null` and `await` for identifiers.
_TYPESCRIPT = (_ECMASCRIPT_RESERVED | _ECMASCRIPT_RESERVED_IN_STRICT_MODE) - {"true", "false", "null", "await"}

# ECMA-334, "Keywords". The contextual keywords, such as `var` and `await`, are identifiers.
_CSHARP_KEYWORDS = _words("""
    abstract as base bool break byte case catch char checked class const continue decimal default delegate do double
    else enum event explicit extern false finally fixed float for foreach goto if implicit in int interface internal
    is lock long namespace new null object operator out override params private protected public readonly ref return
    sbyte sealed short sizeof stackalloc static string struct switch this throw true try typeof uint ulong unchecked
    unsafe ushort using virtual void volatile while
""")
_CSHARP = _CSHARP_KEYWORDS - {"true", "false"}


class _Rules(NamedTuple):
    cut: Callable[[str, str], str]  # given the prefix and the completion
    keywords: frozenset[str]


def _read(entry: Entry) -> Problem:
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
    """Returns a record's retrieved code. Where retrieval found nothing, it is an empty object or string."""
    context = entry.record.get("crossfile_context")
    if context is None or isinstance(context, str):
        return context or ""
    if not isinstance(context, Mapping):
        raise wrong_type("crossfile_context", context, entry.place, "an object with a `text`")
    if all(value is None for value in context.values()):  # as a table holds an empty object
        return ""
    return text_field(context, "text", f"{entry.place}, crossfile_context")


def _files_as_retrieved(problem: Problem) -> Problem:
    """Writes a problem's `files` as CrossCodeEval's retrieved text, which has the best first."""
    if not problem.files:
        return problem
    text = with_final_newline(problem.retrieved) or commented(problem, [CONTEXT_HEADING]) + "\n"
    for file in reversed(problem.files):
        text += commented(problem, [CONTEXT_SOURCE, file.path, *file.text.strip("\n").splitlines()]) + "\n"
    return replace(problem, files=(), retrieved=text)


def _set_apart(problem: Problem) -> Problem:
    """Puts two newlines before the retrieved text. They count against its limit."""
    problem = _files_as_retrieved(problem)
    return replace(problem, retrieved=f"\n\n{problem.retrieved}") if problem.retrieved else problem


def _retrieved_last(problem: Problem) -> Problem:
    return replace(problem, suffix=problem.suffix + problem.retrieved, retrieved="")


def _compare(completion: str, problem: Problem) -> Match:
    """Compares as CrossCodeEval does: the first statement without its comments, as lines and by its identifiers."""
    rules = _rules_for(problem)
    scored = _COMMENT.sub("", rules.cut(problem.prompt, completion))
    reference = _COMMENT.sub("", problem.canonical_solution or "")
    given_names, reference_names = _identifiers(scored, rules.keywords), _identifiers(reference, rules.keywords)
    return Match(
        scored,
        _stripped_lines(scored) == _stripped_lines(reference),
        rounded_ratio(scored.strip(), reference.strip()),
        {"id_em": float(given_names == reference_names), "id_f1": _f1(set(given_names), set(reference_names))},
    )


def _through_first_mark(prefix: str, completion: str) -> str:
    mark = _STATEMENT_END.search(completion)
    if mark is None or mark.start() == 0:
        return completion
    return completion[: mark.end()]


_RULES = {
    "python": _Rules(first_statement, _PYTHON),
    "java": _Rules(_through_first_mark, _JAVA),
    # CrossCodeEval has no JavaScript. TypeScript's rules hold for it as they are: the keywords are ECMAScript's.
    **dict.fromkeys(["typescript", "javascript"], _Rules(_through_first_mark, _TYPESCRIPT)),
    "csharp": _Rules(_through_first_mark, _CSHARP),
}


def _rules_for(problem: Problem) -> _Rules:
    rules = _RULES.get(our_name(problem.language) or "")
    if rules is None:
        raise FimError(
            f"Task {problem.task_id!r} is in the language {short_repr(problem.language)}, and cceval has rules only "
            "for Python, Java, TypeScript, JavaScript and C#. Score by --protocol qwen-lines or plain, which suit any "
            "language, or take such tasks out of the problems and the samples."
        )
    return rules


def _identifiers(code: str, keywords: Collection[str]) -> list[str]:
    return [word for word in _IDENTIFIER.findall(_without_strings(code)) if word not in keywords]


def _without_strings(code: str) -> str:
    """Returns the code less its strings, as CrossCodeEval finds them.

    A quote that is never closed stays, and the search goes on from the next character. The quotes of its kind that it
    passed over were escaped, and would end at the same place, unclosed. They are not tried, since that takes quadratic
    time.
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


def _stripped_lines(text: str) -> list[str]:
    return [stripped for line in text.split("\n") if (stripped := line.strip())]


def _f1(given: set[str], reference: set[str]) -> float:
    if not given and not reference:
        return 0.0
    return 2 * len(given & reference) / (len(given) + len(reference))


def _compare_as_qwen(completion: str, problem: Problem) -> Match:
    """Compares as Qwen's scorer does: as many lines as the reference has, by their tokens."""
    reference = problem.canonical_solution or ""
    scored = "\n".join(_filled_lines(completion)[: len(_filled_lines(reference))])
    given, reference = scored.strip(), reference.strip()
    levenshtein = levenshtein_ratio(given, reference) if reference else 0.0  # Qwen's scorer skips two empty texts
    is_equal = given == reference or _tokens(given) == _tokens(reference)
    return Match(scored, is_equal, rounded_ratio(given, reference), {"es_lev": levenshtein})


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.replace("'", '"').replace("`", '"'))


_KIND = RecordKind(
    "CrossCodeEval",
    _read,
    marks=("groundtruth", "metadata"),
    benchmark="crosscodeeval",
    usual_files={"line_completion": _USUAL_FILE},
)

_SET = PublishedSet(
    name="crosscodeeval",
    kind=_KIND,
    id_pattern=r"project_cc_\w+/",
    protocol="cceval",
    revision=_COMMIT,
    url=f"https://raw.githubusercontent.com/amazon-science/cceval/{_COMMIT}/data",
    archive="crosscodeeval_data.tar.xz",
    files=tuple(f"{language}/{_USUAL_FILE}" for language in _COUNTS),
    counts=_COUNTS,
    folders=(
        *("crosscodeeval_data", "data", "data/crosscodeeval_data"),
        *("cceval", "cceval/data", "cceval/data/crosscodeeval_data"),
    ),
)

CROSS_CODE_EVAL = ContextLayout(_files_as_retrieved, retrieved_first)
_PROTOCOL = Protocol(
    "cceval",
    _compare,
    Prompting(
        orders=(LEFT_TO_RIGHT,),
        layout=CROSS_CODE_EVAL,
        max_tokens=50,
        budget=Budget(total=16_284, context=12_800),  # its script keeps 100 of 16,384 spare
        cuts_within_lines=True,
        runs_on=True,
    ),
    extras={"id_em": "Identifier exact match", "id_f1": "Identifier F1"},
)

AFTER_SUFFIX = ContextLayout(_set_apart, _retrieved_last)
_QWEN_PROTOCOL = Protocol(
    "qwen-lines",
    _compare_as_qwen,
    Prompting(
        orders=("psm",),
        layout=AFTER_SUFFIX,
        max_tokens=50,
        function_max_tokens=256,
        budget=Budget(total=8192, suffix=2048, context=2048),
        cuts_within_lines=True,
        runs_on=True,
    ),
    extras={"es_lev": "Levenshtein similarity"},
)

FAMILY = Family(published=[_SET], record_kinds=[_KIND], protocols=[_PROTOCOL, _QWEN_PROTOCOL])
