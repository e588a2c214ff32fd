"""`fim presets`."""

import dataclasses

from fim._cli.app import Json
from fim._cli.terminal import print_json, print_table
from fim._core.families import PRESETS


def presets(as_json: Json = False) -> None:
    """List the model families' formats, and what is unconfirmed about each.

    Example: fim presets --json
    """
    if as_json:
        print_json({name: dataclasses.asdict(preset) for name, preset in PRESETS.items()})
        return
    rows = [["Preset", "Prefix, suffix and middle sentinels", "Layouts", "SPM share", "Ends the middle"]]
    for preset in PRESETS.values():
        sentinels = " ".join(token or "-" for token in (preset.prefix, preset.suffix, preset.middle))
        layouts = ", ".join(filter(None, (preset.psm, preset.spm)))
        name = preset.name + "*" * bool(preset.unconfirmed)
        rows.append([name, sentinels, layouts, f"{preset.spm_rate:g}", preset.middle_end or preset.end])
    print_table(rows)
    print("\n* Unconfirmed by the model's makers:")
    print_table([[f"  {p.name}", "; ".join(p.unconfirmed)] for p in PRESETS.values() if p.unconfirmed])
