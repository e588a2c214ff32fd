"""The report page. Results enter it only as JSON, and its script shows them only as text."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from string import Template

from infilling_eval._results.page_data import page_data
from infilling_eval._results.ranking import Ranking
from infilling_eval._results.runs import Run

# They are joined into one script, in this order.
_SCRIPTS = (
    *("elements", "settings", "ranking", "scores", "charts", "curve"),
    *("diff", "task", "browser", "place", "main"),
)


def render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    data = json.dumps(page_data(runs, ranking), separators=(",", ":"))
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # no other script may run
        data=data.replace("<", "\\u003c"),  # so that no text can close the element that holds it
    )


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text("utf-8")
