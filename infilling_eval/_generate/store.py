"""The samples file and the settings beside it, which together let a run resume."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.files import write_json
from fim._base.jsonl import dump_record, read_records
from fim._base.records import Record
from fim._base.values import fold
from fim._core.families import PRESETS
from fim._version import __version__
from infilling_eval._records import FORMAT_VERSION

# Any family's token. Short ones such as <s> also turn up in ordinary code.
_SENTINEL = re.compile("|".join(re.escape(t) for p in PRESETS.values() for t in p._spellings if len(t) > 4))


class Store:
    def __init__(self, path: Path, identity: dict[str, Any], address: str | None) -> None:
        self._path = path
        self.settings_path = path.with_name(path.name.removesuffix(".jsonl") + ".settings.json")
        self._settings = {"format_version": FORMAT_VERSION, **identity, "fim_version": __version__}
        self._address = address
        self.servers: list[str] = []  # that gave samples. One may move between runs, so a change only warns.
        self.done: set[tuple[str, int]] = set()
        self.counts: Counter[str] = Counter()
        if path.exists() and path.stat().st_size:
            self._check_settings(json.loads(json.dumps(identity)))
            self._mend_last_line()
            for line, record in read_records(path):
                if not {"task_id", "sample", "completion", "finish_reason"} <= record.keys():
                    raise FimError(f"{path}, line {line}: this command did not write that sample. Choose another -o.")
                self._count(record)

    def add(self, record: Record) -> None:
        new = [self._address] if self._address and self._address not in self.servers else []
        if new or not self.done:
            self.servers += new
            write_json(self.settings_path, self._settings | {"servers": self.servers})
        with self._path.open("ab") as file:
            file.write(dump_record(record))
        self._count(record)

    def _count(self, record: Record) -> None:
        self.done.add((record["task_id"], record["sample"]))
        self.counts["length"] += record["finish_reason"] == "length"
        self.counts["sentinel"] += bool(_SENTINEL.search(str(record["completion"])))

    def _check_settings(self, identity: dict[str, Any]) -> None:
        remedy = "Choose another -o, or delete the samples to start over."
        try:
            saved = dict(json.loads(self.settings_path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise FimError(
                f"{self._path} exists, without readable settings in {self.settings_path}. {remedy}"
            ) from None
        self.servers = saved.get("servers", [])
        for name, now in {"format_version": FORMAT_VERSION, **identity}.items():
            if saved.get(name) != now:
                raise FimError(
                    f"{self._path} was made with {fold(name)} {brief(saved.get(name))}, and this run has {brief(now)}. "
                    + remedy
                )

    def _mend_last_line(self) -> None:
        """A kill can leave half a line. That sample is asked for again."""
        with self._path.open("r+b") as file:
            for line in file:
                last = line
            if not last.endswith(b"\n"):
                try:
                    json.loads(last)
                    file.write(b"\n")
                except ValueError:
                    file.truncate(file.tell() - len(last))
