"""Today's code gives what commit 311ee59 gave, and finishes what that commit began."""

import json

import golden
import pytest
import unfinished
from pinned import HERE, digest
from support import slow_except

import fim
from fim._core.families import earlier_presets

EXPECTED = json.loads((HERE / "expected.json").read_text())
CORRECTED = json.loads((HERE / "corrected.json").read_text())  # the cases that gave a wrong result there
CASES = golden.cases()


# The quick run takes every seventh case, which meets every kind, preset and span.
@pytest.mark.parametrize("name", slow_except(EXPECTED["golden"], *list(EXPECTED["golden"])[::7]))
def test_the_output_is_the_releases(tmp_path, name):
    assert digest(CASES[name](tmp_path)) == CORRECTED.get(name, EXPECTED["golden"][name])


@pytest.fixture
def released_rules(monkeypatch):
    """The rules that stored work is continued under."""
    presets = {name: (earlier_presets(preset) or [preset])[-1] for name, preset in fim.PRESETS.items()}
    monkeypatch.setattr("fim.PRESETS", presets)
    monkeypatch.setattr("fim._core.transform.PRESETS", presets)
    monkeypatch.setattr("fim._core.transform.latest_algorithm", lambda transform: 1)


# Code Llama's text prompt is no stored work, and has only its corrected form.
@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CORRECTED.keys() - {"prompts codellama"}))
def test_a_corrected_case_is_still_the_releases_under_its_rules(released_rules, tmp_path, name):
    assert digest(CASES[name](tmp_path)) == EXPECTED["golden"][name]


def test_corrections_reach_only_their_own_cases():
    def may_change(name):
        words = name.split()
        is_text = words[0] in ("texts", "prompts") or (words[0] == "command" and "--tokenizer" not in words)
        return "syntax" in words or "codegemma" in words or ("codellama" in words and is_text)

    assert [name for name in CORRECTED if not may_change(name)] == []


@pytest.mark.parametrize("names_rule", slow_except([True, False], False))
def test_stored_work_is_finished_as_the_release_finished_it(tmp_path, names_rule):
    """The release's overflow rule is no longer the default."""
    assert unfinished.finish(tmp_path, names_rule) == EXPECTED["finished"]
