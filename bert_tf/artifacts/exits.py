"""Early exit: which layer of a student answers for a text."""

import dataclasses
from typing import Any

import numpy as np

from bert_tf.artifacts.target import Array, Target

# Over this much margin an answer passes from the later layers to this one. With a sharp cut, a
# rounding error could move a text to another exit, and so change its probabilities.
RAMP = 0.25


@dataclasses.dataclass(frozen=True)
class Exits:
    layers: int  # The last of them, or the teacher, answers for every text that is left.
    margin: float | None = None  # At which a text leaves sooner. None for never.
    averaged: bool = False  # Whether the last answers with the mean of all the exits' logits.
    falling: bool = False  # Whether the margin falls with each layer, as less is left to gain.
    # If the teacher has layers here, it answers for the texts that no exit is sure of.
    teacher_layers: int = 0
    teacher_head: str = "dense"
    ngram_weight: float = 0.0  # Of the n-gram model's logits, in those of each of its own exits.

    @property
    def count(self) -> int:
        return self.layers + bool(self.teacher_layers)

    def margin_at(self, index: int) -> float:
        assert self.margin is not None
        return self.margin * (1 - index / self.count if self.falling else 1)

    def share(self, target: Target, logits: Array, index: int, ops: Any = np) -> Array:
        """[examples, 1]: how much of the answer these logits give. At 1 the text leaves."""
        margins = [_margin(x.target, logits[:, x.outputs], ops) for x in target.parts]
        least = ops.min(ops.stack(margins, axis=1), axis=1, keepdims=True)
        return ops.clip((least - self.margin_at(index)) / RAMP + 1, 0, 1)


def _margin(target: Target, logits: Array, ops: Any) -> Array:
    """The best class's lead over the next, or the least sure tag's distance from even odds."""
    if target.activation == "sigmoid" or target.width == 1:
        return ops.min(ops.abs(logits), axis=1)
    ordered = ops.sort(logits, axis=1)
    return ordered[:, -1] - ordered[:, -2]


class Blend:
    """Takes each exit's logits in turn. `ops` is NumPy or `keras.ops`."""

    def __init__(self, exits: Exits, target: Target, ops: Any = np) -> None:
        self._exits, self._target, self._ops = exits, target, ops
        self.logits: Array = 0.0
        self._open: Array = 1.0  # The share of each answer that is still to be given.
        self._layer = 0
        self._sum: Array = 0.0

    def add(self, logits: Array) -> Array | None:
        """Which examples need the next layer. None where there is no choice."""
        index, self._layer = self._layer, self._layer + 1
        self._sum = self._sum + logits
        if self._layer == self._exits.count:
            last = self._sum / self._layer if self._exits.averaged else logits
            self.logits = self.logits + self._open * last
        elif self._exits.margin is not None:
            # An explanation is of the answer, and not of the choice of exit.
            fixed = logits if self._ops is np else self._ops.stop_gradient(logits)
            share = self._exits.share(self._target, fixed, index, self._ops)
            self.logits = self.logits + self._open * share * logits
            self._open = self._open * (1 - share)
            return self.is_open
        return None

    @property
    def is_open(self) -> Array:
        return self._open[:, 0] > 0
