"""The options of `fim.cut_tasks`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated

from fim._base.options import Option, documents_options
from fim._base.validation import check_int, check_path, check_string
from fim._core.input_options import INPUT, PathLike, check_name_or_path
from fim._core.spans import mix_without
from fim._filters import SOURCE_FILTERS
from fim._filters.options import Exclude, Include, filter_option
from fim._pairs.options import DEFAULT_MIX, PAIRS, MixLike, PairOptions, check_count, check_max_tokens, check_middle

# A model that says nothing would be right at every empty middle.
_DEFAULT_MIDDLE = check_middle("--middle", mix_without(DEFAULT_MIX, "empty"))


@documents_options
@dataclass(frozen=True, kw_only=True)
class TaskOptions(PairOptions):
    """The options of `cut_tasks`, as a dataclass for a command that offers them to inherit from."""

    count: Annotated[
        int,
        Option(PAIRS, "N", "The most tasks to cut. No file gives a second before all have given one.", check_count),
    ] = 500
    since: Annotated[
        str | None, Option(PAIRS, "REV|DATE", "Cut middles only in lines that were added since then.", check_string)
    ] = None
    seed: Annotated[int, Option(PAIRS, "N", "Another seed gives other tasks.", check_int)] = 0
    middle: Annotated[
        MixLike,
        Option(
            PAIRS,
            "KIND[=WEIGHT],...",
            "The kinds of middle, as in line=3,cursor=1.",
            check_middle,
            derived_default="the mix of `fim pairs`, without empty",
            repeatable=True,
        ),
    ] = _DEFAULT_MIDDLE
    max_tokens: Annotated[
        int, Option(PAIRS, "N", "The most tokens in a prefix, middle, suffix and other files.", check_max_tokens)
    ] = 2048
    tokenizer: Annotated[
        PathLike | None,
        Option(PAIRS, "NAME|PATH", "To count tokens exactly. Without it, they are estimated.", check_name_or_path),
    ] = None
    include: Include = ()
    exclude: Exclude = ()
    filter: Annotated[Sequence[str], filter_option(SOURCE_FILTERS)] = ()
    per_file: None = field(default=None, init=False)  # `count` is spread over the files instead


@dataclass(frozen=True)
class TaskConfig(TaskOptions):
    folder: Annotated[PathLike, Option(INPUT, "DIR", "A folder of code.", check_path)]
    _: KW_ONLY
    lines: Annotated[
        Mapping[str, Collection[int]] | None,
        Option(PAIRS, None, "Start middles only in these lines, which are numbered from 1 and given by path."),
    ] = None
    others: Annotated[
        Mapping[str, str] | None,
        Option(PAIRS, None, "A commit for each of more clones, by top folder. With `since`, their lines are not new."),
    ] = None
