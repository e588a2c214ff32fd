"""The one table of benchmarks, and the protocols and kinds of record that come from it."""

from collections.abc import Iterable, Mapping
from typing import Any

from fim._base.errors import FimError
from fim._base.validation import choose
from infilling_eval._benchmarks import (
    crosscodeeval,
    devbench,
    humaneval,
    humanevalpack,
    repobench,
    repoeval,
    safim,
    santacoder,
)
from infilling_eval._benchmarks.protocols import PLAIN, Protocol
from infilling_eval._benchmarks.records import RecordKind
from infilling_eval._records import Problem

# Listings and help follow this order. A record is of the first kind that it fits, and a task id of the first set.
FAMILIES = (
    humaneval.FAMILY,
    santacoder.FAMILY,
    repoeval.REPOFORMER,  # its records have all of CrossCodeEval's fields
    crosscodeeval.FAMILY,
    repoeval.FAMILY,
    devbench.FAMILY,
    repobench.FAMILY,
    humanevalpack.FAMILY,
    safim.FAMILY,
    humaneval.EXAMPLE,
)

PROTOCOLS = {PLAIN.name: PLAIN} | {protocol.name: protocol for family in FAMILIES for protocol in family.protocols}
PROMPTING = {name: protocol.prompting for name, protocol in PROTOCOLS.items()}
KINDS = tuple(kind for family in FAMILIES for kind in family.record_kinds)


def protocol_named(name: object) -> Protocol:
    return PROTOCOLS[choose("protocol", name, PROTOCOLS)]


def chosen_protocol(name: str | None, problems: Iterable[Problem]) -> Protocol:
    """Returns the protocol that the user named, or else the problems' own."""
    if name is not None:
        return protocol_named(name)
    own = sorted({problem.protocol or PLAIN.name for problem in problems})
    if len(own) > 1:
        raise FimError(
            f"The problems have different protocols: {', '.join(own)}. Give each benchmark a file of its own, "
            "or choose one for all with --protocol."
        )
    return protocol_named(own[0])


def kind_of(record: Mapping[str, Any]) -> RecordKind | None:
    return next((kind for kind in KINDS if kind.fits(record)), None)
