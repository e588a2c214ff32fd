"""Dropping the files that seem to hold a key, a token or a password."""

import importlib.metadata
from typing import Any

from fim._core.documents import Document
from fim._inputs.filters.named import NamedFilter
from fim._inputs.filters.secret_search import find_secret


class Secrets(NamedFilter):
    name = "secrets"
    statistic = "secret_files"
    description = "files with secrets"
    warning = "seem to hold a secret, and were left out"

    def reason_by_text(self, document: Document) -> str | None:
        found = find_secret(document.text)
        if found is None:
            return None
        return f"line {found.line} seems to hold {found.kind}"

    def identity(self) -> dict[str, Any]:
        return {"secret_rules": importlib.metadata.version("detect-secrets")}
