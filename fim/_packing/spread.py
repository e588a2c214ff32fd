"""Dividing a stretch that would run to the row's edge into examples of drawn lengths.

If nearly every example ends at the row's last position, a model learns to stop there and nowhere else.
"""

from fim._core.draws import Draws, below, draw
from fim._packing.examples import ExampleBuilder, Fitted, Lead
from fim._packing.tokenized import Tokenized

# Without this much padding, no example would be just short of a row, and a model would not end one there.
_MOST_PADDING = 8
_ROOM_FOR_LINES = 64  # tokens


def spread(
    builder: ExampleBuilder, source: Tokenized, position: int, room: int, length: int, lead: Lead, draws: Draws
) -> list[Fitted]:
    """The examples that fill `room` ids, of a row of `length`, with the block's text from `position`.

    Each length is uniform up to a whole row, wherever the example starts. A few ids that are too few for another
    example stay empty. One that does not fit, or would leave more than a few empty, takes all that is left. Text that
    ends within the room stays one example. `lead` and `draws` are the first one's.
    """
    seed = source.block.seed
    if source.last - position + builder.frame_size(source.block, lead) <= room:
        only = builder.fit(source, position, room, draws, lead)
        return [only] if only else []

    later_lead = builder.lead_alone(source.block, length, continues=True)
    least = builder.frame_size(source.block, later_lead) + _least_text(builder, length)
    examples: list[Fitted] = []
    while position < source.last:
        offset = source.offsets[position]
        if examples:
            draws = draw(seed, offset)
        size = least + below(draw(seed + b"length", offset).first, max(length - least, 0) + 1)
        fitted = None
        if room - size >= least or 0 < room - size <= _MOST_PADDING:
            fitted = builder.fit(source, position, size, draws, lead)
        if fitted is None:
            last = builder.fit(source, position, room, draws, lead)
            return [*examples, last] if last else examples
        examples.append(fitted)
        room -= len(fitted.example.ids)
        if room < least:
            break
        position = fitted.stop
        lead = later_lead
    return examples


def _least_text(builder: ExampleBuilder, length: int) -> int:
    """The fewest tokens of text in a drawn example. With too few, line and syntax spans fall back to characters."""
    if builder.splitter.needs_room:
        return max(1, min(_ROOM_FOR_LINES, length // 8))
    return 1
