"""The protocols by name."""

from collections.abc import Iterable

from fim._base.errors import FimError
from fim._base.validation import choose
from infilling_eval._benchmarks import devbench, repoeval, santacoder
from infilling_eval._benchmarks.crosscodeeval import PROTOCOL
from infilling_eval._benchmarks.protocols import PLAIN_PROTOCOL, QWEN_LINES_PROTOCOL, Protocol
from infilling_eval._benchmarks.safim import SAFIM_API_PROTOCOL, SAFIM_BLOCK_PROTOCOL, SAFIM_CONTROL_PROTOCOL
from infilling_eval._benchmarks.santacoder import SANTACODER_QWEN_PROTOCOL
from infilling_eval._records import Problem

PLAIN = PLAIN_PROTOCOL

PROTOCOLS: dict[str, Protocol] = {
    "plain": PLAIN,
    "santacoder": santacoder.SANTACODER_PROTOCOL,
    "santacoder-qwen": SANTACODER_QWEN_PROTOCOL,
    "cceval": PROTOCOL,
    "qwen-lines": QWEN_LINES_PROTOCOL,
    "repoeval": repoeval.PROTOCOL,
    "devbench": devbench.PROTOCOL,
    "safim-block": SAFIM_BLOCK_PROTOCOL,
    "safim-control": SAFIM_CONTROL_PROTOCOL,
    "safim-api": SAFIM_API_PROTOCOL,
}


def protocol_named(name: object) -> Protocol:
    return PROTOCOLS[choose("protocol", name, PROTOCOLS)]


def chosen_protocol(name: str | None, problems: Iterable[Problem]) -> Protocol:
    """The one that the user named, else the problems' own."""
    if name is not None:
        return protocol_named(name)
    own = sorted({problem.protocol or PLAIN.name for problem in problems})
    if len(own) > 1:
        raise FimError(
            f"The problems have different protocols: {', '.join(own)}. Give each benchmark a file of its own, "
            "or choose one for all with --protocol."
        )
    return protocol_named(own[0])
