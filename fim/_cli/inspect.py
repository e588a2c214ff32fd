"""`fim inspect`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import typer

from fim._base.values import whole
from fim._cli.app import Json
from fim._cli.summary import summary_rows
from fim._cli.terminal import inert, print_json, print_table

_STYLES = {
    "prefix": "cyan",
    "middle": "bold green",
    "suffix": "yellow",
    "token": "reverse",
    "path": "magenta",
}
_BAR = 16
_SHOWN = 400  # characters of each piece


def inspect(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fim transform` wrote.")],
    examples: Annotated[int, typer.Option(metavar="N", help="How many examples to show, up to 20.")] = 2,
    full: Annotated[bool, typer.Option("--full", help="Show long pieces whole.")] = False,
    as_json: Json = False,
) -> None:
    """Show a run's statistics, its piece lengths and some examples.

    Example: fim inspect out --examples 5
    """
    from fim._corpus.examples import read_examples
    from fim._corpus.folder import Folder

    manifest = Folder(folder).manifest()
    found = read_examples(Folder(folder), manifest, whole("--examples", examples, 0))
    if as_json:
        print_json({key: manifest[key] for key in ("settings", "special_ids", "stats")} | {"examples": found})
        return
    print_table(list(summary_rows(manifest)))
    if manifest["stats"]["examples"]:
        print()
        _print_histograms(manifest["stats"]["lengths"], "Tokens" if manifest["special_ids"] else "Characters")
    for example in found:
        _print_example(example, full)
    if examples and not found:
        print("\nNo row holds a whole example.")


def _print_histograms(lengths: dict[str, list[int]], unit: str) -> None:
    most = max(max(bins) for bins in lengths.values())
    rows = [[unit, *lengths]]
    for bits, counts in enumerate(itertools.zip_longest(*lengths.values(), fillvalue=0)):
        label = str(bits) if bits < 2 else f"{2 ** (bits - 1):,}-{2**bits - 1:,}"
        rows.append([label, *(f"{'█' * round(_BAR * count / most)} {count:,}".strip() for count in counts)])
    print_table(rows)


def _print_example(example: dict[str, Any], full: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True, highlight=False)
    legend = Text(" ").join(Text(kind, _STYLES[kind]) for kind in ("prefix", "middle", "suffix"))
    console.print(Text.assemble("\n", (inert(f"{example['file']}, row {example['row']}: "), "bold"), legend))
    shown = Text()
    for part in example["parts"]:
        text, style = part["text"], _STYLES[part["kind"]]
        if part["kind"] == "middle" and not console.is_terminal:
            shown.append("[middle:]")  # without colour, nothing else shows where an SPM middle starts
        if len(text) > _SHOWN * 1.2 and not full:
            shown.append(inert(text[: _SHOWN // 2]), style)
            shown.append(f"[{len(text) - _SHOWN:,} more characters]", "dim")
            text = text[-_SHOWN // 2 :]
        shown.append(inert(text), style)
    console.print(shown)
