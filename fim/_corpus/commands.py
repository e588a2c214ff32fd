"""The commands that write a folder, each by its settings."""

from collections.abc import Mapping
from typing import Any

from fim._base.values import choose
from fim._corpus.pair_settings import PairSettings
from fim._corpus.settings import Settings

COMMANDS: dict[str, type[Settings]] = {kind.command: kind for kind in (Settings, PairSettings)}


def command_of(stored: Mapping[str, Any]) -> str:
    """Of stored settings, or an identity."""
    return choose("command setting", stored.get("command", Settings.command), COMMANDS)


def settings_from_json(stored: Mapping[str, Any]) -> Settings:
    return COMMANDS[command_of(stored)].from_json(stored)
