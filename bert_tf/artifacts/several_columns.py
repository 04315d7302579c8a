"""The target made of several label columns, which share one pass of the encoder."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bert_tf.artifacts.tags import Tags
from bert_tf.artifacts.target import (
    Array,
    Explained,
    Ordinal,
    Part,
    Regression,
    SingleLabel,
    Target,
)
from bert_tf.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_STRATUM = 20  # With fewer, a split's least share of one row from each would be too much.


@dataclasses.dataclass(frozen=True)
class SeveralColumns(Target):
    """The columns' outputs, and their encoded labels, lie side by side."""

    targets: tuple[Target, ...] = ()

    problem_type = "several_columns"
    activation = "by column"
    selection_score = "mean_score"

    @classmethod
    def of(cls, targets: Sequence[Target]) -> Self:
        labels = tuple(f"{each.column}_{label}" for each in targets for label in each.labels)
        return cls(labels, targets[0].label_map, targets=tuple(targets))

    @functools.cached_property
    def parts(self) -> list[Part]:
        parts, output, label = [], 0, 0
        for each in self.targets:
            size = math.prod(each.label_shape)
            labels = slice(label, label + size) if each.label_shape else label
            parts.append(Part(each, slice(output, output + each.width), (slice(None), labels)))
            output, label = output + each.width, label + size
        return parts

    @property
    def label_shape(self) -> tuple[int, ...]:
        return (sum(math.prod(each.label_shape) for each in self.targets),)

    @property
    def label_dtype(self) -> type:
        return np.int32 if self.has_confidence else np.float32

    @property
    def has_confidence(self) -> bool:
        return self.targets[0].has_confidence

    @property
    def units(self) -> np.ndarray:
        return np.concatenate([each.units for each in self.targets])

    def encode(self, rows: pd.DataFrame) -> np.ndarray:
        encoded = [each.encode(rows) for each in self.targets]
        return np.column_stack(encoded).astype(self.label_dtype)

    def names(self, encoded: np.ndarray) -> np.ndarray:
        by_column = (part.target.names(encoded[part.labels]) for part in self.parts)
        return np.array(list(map(self.joined, zip(*by_column, strict=True))), object)

    def joined(self, names: Sequence[object]) -> str:
        pairs = zip(self.targets, names, strict=True)
        return "; ".join(f"{each.column}={name}" for each, name in pairs if isinstance(name, str))

    def is_labelled(self, encoded: np.ndarray) -> np.ndarray:
        return np.any([x.target.is_labelled(encoded[x.labels]) for x in self.parts], axis=0)

    def is_right(self, predicted: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """In every column that has a label."""
        right = [
            each.is_right(predicted[own], encoded[own]) | ~each.is_labelled(encoded[own])
            for each, _, own in self.parts
        ]
        return np.all(right, axis=0)

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """The combinations of as many columns as the rows can fill."""
        strata = np.zeros(len(encoded), np.int64)
        for number, (each, _, own) in enumerate(self.parts):
            groups = each.strata(encoded[own])
            kinds, finer = np.unique(strata * (groups.max() + 1) + groups, return_inverse=True)
            if not number or len(kinds) * _ROWS_A_STRATUM <= len(encoded):
                strata = finer
        return strata

    def initial_bias(self, encoded: np.ndarray) -> np.ndarray:
        return np.concatenate([x.target.initial_bias(encoded[x.labels]) for x in self.parts])

    def activate(self, logits: Array, ops: Any = np) -> Array:
        outputs = [part.target.activate(logits[:, part.outputs], ops) for part in self.parts]
        return ops.concatenate(outputs, axis=1)

    def decode(self, outputs: Array, ops: Any = np) -> tuple[Array, Array]:
        """The confidence is the least of the columns'. A graph decodes each part by itself."""
        decoded = [part.target.decode(outputs[:, part.outputs]) for part in self.parts]
        answers, confidences = zip(*decoded, strict=True)
        return np.column_stack(answers), np.min(confidences, axis=0)

    def columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        by_part = (part.target.columns(outputs[:, part.outputs]) for part in self.parts)
        return {name: values for columns in by_part for name, values in columns.items()}

    def scores(self, logits: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        found = {
            part.target: part.target.scores(logits[rows, part.outputs], labels)
            for part, rows, labels in self._labelled(encoded)
        }
        return {"loss": float(np.mean([x["loss"] for x in found.values()])), **_mean_score(found)}

    def answer_scores(self, predicted: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        found = {
            part.target: part.target.answer_scores(predicted[part.labels][rows], labels)
            for part, rows, labels in self._labelled(encoded)
        }
        return _mean_score(found)

    def calibrated(self, logits: np.ndarray, encoded: np.ndarray) -> Self:
        tuned = {
            part.target: part.target.calibrated(logits[rows, part.outputs], labels)
            for part, rows, labels in self._labelled(encoded)
        }
        return self.of([tuned.get(each, each) for each in self.targets])

    def explained(self, outputs: np.ndarray, wanted: str | None) -> Explained:
        """`wanted` is COLUMN or COLUMN=LABEL. The default is the first column's answer."""
        for each, own, _ in self.parts:
            if wanted is None or f"{wanted}=".startswith(f"{each.column}="):
                found = each.explained(outputs[own], (wanted or "")[len(f"{each.column}=") :])
                rivals = [own.start + rival for rival in found.rivals]
                label = f"{each.column}={found.label}"
                return Explained(label, found.confidence, own.start + found.output, rivals)
        columns = ", ".join(str(each.column) for each in self.targets)
        raise UsageError(f"--label should be COLUMN or COLUMN=LABEL. The columns are {columns}.")

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"targets": [each.to_json() for each in self.targets]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls.of(list(map(read_target, stored["targets"])))

    def _labelled(self, encoded: np.ndarray) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
        """Each column that has any label here, with those rows and their labels."""
        for part in self.parts:
            if (rows := part.target.is_labelled(encoded[part.labels])).any():
                yield part, rows, encoded[part.labels][rows]


def read_target(stored: Mapping[str, Any]) -> Target:
    kinds: tuple[type[Target], ...] = (SingleLabel, Ordinal, Regression, Tags, SeveralColumns)
    return {kind.problem_type: kind for kind in kinds}[stored["problem_type"]].from_json(stored)


def _mean_score(found: Mapping[Target, Mapping[str, float]]) -> dict[str, float]:
    return {"mean_score": float(np.mean([x[each.selection_score] for each, x in found.items()]))}
