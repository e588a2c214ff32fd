"""Going on without the optional request fields that a server refuses.

We add fields to turn off a server's own sampling defaults, and a strict server refuses those that it does not know.
The rule is to drop the fields that its error names, or else all that it has never accepted. Extensions go before the
fields of OpenAI's own API, and a prompt of token ids becomes text last.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from infilling_eval._generate.backends.api import Body

# Without one of these, the samples would not be those that were asked for.
_REQUIRED = (
    *("model", "prompt", "suffix", "max_tokens", "temperature", "top_p", "raw", "stream", "truncate", "options"),
    *("input_prefix", "input_suffix", "input_extra", "n_predict"),
)
_STANDARD = ("stop", "seed", "top_p", "presence_penalty", "frequency_penalty")


class UnsupportedParams(NamedTuple):
    """What one server is known to refuse."""

    dropped: tuple[str, ...] = ()
    top_k_as_zero: bool = False  # servers differ over whether -1 or 0 turns it off
    prompt_as_text: bool = False

    def apply(self, body: Body, text_prompt: str) -> Body:
        """Returns the request as the server is to get it."""
        sent = {name: value for name, value in body.items() if name not in self.dropped}
        if self.top_k_as_zero and "top_k" in sent:
            sent["top_k"] = 0
        if self.prompt_as_text:
            sent["prompt"] = text_prompt
        return sent

    def after_refusal(self, sent: Body, error: str, accepted: Collection[str]) -> "UnsupportedParams | None":
        """Returns what to try after `sent` met `error`, or None if no optional field can be to blame.

        `accepted` has the fields of the requests that have succeeded.
        """
        optional = [name for name, value in sent.items() if name not in _REQUIRED and value != []]
        if sent.get("top_p") == 1:  # it asks for nothing, and some servers take only less
            optional.append("top_p")
        if not isinstance(sent["prompt"], str) and "prompt" not in accepted:
            optional.append("prompt")
        words = set(re.findall(r"\w+", error))
        suspects = [name for name in optional if name in words] or [name for name in optional if name not in accepted]
        if suspects == ["prompt"]:
            return self._replace(prompt_as_text=True)
        fields = [name for name in suspects if name != "prompt"]
        to_drop = [name for name in fields if name not in _STANDARD] or fields
        if "top_k" in to_drop and not self.top_k_as_zero:
            to_drop.remove("top_k")
            return self._replace(dropped=(*self.dropped, *to_drop), top_k_as_zero=True)
        return self._replace(dropped=(*self.dropped, *to_drop)) if to_drop else None

    def descriptions(self) -> tuple[str, ...]:
        """Returns the entries for `refused` in the settings file."""
        entries = list(self.dropped)
        if self.top_k_as_zero and "top_k" not in self.dropped:
            entries.append("top_k of -1 (it took 0)")
        if self.prompt_as_text:
            entries.append("a prompt as --tokenizer's ids (it took text)")
        return tuple(entries)
