"""Dropout whose masks are a pure function of a seed."""

import math
from typing import Any

import keras
from keras import ops

_ALIGNMENT = 64  # An aligned slice shares the pool's memory instead of copying it.
_OFFSETS = 4096


class Seeds(keras.random.SeedGenerator):
    """The seeds of one forward pass, counted up from a tensor of two integers.

    Keras' own generator keeps its state in a mirrored variable, so every replica would draw the
    same masks. This one has no variable: the caller derives the tensor from step and replica.
    """

    def __init__(self, first: Any) -> None:
        self._first = first
        self._drawn = 0

    def next(self, ordered: bool = True) -> Any:
        self._drawn += 1
        return self._first + ops.array([0, self._drawn], self._first.dtype)


def is_static(batch: Any) -> bool:
    return all(isinstance(size, int) for size in ops.shape(batch))


class Dropout:
    """Dropout for any number of tensors of one shape, in one forward pass.

    Drawing every mask costs a tenth of a CPU step, so one pool is drawn, and each tensor takes the
    window at a random offset. Within a mask the draws are as independent as ever.

    A `static` batch means XLA, which fuses the draws away, and would compile anew for each offset.
    """

    def __init__(
        self, rate: float, shape: tuple[Any, ...], dtype: str, seeds: Any, static: bool
    ) -> None:
        self._rate, self._shape, self._dtype, self._seeds = rate, shape, dtype, seeds
        self._pool = None
        if rate and not static:
            self._size = math.prod(shape)
            self._pool = self._draw((self._size + _OFFSETS * _ALIGNMENT,))

    def __call__(self, values: Any) -> Any:
        if not self._rate:
            return values
        if self._pool is None:
            return values * self._draw(self._shape)
        offset = keras.random.randint((1,), 0, _OFFSETS, seed=self._seeds) * _ALIGNMENT
        return values * ops.reshape(ops.slice(self._pool, offset, (self._size,)), self._shape)

    def _draw(self, shape: tuple[Any, ...]) -> Any:
        # float32, because bfloat16's 128 possible draws would round the rate.
        draws = keras.random.uniform(shape, dtype="float32", seed=self._seeds)
        return ops.cast(ops.cast(draws >= self._rate, "float32") / (1 - self._rate), self._dtype)
