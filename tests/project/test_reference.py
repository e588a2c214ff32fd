"""The reference pages are what the code says today, and the code explains every public argument."""

import importlib.util
import re
import sys
from collections.abc import Mapping

import pytest
from support import ROOT


@pytest.fixture(scope="module")
def reference():
    spec = importlib.util.spec_from_file_location("write_reference", ROOT / "scripts/write_reference.py")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        yield module


@pytest.mark.parametrize("columns", ["40", "200"])
def test_the_pages_are_up_to_date_on_any_terminal(reference, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", columns)
    for name, make in reference.PAGES.items():
        written = (reference.DOCS / name).read_text(encoding="utf-8")
        assert written == make(), f"docs/{name} is stale. Run: {reference.COMMAND}"


def test_no_generated_block_is_run_as_an_example(reference):
    for make in reference.PAGES.values():
        assert set(re.findall(r"^```(\w+)", make(), re.MULTILINE)) <= {"text", "pycon"}


def test_every_public_name_and_argument_is_documented(reference):
    faults = []
    for module in reference.MODULES:
        for name, value, _ in reference.entries(module):
            if isinstance(value, Mapping):
                continue
            docstring = reference.read_docstring(value)
            if not any(docstring.prose):
                faults.append(f"{name} has no docstring")
            if reference.takes_arguments(value):
                taken = {parameter.name for parameter in reference.parameters(value)}
                explained = {argument for argument, meaning in docstring.arguments.items() if meaning}
                faults += [f"{name} does not explain {argument}" for argument in sorted(taken - explained)]
                faults += [f"{name} explains {argument}, which it lacks" for argument in sorted(explained - taken)]
    assert faults == []
