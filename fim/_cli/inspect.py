"""`fim inspect`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import typer

import fim
from fim._cli.app import Json, flag
from fim._cli.summary import summary_rows
from fim._cli.terminal import inert, print_json, print_table
from fim._outputs.command import makes_pairs

_STYLES = {
    "prefix": "cyan",
    "middle": "bold green",
    "suffix": "yellow",
    "token": "reverse",
    "path": "magenta",
}
_LARGEST_SHOWN = 10
_LONGEST_BAR = 16
_SHOWN_AT_EACH_END = 200  # characters of a long piece
_LONG_PIECE = 480


def inspect(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fim transform` or `fim pairs` wrote.")],
    examples: Annotated[int, flag(None, "N", "How many examples to show, up to 20.")] = 2,
    full: Annotated[bool, flag(None, None, "Show long pieces whole.", "--full")] = False,
    as_json: Json = False,
) -> None:
    """Show a run's statistics, its piece lengths and some examples.

    Example: fim inspect out --examples 5
    """
    run = fim.inspect_output(folder, examples=examples)
    if as_json:
        print_json(run)
        return
    print_table(list(summary_rows(run, _LARGEST_SHOWN)))
    if run["stats"]["examples"]:
        print()
        counts_tokens = run["special_ids"] and not makes_pairs(run)
        _print_histograms(run["stats"]["lengths"], "Tokens" if counts_tokens else "Characters")
    for example in run["examples"]:
        _print_example(example, full)
    if examples and not run["examples"]:
        print("\nNo row holds a whole example.")


def _print_histograms(lengths: dict[str, list[int]], unit: str) -> None:
    largest = max(max(bins) for bins in lengths.values())
    rows = [[unit, *lengths]]
    for bits, counts in enumerate(itertools.zip_longest(*lengths.values(), fillvalue=0)):
        label = str(bits) if bits < 2 else f"{2 ** (bits - 1):,}-{2**bits - 1:,}"
        bars = [f"{'█' * round(_LONGEST_BAR * count / largest)} {count:,}".strip() for count in counts]
        rows.append([label, *bars])
    print_table(rows)


def _print_example(example: dict[str, Any], full: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True, highlight=False)
    title = Text(inert(f"{example['file']}, row {example['row']}: "), "bold")
    legend = Text(" ").join(Text(kind, _STYLES[kind]) for kind in ("prefix", "middle", "suffix"))
    console.print(Text.assemble("\n", title, legend))
    shown = Text()
    for part in example["parts"]:
        text, style = part["text"], _STYLES[part["kind"]]
        if part["kind"] == "middle" and not console.is_terminal:
            shown.append("[middle:]")  # without colour, nothing else shows where an SPM middle starts
        if full or len(text) <= _LONG_PIECE:
            shown.append(inert(text), style)
        else:
            shown.append(inert(text[:_SHOWN_AT_EACH_END]), style)
            shown.append(f"[{len(text) - 2 * _SHOWN_AT_EACH_END:,} more characters]", "dim")
            shown.append(inert(text[-_SHOWN_AT_EACH_END:]), style)
    console.print(shown)
