"""SentencePiece's tokenizer.model: making a tokenizer.json with the same ids, and checking one against it."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers

from fim._base.errors import FimError, short_repr
from fim._base.text import SPACE_MARK
from fim._tokenizers.tokenizer_json import SPACES_TO_MARKS, Spec, added_token, drop_implicit_space

_CODE = (
    'class Shape(Base):\n    def area(self, width: int = 10) -> float:\n        """The area, in m^2."""\n'
    "        if self.is_empty and not width:\n            return 0.0  # it's OK \n\n        return  width * 3.5\n",
    'for (int i = 0; i <= 12345; i++) {\r\n\t\tprintf("%d\\n", values[i] >> 2);\r\n}\r\n',
    "名前 = 'café e\u0301 ﬁ Ａ 🙂\u00a0привет'",
    *(f"x\n{' ' * width}return y{' ' * width}\n" for width in range(1, 70)),
)
_RUNS = tuple(f"a {mark * length} b" for mark in "-=*#/_.0\t\n" for length in range(1, 40))
_PIECES_PER_TEXT = 50
_USE_JSON = "Give the tokenizer.json that was published with the model."


class AddedToken(NamedTuple):
    """A token that the files beside a model add to it, or name anew."""

    content: str
    special: bool


def is_model(content: bytes) -> bool:
    """Returns whether a file is a SentencePiece model, whose first tag is also the byte of a newline."""
    return content.startswith(b"\n") and not content.lstrip().startswith(b"{")


def to_tokenizer_json(content: bytes, path: Path, added: dict[int, AddedToken]) -> str:
    """Returns the text of a tokenizer.json that gives the model's ids, or refuses the model."""
    model = _load_model(content, path)
    spec = _spec(model)
    pieces = [piece.replace(SPACE_MARK, " ") for piece in spec["model"]["vocab"]]
    every_piece = (
        "".join(pieces[start : start + _PIECES_PER_TEXT]) for start in range(0, len(pieces), _PIECES_PER_TEXT)
    )
    difference = _first_difference(json.dumps(spec), model, [*_CODE, *_RUNS, *every_piece])
    if difference:
        raise FimError(
            f"{path} cannot be converted exactly: {difference}. Only a BPE model that does not normalise text can "
            f"be. {_USE_JSON}"
        )
    _add_tokens(spec, added, path)
    return json.dumps(spec)


def difference_from(text: str, path: Path) -> str | None:
    """How the ids of a tokenizer.json differ from those of the model at `path`. None also where that is unknown."""
    try:
        return _first_difference(text, _load_model(path.read_bytes(), path), list(_CODE))
    except Exception:  # the tokenizers library raises plain Exception, and a bad file is reported when it is used
        return None


def _load_model(content: bytes, path: Path) -> Any:
    import sentencepiece  # here, since few runs need it

    try:
        model = sentencepiece.SentencePieceProcessor(model_proto=content)
        model.id_to_piece(list(range(len(model))))  # each must be UTF-8
    except (RuntimeError, OSError, ValueError) as error:
        raise FimError(
            f"{path} is cut off, damaged or not a SentencePiece model ({short_repr(str(error), 120)}). "
            "Copy or download it again."
        ) from None
    return model


def _spec(model: Any) -> Spec:
    ids = {model.id_to_piece(number): number for number in range(len(model))}
    controls = {piece for piece, number in ids.items() if model.is_control(number) or model.is_unknown(number)}
    scores = {
        piece: model.get_score(number)
        for piece, number in ids.items()
        if piece not in controls and not model.is_byte(number) and not model.is_unused(number)
    }
    # The trainer scores merged pieces from -0.0 down. The user's own symbols have +0.0, and are matched whole.
    symbols = {piece for piece, score in scores.items() if score == 0 and math.copysign(1, score) > 0}
    adds_space = _adds_space(model)

    normalizers = [SPACES_TO_MARKS]
    pre_tokenizer = None
    decoders: list[Spec] = [
        {"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if adds_space:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
        if symbols:  # Prepend would put a space before each symbol's text too
            pre_tokenizer = {"type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": "first", "split": False}
        else:
            normalizers.insert(0, {"type": "Prepend", "prepend": SPACE_MARK})
    return {
        "version": "1.0",
        "added_tokens": [
            added_token(piece, number) | {"special": piece in controls, "normalized": piece in symbols}
            for piece, number in ids.items()
            if piece in controls or piece in symbols
        ],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": pre_tokenizer,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "unk_token": model.id_to_piece(model.unk_id()),
            "fuse_unk": True,
            "byte_fallback": any(map(model.is_byte, ids.values())),
            "vocab": ids,
            "merges": _merges({piece: score for piece, score in scores.items() if piece not in symbols}),
        },
    }


def _merges(scores: dict[str, float]) -> list[tuple[str, str]]:
    """Returns the BPE merges, best score first.

    Among equals SentencePiece merges the leftmost pair, so a longer left half goes first.
    """
    splits = ((piece[:cut], piece[cut:]) for piece in scores for cut in range(1, len(piece)))
    pairs = [(left, right) for left, right in splits if left in scores and right in scores]
    return sorted(pairs, key=lambda pair: (-scores[pair[0] + pair[1]], -len(pair[0]), -len(pair[1])))


def _adds_space(model: Any) -> bool:
    return bool(model.normalize("a").startswith(SPACE_MARK))


def _first_difference(text: str, model: Any, samples: list[str]) -> str | None:
    """Describes the first sample on which a tokenizer.json and the model give other ids, or returns None.

    The tokenizer.json is used as a vocabulary uses it: with no implicit space, and no special tokens in text.
    """
    spec = json.loads(text)
    spec.update(truncation=None, padding=None)
    drop_implicit_space(spec)
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    tokenizer.encode_special_tokens = True
    space = " " if _adds_space(model) else ""
    for sample in samples:
        found = tokenizer.encode(space + sample, add_special_tokens=False).ids
        expected = model.encode(sample)
        if found != expected:
            same = 0
            while same < min(len(found), len(expected)) and found[same] == expected[same]:
                same += 1
            ours = [tokenizer.id_to_token(number) for number in found[same : same + 3]]
            theirs = model.id_to_piece(expected[same : same + 3])
            return f"it has {ours} where sentencepiece has {theirs}"
    return None


def _add_tokens(spec: Spec, added: dict[int, AddedToken], path: Path) -> None:
    ids = spec["model"]["vocab"]
    pieces = list(ids)
    listed = {token["id"]: token for token in spec["added_tokens"]}
    size = len(pieces)
    for number, token in sorted(added.items()):
        is_new = number == size and token.content not in ids
        is_same = ids.get(token.content) == number
        is_renamed = number < len(pieces) and number in listed and listed[number]["special"] and not is_same
        if is_new:
            size += 1
        elif is_renamed and token.content not in ids:
            ids[token.content] = ids.pop(pieces[number])
            if spec["model"]["unk_token"] == pieces[number]:
                spec["model"]["unk_token"] = token.content
        elif not is_same:
            raise FimError(
                f"The files beside {path} give {token.content!r} the id {number}, which does not fit the model's "
                f"{len(pieces):,} pieces. {_USE_JSON}"
            )
        if is_new or is_renamed:
            listed[number] = added_token(token.content, number) | {"special": token.special or is_renamed}
        elif token.special and number in listed:
            listed[number]["special"] = True
    spec["added_tokens"] = [listed[number] for number in sorted(listed)]
