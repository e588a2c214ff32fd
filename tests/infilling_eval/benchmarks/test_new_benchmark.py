"""A benchmark with its own records, prompt and metric is one new file and one line in the catalog."""

import http.server
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from support import run, write_lines

import infilling_eval

SHOUT = """
from dataclasses import replace

from infilling_eval._benchmarks.benchmark import Family, PublishedSet
from infilling_eval._benchmarks.prompting import ContextLayout, Prompting, unchanged
from infilling_eval._benchmarks.protocols import Match, Protocol, indel_ratio
from infilling_eval._benchmarks.records import RecordKind, text_field
from infilling_eval._records import Problem


def _read(entry):
    number, before, answer = (text_field(entry.record, name, entry.place) for name in ("number", "before", "answer"))
    return Problem(task_id=f"Shout/{number}", prompt=before, canonical_solution=answer, protocol="shout")


def _with_heading(problem):
    return replace(problem, prompt="# Shout!\\n" + problem.prompt)


def _compare(completion, problem):
    given, reference = completion.lower(), problem.canonical_solution
    return Match(given, given == reference, indel_ratio(given, reference), {"loud": float(completion.isupper())})


_KIND = RecordKind("Shout", _read, marks=("before", "answer"), benchmark="shout")
_SET = PublishedSet(
    name="shout",
    kind=_KIND,
    id_pattern="Shout/",
    protocol="shout",
    revision="1",
    url="http://127.0.0.1:{port}",
    files=("shout.jsonl",),
    counts={"python": 2},
)
_PROMPTING = Prompting(layout=ContextLayout(unchanged, _with_heading), max_tokens=7)
_PROTOCOL = Protocol("shout", _compare, _PROMPTING, extras={"loud": "Loudness"})

FAMILY = Family(published=[_SET], record_kinds=[_KIND], protocols=[_PROTOCOL])
"""
RECORDS = [{"number": "1", "before": "a = ", "answer": "one"}, {"number": "2", "before": "b = ", "answer": "two"}]


class Server(http.server.BaseHTTPRequestHandler):
    """Serves the records, and a model that always shouts the first answer."""

    def do_GET(self):
        if self.path != "/shout.jsonl":
            return self.send_error(404)
        self.reply("".join(json.dumps(record) + "\n" for record in RECORDS))

    def do_POST(self):
        if self.path != "/v1/completions":
            return self.send_error(404)
        self.server.asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.reply(json.dumps({"choices": [{"index": 0, "text": "ONE", "finish_reason": "stop"}]}))

    def reply(self, text):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fim_eval(tmp_path, server):
    """Runs the command from a copy of the package that has the new benchmark."""
    source = Path(infilling_eval.__file__).parent
    shutil.copytree(source, tmp_path / "infilling_eval")
    (tmp_path / "infilling_eval/_benchmarks/shout.py").write_text(SHOUT.replace("{port}", str(server.server_port)))
    catalog = tmp_path / "infilling_eval/_benchmarks/catalog.py"
    table = "from infilling_eval._benchmarks import shout\nFAMILIES = (\n    shout.FAMILY,\n"
    catalog.write_text(catalog.read_text().replace("FAMILIES = (\n", table))
    changes = {"PYTHONPATH": str(source.parent), "XDG_CACHE_HOME": str(tmp_path / "cache"), "FIM_DATA_DIR": ""}

    def command(*arguments):
        ran = run(sys.executable, "-m", "infilling_eval", *arguments, "--json", cwd=tmp_path, env=os.environ | changes)
        assert ran.code == 0, ran.err
        return ran.json

    return command


@pytest.mark.slow
def test_it_is_downloaded_prompted_scored_and_reported(fim_eval, server, tmp_path):
    model = "--backend", "openai", "--base-url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "m"
    fim_eval("generate", "--benchmark", "shout", *model, "--preset", "qwen", "-o", "samples.jsonl")
    asked = [(request["prompt"], request["max_tokens"]) for request in server.asked]
    assert ("<|fim_prefix|># Shout!\na = <|fim_suffix|><|fim_middle|>", 7) in asked

    summary = fim_eval("score", "samples.jsonl")
    assert [summary[key] for key in ("benchmark", "protocol", "exact_match", "loud")] == ["shout", "shout", 0.5, 1]
    fim_eval("report", summary["results"], "-o", "table.md")
    assert "Loudness" in (tmp_path / "table.md").read_text()

    records = write_lines(tmp_path / "records.jsonl", RECORDS)
    assert fim_eval("score", "samples.jsonl", "--problems", records, "-o", "again.jsonl")["exact_match"] == 0.5
