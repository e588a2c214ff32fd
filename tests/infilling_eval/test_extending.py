"""A benchmark, a language or a backend is one definition and one line in a table; an option strands no samples."""

import dataclasses
import json
import sys
from typing import Annotated

import pytest
from support import eval_cli, run, write_lines

import fim
from fim._base.options import Option, options_of
from infilling_eval import Problem, evaluate, generate, report
from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._benchmarks.registry import BENCHMARKS
from infilling_eval._generate.backends import BACKENDS
from infilling_eval._generate.backends.base import Backend
from infilling_eval._generate.config import GenerationConfig, GenerationOptions
from infilling_eval._generate.stopping import Reply
from infilling_eval._score.config import ScoringConfig
from infilling_eval._score.evaluate import score
from infilling_eval._score.outputs import Destination

RIGHT = {"task_id": "test/0", "completion": "    return "}


class Lookup:
    """A model that knows one prompt, and runs on past its answer."""

    address = None

    def __init__(self, prompter, source):
        self.prompter = prompter

    def complete(self, jobs):
        known = {"<|fim_prefix|>def return1():\n<|fim_suffix|>1<|fim_middle|>": "    return <|endoftext|>junk"}
        for job in jobs:
            yield job, Reply(known.get(self.prompter.text(job.problem), ""), "length")


@pytest.fixture
def look_up(tmp_path, monkeypatch):
    monkeypatch.setitem(BACKENDS, "lookup", Backend(Lookup))

    def generate_into(name, preset="qwen", **options):
        return generate("m", "test", backend="lookup", output=tmp_path / name, preset=preset, **options)

    return generate_into


def test_a_new_benchmark_is_built_scored_and_reported(tmp_path, monkeypatch):
    task = Problem(task_id="Double/0", entry_point="f", prompt="f = ", test="def check(f): assert f(2) == 4")
    monkeypatch.setitem(BENCHMARKS, "double", Definition("Double", lambda: [task], empty_passes=0))
    assert eval_cli("build", "--benchmark", "double", "-o", tmp_path / "p.jsonl", "--json").json["published"]
    samples = write_lines(
        tmp_path / "s.jsonl", ({"task_id": "Double/0", "completion": c} for c in ("abs", "(2).__mul__"))
    )
    summary = eval_cli("score", samples, "--json").json
    assert (summary["benchmark"], summary["pass@1"]) == ("double", 0.5)
    page = report(summary["results"], tmp_path / "r.html")
    assert page.to_dict() == json.loads(json.dumps(page.to_dict()))
    assert page.runs[0]["pass@1"] == 0.5
    assert "passes 0 of 1 tasks" in page.output.read_text()


def test_a_new_backend_gives_samples_that_score(look_up, tmp_path):
    generation = look_up("s.jsonl")
    assert list(generation) == [RIGHT | {"finish_reason": "stop", "sample": 0}]
    assert evaluate(generation)["pass@1"] == 1
    command = "generate", "--benchmark", "test", "--backend", "lookup", "--model", "m", "-o", tmp_path / "s.jsonl"
    assert eval_cli(*command, "--preset", "qwen", "--json").json == generation.to_dict() | {"new": 0}
    assert eval_cli(*command, "--device", "cpu").refused("--device would have no effect")
    assert eval_cli(*command, "--preset", "openai").refused("made with preset 'qwen'")


def test_doubtful_settings_warn_in_python(look_up):
    with pytest.warns(UserWarning, match="all alike"):
        assert look_up("s.jsonl", samples_per_task=2).samples == 2


def test_an_option_is_in_the_identity_exactly_if_it_affects_the_output():
    usual = GenerationConfig()
    for name, field in options_of(GenerationOptions).items():
        changed = dataclasses.replace(usual, **{name: fim.PRESETS["qwen"] if name == "preset" else "other"})
        assert (changed.identity() != usual.identity()) == field.option.affects_output, name


def with_a_new_field(base, default=False):
    return dataclasses.make_dataclass(base.__name__, [("later", bool, default)], bases=(base,), frozen=True)


@pytest.mark.parametrize("holder", ["config", "preset"])
def test_a_new_setting_resumes_at_its_default_and_is_refused_otherwise(look_up, monkeypatch, holder):
    def later(name, heal):
        if holder == "preset":
            fields = dataclasses.asdict(fim.PRESETS["qwen"])
            return look_up(name, with_a_new_field(fim.Preset)(**fields, later=heal))
        with monkeypatch.context() as patch:
            config = with_a_new_field(GenerationConfig)
            patch.setattr(
                "infilling_eval._generate.plan.GenerationConfig", lambda **fields: config(**fields, later=heal)
            )
            return look_up(name)

    look_up("old.jsonl")
    assert later("old.jsonl", heal=False).new == 0
    with pytest.raises(fim.FimError, match="was made with"):
        later("old.jsonl", heal=True)
    later("healed.jsonl", heal=True)
    assert later("healed.jsonl", heal=True).new == 0
    with pytest.raises(fim.FimError, match="was made with"):
        look_up("healed.jsonl")


@pytest.mark.parametrize(("version", "is_reused"), [(fim.__version__, True), ("99.0.0", False)])
def test_a_journal_is_reused_only_by_the_version_that_wrote_it(tmp_path, monkeypatch, version, is_reused):
    # The message tells one run of the program from another.
    samples = [RIGHT | {"completion": "    import time; raise KeyError(time.time_ns()) # "}]
    with monkeypatch.context() as patch:
        patch.setattr(Destination, "write", None)
        with pytest.raises(TypeError):
            evaluate(samples, output=tmp_path / "r.jsonl")
    [_key, _cause, detail] = json.loads((tmp_path / ".r.jsonl.journal").read_text())
    monkeypatch.setattr(fim, "__version__", version)
    [result] = evaluate(samples, output=tmp_path / "r.jsonl").results
    assert (detail in result.result) == is_reused


def test_the_command_collects_no_results(tmp_path, monkeypatch):
    monkeypatch.setattr("infilling_eval._score.evaluate.Result", None)
    assert eval_cli(write_lines(tmp_path / "s.jsonl", [RIGHT]), "--json").json["pass@1"] == 1


@pytest.mark.slow
def test_the_package_runs_as_a_module_and_scoring_loads_no_heavy_library(tmp_path):
    samples = write_lines(tmp_path / "s.jsonl", [RIGHT])
    ran = run(sys.executable, "-X", "importtime", "-m", "infilling_eval", "score", samples, "--json")
    assert ran.json["pass@1"] == 1
    loaded = {line.split()[-1] for line in ran.err.splitlines()}
    assert not loaded & {"numpy", "httpx", "filelock", "tokenizers", "torch"}


def test_a_new_option_of_scoring_is_in_the_summary_and_misses_the_cache(tmp_path):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class WithColour(ScoringConfig):
        colour: Annotated[str, Option("Scoring", "NAME", "Its colour.")] = "none"

    plain, again, red = (
        score([RIGHT], None, WithColour(colour=colour, cache=tmp_path), None, None)
        for colour in ("none", "none", "red")
    )
    assert "colour" not in plain.settings
    assert red.settings["colour"] == "red"
    assert [again.cache["hits"], red.cache["hits"]] == [1, 0]
