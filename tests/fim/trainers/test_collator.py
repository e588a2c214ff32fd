"""What is in the Collator's batches. test_isolation.py gives them to models."""

import itertools

import numpy as np
import pytest
import torch
from support import code_documents

import fim
from fim.torch import Collator, PackedDataset

PLAIN = fim.Encoder(fim.Transform(rate=0), "bytes")
END = PLAIN.special_ids["end"]
FORMS = [{}, {"position_ids": True}, {"isolate": True}, {"flatten": True}]


def listed(batch):
    return {name: value.tolist() if torch.is_tensor(value) else value for name, value in batch.items()}


def test_padding_is_masked_by_position_and_the_end_token_is_trained():
    assert PLAIN.special_ids["pad"] == END
    for rows in (list(PackedDataset(["ab", "c"], PLAIN, 7)), list(fim.Packer(["ab", "c"], PLAIN, 7))):
        batch = Collator(PLAIN)([*rows, {"input_ids": PLAIN.document("d").tolist()}])
        assert listed(batch) == {
            "input_ids": [[97, 98, END, 99, END, END, END], [100, *[END] * 6]],
            "labels": [[97, 98, END, 99, END, -100, -100], [100, END, *[-100] * 5]],
            "attention_mask": [[1, 1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 0, 0, 0]],
        }


def test_with_positions_no_document_is_trained_from_the_one_before():
    batch = Collator(PLAIN, position_ids=True)(list(PackedDataset(["ab", "c"], PLAIN, 7)))
    assert listed(batch) == {
        "input_ids": [[97, 98, END, 99, END, END, END]],
        "labels": [[-100, 98, END, -100, END, -100, -100]],
        "attention_mask": [[1, 1, 1, 1, 1, 0, 0]],
        "position_ids": [[0, 1, 2, 0, 1, 0, 0]],
    }
    assert type(batch) is dict
    assert {tensor.dtype for tensor in batch.values()} == {torch.int64}


@pytest.mark.parametrize("level", ["context", "document"])
@pytest.mark.parametrize("spm_rate", [0, 1])
def test_loss_on_the_middle_only(level, spm_rate):
    encoder = fim.Encoder(fim.Transform(rate=1, spm_rate=spm_rate), "bytes")
    text, collate = "abcdefghijklmnopqrstuvwxyz", Collator(encoder, loss="middle")
    labels = collate(list(PackedDataset([text] * 6, encoder, 60 if level == "context" else 16, level=level)))["labels"]
    middles = [encoder.transform.split(text, (0, index)).middle for index in range(6)]
    assert labels[labels >= 0].tolist() == [number for middle in middles for number in (*middle.encode(), END)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("container", [list, np.array, torch.tensor])
def test_a_loss_mask_stands_for_a_context_mask(form, container):
    encoder = fim.Encoder(fim.Transform(rate=0.7), "bytes")
    rows = list(PackedDataset(code_documents(9, 150), encoder, 64))
    stored = [
        {
            "input_ids": container(row["input_ids"].tolist()),
            "loss_mask": container((row["attention_mask"] * ~row["context_mask"]).tolist()),
        }
        for row in rows
    ]
    batches = {}
    for loss in ("all", "middle"):
        collate = Collator(encoder, loss=loss, **form)
        batches[loss] = listed(collate(stored))
        assert batches[loss] == listed(collate(rows))
    assert batches["all"]["labels"] != batches["middle"]["labels"]


@pytest.mark.parametrize("name", ["loss_mask", "completion_mask"])
def test_a_stored_mask_is_honoured_unless_loss_is_all(name):
    rows = [{"input_ids": [97, 98, 99, END], name: [0, 0, 1, 1]}, {"input_ids": [100, END]}]
    assert Collator(PLAIN)(rows)["labels"].tolist() == [[-100, -100, 99, END], [100, END, -100, -100]]
    assert Collator(PLAIN, loss="all")(rows)["labels"].tolist() == [[97, 98, 99, END], [100, END, -100, -100]]


def test_what_cannot_be_collated_is_refused():
    collate = Collator(PLAIN, loss="middle")
    with pytest.raises(fim.FimError, match=r"row 0 .* has only input_ids\..*--loss-mask.*remove_unused_columns"):
        collate([PLAIN.document("abc")])
    with pytest.raises(fim.FimError, match=r"Row 0 .* 2 input_ids and 3 values in its loss_mask.*max_length=None"):
        collate([{"input_ids": [97, 98], "loss_mask": [1, 1, 1]}])
    with pytest.raises(fim.FimError, match="isolate is 'no'"):
        Collator(PLAIN, isolate="no")


def test_an_isolated_batch_has_each_run_of_padding_as_one_sequence():
    all_padding = {"input_ids": [END] * 6, "attention_mask": [0] * 6}
    batch = Collator(PLAIN, isolate=True)([[97, 98, END, 99, 100, 101], np.array([102, END], np.uint16), all_padding])
    assert listed(batch) == {
        "input_ids": [[97, 98, END, 99, 100, 101], [102, *[END] * 5], [END] * 6],
        "labels": [[-100, 98, END, -100, 100, 101], [-100, END, *[-100] * 4], [-100] * 6],
        "position_ids": [[0, 1, 2, 0, 1, 2], [0, 1, 0, 1, 2, 3], [0, 1, 2, 3, 4, 5]],
        "cu_seq_lens_q": [0, 3, 6, 8, 12, 18],
        "cu_seq_lens_k": [0, 3, 6, 8, 12, 18],
        "max_length_q": 6,
        "max_length_k": 6,
        "seq_idx": [[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1], [0] * 6],
        "use_cache": False,
    }


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["all", "middle"])
@pytest.mark.parametrize("preset", ["openai", "codellama", "incoder"])
def test_a_flattened_batch_is_what_transformers_makes_of_the_documents(preset, loss):
    from transformers import DataCollatorWithFlattening

    encoder = fim.Encoder(fim.Transform(preset), "bytes")
    texts = code_documents(12, 90)
    # Each document is packed alone too, which tells where it lies without looking for end tokens.
    alone = [next(iter(PackedDataset([text], encoder, 128, level="document"))) for text in texts]
    documents = [{name: values[row["attention_mask"] == 1] for name, values in row.items()} for row in alone]
    rows = [
        {name: torch.cat([a[name], b[name], c[name]]) for name in a}
        for a, b, c in zip(documents[:4], documents[4:8], alone[8:], strict=True)
    ]
    rows.insert(2, {name: torch.zeros_like(values) for name, values in alone[0].items()})  # all padding
    features = []
    for document in itertools.chain(*zip(documents[:4], documents[4:8], documents[8:], strict=True)):
        labels = document["input_ids"].masked_fill(document["context_mask"] & (loss == "middle"), -100)
        features.append({"input_ids": document["input_ids"], "labels": labels})

    expected = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)(features)
    batch = Collator(encoder, loss=loss, flatten=True)(rows)
    assert listed(batch) == listed(expected) | {"use_cache": False}
    for name, value in expected.items():
        assert type(batch[name]) is type(value)
        assert getattr(batch[name], "dtype", None) == getattr(value, "dtype", None)


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize(
    ("row", "positions"),
    [
        ("|ab||c|", "0123012"),
        ("ab||cde", "0120123"),  # the row opens within a document
        ("||ab||c", "0012301"),  # with the last one's end token
        ("|abcd||", "0123450"),  # and closes with the next one's BOS
        ("ab|cd|e", "0120120"),  # someone else's packing, with one token between documents
    ],
)
def test_a_bos_that_is_also_the_end_token_belongs_to_the_document_that_it_opens(form, row, positions):
    encoder = fim.Encoder(fim.Transform("incoder"), "bytes")
    end = encoder.special_ids["end"]
    assert encoder.special_ids["bos"] == end
    ids = [end if character == "|" else ord(character) for character in row]
    batch = Collator(encoder, **form)([{"input_ids": ids, "attention_mask": [1] * len(ids)}])
    assert batch["position_ids"].tolist() == [list(map(int, positions))]
    assert batch["labels"].tolist() == [[-100 if at == "0" else n for n, at in zip(ids, positions, strict=True)]]
