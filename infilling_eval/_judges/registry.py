"""The languages that run on a toolchain, by name. Python's own tests are run by `_judges`."""

from infilling_eval._judges.cpp import CPP
from infilling_eval._judges.csharp import CSHARP
from infilling_eval._judges.go import GO
from infilling_eval._judges.java import JAVA
from infilling_eval._judges.javascript import JAVASCRIPT
from infilling_eval._judges.python_stdio import PYTHON
from infilling_eval._judges.rust import RUST
from infilling_eval._judges.toolchain import Language

LANGUAGES: dict[str, Language] = {
    "cpp": CPP,
    "csharp": CSHARP,
    "go": GO,
    "java": JAVA,
    "javascript": JAVASCRIPT,
    "python": PYTHON,
    "rust": RUST,
}
