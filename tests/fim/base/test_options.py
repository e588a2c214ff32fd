"""One field gives a keyword, its docstring, a flag and a check."""

import inspect
import sys
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import pytest
from support import ROOT, run
from typer.testing import CliRunner

from fim import FimError
from fim._base.cli import GroupedCommand, new_app, with_flags
from fim._base.options import Option, check_options, takes_options
from fim._base.validation import check_probability


@dataclass(frozen=True)
class Config:
    name: Annotated[str, Option("Input", "NAME", "What to call it.")]
    _: KW_ONLY
    rate: Annotated[float, Option("Sampling", "P", "How often.", check_probability)] = 0.5
    order: Annotated[str, Option("Sampling", None, "Which comes first.", choices=("psm", "spm"))] = "psm"


@takes_options(Config)
def configure(**given):
    """Makes a config.

    Returns:
        The config.
    """
    return Config(**check_options(Config, given))


def test_a_field_is_a_checked_and_documented_keyword():
    assert configure("a", order="SPM", rate=None) == Config("a", order="spm")
    assert str(inspect.signature(configure)) == "(name: str, *, rate: float = 0.5, order: str = 'psm')"
    assert "    rate: How often. Default: 0.5.\n" in configure.__doc__.partition("Returns:")[0]
    with pytest.raises(FimError, match="--rate is 50.*write 0.5"):
        configure("a", rate=50)
    with pytest.raises(FimError, match="takes no 'rat'. Did you mean 'rate'"):
        configure("a", rat=1)


def test_a_field_is_a_flag_that_is_passed_on_only_if_given():
    app, calls = new_app(), []
    app.command("try", cls=GroupedCommand)(with_flags(Config, main=["order"])(lambda **given: calls.append(given)))
    CliRunner().invoke(app, ["--name", "a", "--rate", "0"])
    assert calls == [{"name": "a", "rate": 0.0}]
    assert CliRunner().invoke(app, ["--help"]).output.split("Main options:\n")[1].split()[:2] == ["--order", "psm|spm"]


@pytest.mark.slow
def test_a_type_checker_sees_the_keywords(tmp_path):
    (tmp_path / "use.py").write_text("from infilling_eval import evaluate\nevaluate('s', k=1)\nevaluate('s', kk=1)\n")
    checked = run(sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py", cwd=ROOT)
    [error] = [line for line in checked.out.splitlines() if ": error:" in line]
    assert 'use.py:3: error: Unexpected keyword argument "kk"' in error
