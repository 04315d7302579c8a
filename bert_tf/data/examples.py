"""A split in memory, at three bytes a token and no padding."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable
from typing import Self

import numpy as np

from bert_tf.text.sequences import Sequences


@dataclasses.dataclass(frozen=True)
class Examples:
    input_ids: np.ndarray  # [tokens], the examples end to end
    segment_ids: np.ndarray  # [tokens]
    lengths: np.ndarray  # [examples]
    label_ids: np.ndarray  # [examples]

    @classmethod
    def from_sequences(cls, sequences: Sequences, label_ids: np.ndarray) -> Self:
        input_ids, segment_ids, lengths = map(np.asarray, sequences)
        small = input_ids.min(initial=0) >= 0 and input_ids.max(initial=0) < 2**16
        return cls(
            input_ids.astype(np.uint16 if small else np.int32),
            segment_ids.astype(np.uint8),
            lengths.astype(np.int32),
            np.asarray(label_ids, np.int32),
        )

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        arrays = zip(*(part.arrays for part in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.input_ids, self.segment_ids, self.lengths, self.label_ids

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths, dtype=np.int64) - self.lengths

    def between(self, first: int, end: int) -> Self:
        rows = slice(first, end)
        tokens = slice(self.starts[first], self.starts[end - 1] + self.lengths[end - 1])
        return type(self)(
            self.input_ids[tokens],
            self.segment_ids[tokens],
            self.lengths[rows],
            self.label_ids[rows],
        )

    def take(self, rows: np.ndarray) -> Self:
        """The examples with these numbers, which ascend."""
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        tokens = np.repeat(chosen, self.lengths)
        return type(self)(
            self.input_ids[tokens],
            self.segment_ids[tokens],
            self.lengths[rows],
            self.label_ids[rows],
        )

    @functools.cached_property
    def sha256(self) -> str:
        """Of the content, however it is sharded or stored."""
        digest = hashlib.sha256()
        for array in self.arrays:
            for start in range(0, len(array), 2**18):
                digest.update(array[start : start + 2**18].astype("<i4").data)
        return digest.hexdigest()
