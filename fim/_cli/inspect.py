"""The commands that only read: `fim inspect`, `fim verify` and `fim presets`."""

import dataclasses
import itertools
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

import fim
from fim import PRESETS, Preset
from fim._base.cli import Json, flag
from fim._base.terminal import escape_control, print_json, print_table, progress_bars
from fim._cli.summary import summary_rows
from fim._writers.records import Summary

_STYLES = {
    "prefix": "cyan",
    "middle": "bold green",
    "suffix": "yellow",
    "token": "reverse",
    "path": "magenta",
    "text": "",
}
_LARGEST_SHOWN = 10
_LONGEST_BAR = 16
_SHOWN_AT_EACH_END = 200  # characters of a long piece
_LONG_PIECE = 480
_PRESET_HEADINGS = ["Preset", "Prefix, suffix and middle sentinels", "Layouts", "SPM share", "Ends the middle"]

_Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fim transform`, `mix` or `pairs` wrote.")]


def inspect(
    folder: _Folder,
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
    summary = msgspec.convert(run, Summary)
    print_table(list(summary_rows(summary, _LARGEST_SHOWN)))
    if summary.stats.examples and summary.stats.lengths:
        print()
        counts_tokens = summary.special_ids and not summary.settings.makes_pairs
        _print_histograms(summary.stats.lengths, "Tokens" if counts_tokens else "Characters")
    for example in run["examples"]:
        _print_example(example, full)
    if examples and not run["examples"]:
        print("\nNo row holds a whole example.")


def verify(
    folder: _Folder,
    workers: Annotated[int | None, flag(None, "N", "Processes to use. Default: one per core.")] = None,
    as_json: Json = False,
) -> None:
    """Check checksums and examples, and that the rows are exactly what the inputs give.

    Exits non-zero unless the output is complete and right.

    Example: fim verify out
    """
    try:
        with progress_bars():
            result = fim.verify(folder, workers=workers)
    except fim.FimError as error:
        if as_json:
            print_json({"ok": False, "error": str(error)})
        raise
    if as_json:
        print_json(result)
    else:
        print_table(_verified_rows(result))


def presets(as_json: Json = False) -> None:
    """List the model families' formats, and what is unconfirmed about each.

    Example: fim presets --json
    """
    if as_json:
        print_json({name: dataclasses.asdict(preset) for name, preset in PRESETS.items()})
        return
    print_table([_PRESET_HEADINGS, *map(_preset_row, PRESETS.values())])
    print("\n* Unconfirmed by the model's makers:")
    uncertain = [preset for preset in PRESETS.values() if preset.unconfirmed]
    print_table([[f"  {preset.name}", "; ".join(preset.unconfirmed)] for preset in uncertain])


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
    title = Text(escape_control(f"{example['file']}, row {example['row']}: "), "bold")
    legend = Text(" ").join(Text(kind, _STYLES[kind]) for kind in ("prefix", "middle", "suffix"))
    if "source" in example:  # a whole row of a mix
        legend = Text(escape_control(f"from {example['source']}"))
    console.print(Text.assemble("\n", title, legend))
    shown = Text()
    for part in example["parts"]:
        text, style = part["text"], _STYLES[part["kind"]]
        if part["kind"] == "middle" and not console.is_terminal:
            shown.append("[middle:]")  # without colour, nothing else shows where an SPM middle starts
        if full or len(text) <= _LONG_PIECE:
            shown.append(escape_control(text), style)
        else:
            shown.append(escape_control(text[:_SHOWN_AT_EACH_END]), style)
            shown.append(f"[{len(text) - 2 * _SHOWN_AT_EACH_END:,} more characters]", "dim")
            shown.append(escape_control(text[-_SHOWN_AT_EACH_END:]), style)
    console.print(shown)


def _verified_rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [("Checksums", f"all {result['shards']:,} shards match ({result['rows']:,} rows)")]
    if result["examples_checked"]:
        rows.append(("Examples", f"all {result['examples']:,} are whole"))
    if not result["inputs_compared"]:
        rows.append(("Inputs", f"not compared: {result['reason']}"))
    elif result["examples_checked"]:
        rows.append(("Inputs", "the round trip gives their text back"))
    else:
        rows.append(("Inputs", "they give the same rows again"))
    return rows + [("Not checked", what) for what in result["not_checked"]]


def _preset_row(preset: Preset) -> list[str]:
    name = f"{preset.name}*" if preset.unconfirmed else preset.name
    sentinels = " ".join(token or "-" for token in (preset.prefix, preset.suffix, preset.middle))
    layouts = ", ".join(layout for layout in (preset.psm, preset.spm) if layout)
    return [name, sentinels, layouts, f"{preset.spm_rate:g}", preset.middle_end or preset.end]
