"""The languages by name."""

from infilling_eval._judges import python
from infilling_eval._judges.language import Language

LANGUAGES: dict[str, Language] = {
    "python": python.LANGUAGE,
}
