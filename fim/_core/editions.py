"""Corrections that changed a transform's output, and how work that was begun before one goes on as it began.

A correction is either a new value in a built-in preset, or a higher `Transform.algorithm`. Either way the earlier
behaviour can still be had, so that a stored run is finished, and verified, by the rules that it started under.
"""

import copy
from collections.abc import Iterator

from fim._core.families import earlier_presets
from fim._core.transform import Transform, set_algorithm


def editions(transform: Transform) -> Iterator[Transform]:
    """The transform itself, then each form that the same arguments had in an earlier release."""
    for preset in [transform.preset, *earlier_presets(transform.preset)]:
        for algorithm in range(transform.algorithm, 0, -1):
            edition = copy.copy(transform)
            vars(edition).update(preset=preset)  # the class is frozen
            set_algorithm(edition, algorithm)
            yield edition
