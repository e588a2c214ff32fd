"""A small decoder with rotary positions, and what it makes of given ids."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

HEAD_WIDTH = 16
SCORING_BATCH = 32


class Shape(NamedTuple):
    layers: int
    width: int  # a multiple of HEAD_WIDTH


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width, bias=False)
        self.query_and_key = nn.Linear(width, 2 * width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.LayerNorm(width, bias=False)
        self.mlp_in = nn.Linear(width, 2 * width, bias=False)
        self.mlp_out = nn.Linear(2 * width, width, bias=False)

    def forward(self, hidden: torch.Tensor, rotations: torch.Tensor) -> torch.Tensor:
        rows, length, width = hidden.shape
        normed = self.attention_norm(hidden)
        # Rotary positions: each pair of features is a complex number, which its position turns.
        pairs = self.query_and_key(normed).view(rows, length, -1, HEAD_WIDTH // 2, 2)
        turned = torch.view_as_real(torch.view_as_complex(pairs) * rotations).flatten(3)
        query, key = turned.transpose(1, 2).chunk(2, dim=1)
        value = self.value(normed).view(rows, length, -1, HEAD_WIDTH).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = hidden + self.attention_out(attended.transpose(1, 2).reshape(rows, length, width))
        output: torch.Tensor = hidden + self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(hidden))))
        return output


class Decoder(nn.Module):
    """Attention is causal over the whole row. The embedding is also the output layer."""

    def __init__(self, shape: Shape, vocab_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, shape.width)
        self.layers = nn.ModuleList(Layer(shape.width) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width, bias=False)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """The logits of the token after each of `ids`."""
        frequencies = 1000 ** (-torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
        angles = torch.arange(ids.shape[1])[:, None, None] * frequencies
        rotations = torch.polar(torch.ones_like(angles), angles)
        hidden = self.embedding(ids)
        for layer in self.layers:
            hidden = layer(hidden, rotations)
        return functional.linear(self.norm(hidden), self.embedding.weight)

    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


class Question(NamedTuple):
    prompt: list[int]
    answer: list[int]


class Score(NamedTuple):
    losses: list[float]  # in nats, for each token of the answer
    is_greedy: bool  # each of them is the likeliest token, so greedy decoding writes exactly this answer


@torch.no_grad()
def score(model: Decoder, questions: Sequence[Question]) -> list[Score]:
    scores = []
    for start in range(0, len(questions), SCORING_BATCH):
        batch = questions[start : start + SCORING_BATCH]
        rows = [torch.tensor(question.prompt + question.answer) for question in batch]
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True)  # at the right, where causal attention never looks
        for question, logits in zip(batch, model(ids[:, :-1]), strict=True):
            answer = torch.tensor(question.answer)
            first = len(question.prompt) - 1
            predicted = logits[first : first + len(answer)]
            losses = functional.cross_entropy(predicted, answer, reduction="none")
            scores.append(Score(losses.tolist(), torch.equal(predicted.argmax(dim=1), answer)))
    return scores
