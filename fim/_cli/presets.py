"""`fim presets`."""

import dataclasses

from fim import PRESETS, Preset
from fim._cli.app import Json
from fim._cli.terminal import print_json, print_table

_HEADINGS = ["Preset", "Prefix, suffix and middle sentinels", "Layouts", "SPM share", "Ends the middle"]


def presets(as_json: Json = False) -> None:
    """List the model families' formats, and what is unconfirmed about each.

    Example: fim presets --json
    """
    if as_json:
        print_json({name: dataclasses.asdict(preset) for name, preset in PRESETS.items()})
        return
    print_table([_HEADINGS, *map(_row, PRESETS.values())])
    print("\n* Unconfirmed by the model's makers:")
    uncertain = [preset for preset in PRESETS.values() if preset.unconfirmed]
    print_table([[f"  {preset.name}", "; ".join(preset.unconfirmed)] for preset in uncertain])


def _row(preset: Preset) -> list[str]:
    name = f"{preset.name}*" if preset.unconfirmed else preset.name
    sentinels = " ".join(token or "-" for token in (preset.prefix, preset.suffix, preset.middle))
    layouts = ", ".join(layout for layout in (preset.psm, preset.spm) if layout)
    return [name, sentinels, layouts, f"{preset.spm_rate:g}", preset.middle_end or preset.end]
