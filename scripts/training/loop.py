"""Training a `Decoder` on the rows of a `PackedDataset`."""

import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch.nn import functional

import fim
from fim.torch import Collator, PackedDataset
from training.model import Decoder, Shape

MUON_RATE = 0.02
ADAM_RATE = 0.01
MOMENTUM = 0.9
WARM_UP_STEPS = 20


class Plan(NamedTuple):
    shape: Shape
    length: int  # ids in a row
    batch: int  # rows in a step
    steps: int

    def tokens(self) -> int:
        return self.length * self.batch * self.steps


class Muon:
    """Momentum whose update is made nearly orthogonal, after Jordan et al. 2024. It needs fewer steps than Adam.

    PyTorch's own works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, matrices: list[torch.nn.Parameter]) -> None:
        self._matrices = matrices
        self._velocities = [torch.zeros_like(matrix) for matrix in matrices]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for matrix, velocity in zip(self._matrices, self._velocities, strict=True):
            assert matrix.grad is not None
            velocity.mul_(MOMENTUM).add_(matrix.grad)
            update = _orthogonalised(matrix.grad + MOMENTUM * velocity)
            outputs, inputs = matrix.shape
            matrix.sub_(update, alpha=rate * max(1, outputs / inputs) ** 0.5)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def _shuffled_rows(dataset: PackedDataset, seed: int) -> Iterator[dict[str, torch.Tensor]]:
    """Epoch after epoch. Each is shuffled, because neighbouring rows come from one document."""
    draw = random.Random(seed)
    for epoch in itertools.count():
        dataset.set_epoch(epoch)
        rows = list(dataset)
        draw.shuffle(rows)
        yield from rows


def train(texts: list[str], encoder: fim.Encoder, overflow: str, plan: Plan, seed: int) -> Decoder:
    """The loss covers every token but padding. `seed` sets the first weights and the order of the rows."""
    torch.manual_seed(seed)
    model = Decoder(plan.shape, encoder.vocab_size)
    muon = Muon([parameter for parameter in model.layers.parameters() if parameter.ndim == 2])
    gains = [parameter for parameter in model.parameters() if parameter.ndim == 1]
    adam = torch.optim.Adam([model.embedding.weight, *gains], betas=(0.9, 0.95), fused=True)
    rows = _shuffled_rows(PackedDataset(texts, encoder, plan.length, overflow=overflow), seed)
    collate = Collator(encoder)
    for step in range(plan.steps):
        batch = collate(list(itertools.islice(rows, plan.batch)))
        logits = model(batch["input_ids"][:, :-1])
        loss = functional.cross_entropy(logits.flatten(0, 1), batch["labels"][:, 1:].flatten())
        torch.autograd.backward(loss)

        warm_up = (step + 1) / WARM_UP_STEPS
        cool_down = 2 * (1 - step / plan.steps)  # to zero, over the second half
        scale = min(warm_up, 1, cool_down)
        muon.step(MUON_RATE * scale)
        adam.param_groups[0]["lr"] = ADAM_RATE * scale
        adam.step()
        model.zero_grad()
    return model
