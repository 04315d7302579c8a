"""What a model predicts: how a label becomes numbers, and how its outputs become an answer.

`activate` and `decode` take `ops`, which is NumPy or `keras.ops`, so that a SavedModel decides
exactly as the predictor does.
"""

from __future__ import annotations

import abc
import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from bert_tf.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

Array = Any  # A NumPy array or a tensor.

MISSING = -1  # In place of a label id, where one of several label columns is empty.

_ONE_NUMBER = re.compile(r"[^\d-]*(-?\d+(?:\.\d+)?)\D*")  # 5, 4.5, 5星, 4 stars


def fitted(default: Any) -> Any:
    """A field that says how labels were read or calibrated. Targets are equal without it."""
    return dataclasses.field(default_factory=lambda: default, compare=False, repr=False)


class Part(NamedTuple):
    """A target of one column, and where it lies among a model's outputs and encoded labels."""

    target: Target
    outputs: slice
    labels: Any  # Indexes the encoded labels.


class Explained(NamedTuple):
    """What an explanation is of: one output's logit, less the log-sum-exp of its rivals'."""

    label: str
    confidence: float | None
    output: int
    rivals: Sequence[int] = ()


@dataclasses.dataclass(frozen=True)
class Target(abc.ABC):
    labels: tuple[str, ...]  # The name of each output, in id order.
    label_map: Mapping[str, str] = fitted({})
    # From dev: the divisor of the logits, and dev's accuracy at each level of confidence.
    temperature: float = fitted(1.0)
    dev_confidence: Sequence[Mapping[str, float]] = fitted(())
    column: str | None = None  # Only for one of several label columns.

    problem_type: ClassVar[str]
    activation: ClassVar[str]
    selection_score: ClassVar[str]  # The highest on dev picks the best weights.

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def parts(self) -> list[Part]:
        return [Part(self, slice(0, self.width), ...)]

    @property
    def label_shape(self) -> tuple[int, ...]:
        """Of one example's encoded label."""
        return ()

    @property
    def label_dtype(self) -> type:
        return np.int32

    @property
    def has_confidence(self) -> bool:
        return self.activation != "linear"

    @property
    def units(self) -> np.ndarray:
        """For each output, what a step of 1 in its logit is worth before any sigmoid or softmax."""
        return np.full(self.width, 1 / self.temperature, np.float32)

    @property
    def output_name(self) -> str:
        """Of the calibrated outputs, in an export."""
        return "probabilities" if self.has_confidence else "values"

    @property
    def row_column(self) -> str:
        """Where a table of rows holds this label, spelled as `names` spells it."""
        return "label" if self.column is None else f"label.{self.column}"

    @abc.abstractmethod
    def encode(self, rows: pd.DataFrame) -> np.ndarray: ...

    @abc.abstractmethod
    def names(self, encoded: np.ndarray) -> np.ndarray: ...

    def is_labelled(self, encoded: np.ndarray) -> np.ndarray:
        return encoded.reshape(len(encoded), -1)[:, 0] != MISSING

    def is_right(self, predicted: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        return (predicted == encoded).reshape(len(encoded), -1).all(axis=1)

    @abc.abstractmethod
    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """A group for each row, from 0, which splits and samplers keep in proportion."""

    def initial_bias(self, encoded: np.ndarray) -> np.ndarray:
        return np.zeros(self.width, np.float32)

    @abc.abstractmethod
    def activate(self, logits: Array, ops: Any = np) -> Array:
        """The calibrated outputs, as every backend gives them."""

    @abc.abstractmethod
    def decode(self, outputs: Array, ops: Any = np) -> tuple[Array, Array]:
        """The answers as `encode` would give them, and the confidence in each."""

    @abc.abstractmethod
    def scores(self, logits: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        """`loss`, and `answer_scores`."""

    @abc.abstractmethod
    def answer_scores(self, predicted: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        """The few scores by which training and comparisons go."""

    @abc.abstractmethod
    def calibrated(self, logits: np.ndarray, encoded: np.ndarray) -> Self: ...

    @abc.abstractmethod
    def explained(self, outputs: np.ndarray, wanted: str | None) -> Explained:
        """For one text's outputs. `wanted` is a label, tag or column, if not the answer."""

    def columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """The answers as `predict` writes them. A row of NaN has none."""
        predicted, confidence = self.decode(outputs)
        names = self.names(predicted)
        names[np.isnan(confidence)] = None
        own = f"_{self.column}" if self.column else ""
        return {
            f"predicted{own or '_label'}": names,
            f"confidence{own}": confidence,
            **{f"prob{own}_{label}": outputs[:, i] for i, label in enumerate(self.labels)},
        }

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        listed = {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}
        return {"problem_type": self.problem_type} | {
            name: value for name, value in listed.items() if value is not None
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        values = {f.name: stored[f.name] for f in dataclasses.fields(cls) if f.name in stored}
        return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in values.items()})  # type: ignore[arg-type]

    def _with_confidence_table(self, logits: np.ndarray, encoded: np.ndarray) -> Self:
        from bert_tf.metrics.calibration import confidence_table

        predicted, confidence = self.decode(self.activate(logits))
        table = confidence_table(confidence, self.is_right(predicted, encoded))
        return dataclasses.replace(self, dev_confidence=table)

    def _output_named(self, wanted: str) -> int:
        if wanted not in self.labels:
            raise UsageError(f"--label is not one of {', '.join(self.labels[:20])}.")
        return self.labels.index(wanted)


@dataclasses.dataclass(frozen=True)
class SingleLabel(Target):
    """One class for each text."""

    problem_type = "single_label"
    activation = "softmax"
    selection_score = "macro_f1"

    def encode(self, rows: pd.DataFrame) -> np.ndarray:
        import pandas as pd

        return pd.Index(self.labels).get_indexer(rows[self.row_column]).astype(np.int32)

    def names(self, encoded: np.ndarray) -> np.ndarray:
        return np.array([*self.labels, None], object)[encoded]

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        return encoded % (self.width + 1)  # Missing labels are a group too.

    def activate(self, logits: Array, ops: Any = np) -> Array:
        scaled = logits / self.temperature
        powers = ops.exp(scaled - ops.max(scaled, axis=1, keepdims=True))
        return powers / ops.sum(powers, axis=1, keepdims=True)

    def decode(self, outputs: Array, ops: Any = np) -> tuple[Array, Array]:
        return ops.argmax(outputs, axis=1), ops.max(outputs, axis=1)

    def scores(self, logits: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        from bert_tf.metrics.scores import cross_entropy_of_logits

        predicted, _ = self.decode(self.activate(logits.astype(np.float64)))
        loss = cross_entropy_of_logits(logits, encoded)
        return {"loss": loss, **self.answer_scores(predicted, encoded)}

    def answer_scores(self, predicted: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        from bert_tf.metrics.scores import overall_scores

        found = overall_scores(encoded, predicted, self.width)
        return {name: found[name] for name in ("accuracy", "macro_f1")}

    def calibrated(self, logits: np.ndarray, encoded: np.ndarray) -> Self:
        from bert_tf.metrics.calibration import fit_temperature

        scaled = dataclasses.replace(self, temperature=fit_temperature(logits, encoded))
        return scaled._with_confidence_table(logits, encoded)

    def explained(self, outputs: np.ndarray, wanted: str | None) -> Explained:
        own = self._output_named(wanted) if wanted else int(self.decode(outputs[None])[0][0])
        rivals = [other for other in range(self.width) if other != own]
        return Explained(self.labels[own], float(outputs[own]), own, rivals)


@dataclasses.dataclass(frozen=True)
class Ordinal(SingleLabel):
    """Classes in order, such as stars. The answer is the median, which has the least error."""

    problem_type = "ordinal"
    selection_score = "quadratic_kappa"

    @property
    def values(self) -> np.ndarray:
        """The number in each label, or else its place, from 1."""
        return numbers_in(self.labels) if has_numbers(self.labels) else 1.0 + np.arange(self.width)

    def expected_value(self, outputs: Array, ops: Any = np) -> Array:
        return ops.sum(outputs * self.values.astype(np.float32), axis=1)

    def decode(self, outputs: Array, ops: Any = np) -> tuple[Array, Array]:
        median = ops.argmax(ops.where(ops.cumsum(outputs, axis=1) >= 0.5, 1, 0), axis=1)
        return median, ops.take_along_axis(outputs, median[:, None], axis=1)[:, 0]

    def answer_scores(self, predicted: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        from bert_tf.metrics.scores import ordinal_scores

        own = ordinal_scores(encoded, predicted, self.values)
        return super().answer_scores(predicted, encoded) | own

    def columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        name = f"expected_value_{self.column}" if self.column else "expected_value"
        return super().columns(outputs) | {name: self.expected_value(outputs)}


def has_numbers(labels: Sequence[str]) -> bool:
    """Whether each label holds one number, and no two the same."""
    return all(map(_ONE_NUMBER.fullmatch, labels)) and len(set(numbers_in(labels))) == len(labels)


def numbers_in(labels: Sequence[str]) -> np.ndarray:
    return np.array([float(_ONE_NUMBER.sub(r"\1", label)) for label in labels])


@dataclasses.dataclass(frozen=True)
class Regression(Target):
    """A number for each text. The head predicts it in deviations from the mean."""

    labels: tuple[str, ...] = ("value",)
    mean: float = 0.0
    deviation: float = 1.0

    problem_type = "regression"
    activation = "linear"
    selection_score = "pearson"

    @property
    def label_dtype(self) -> type:
        return np.float32

    @property
    def units(self) -> np.ndarray:
        return np.array([self.deviation], np.float32)

    def encode(self, rows: pd.DataFrame) -> np.ndarray:
        return rows[self.row_column].astype(np.float32).to_numpy()

    def names(self, encoded: np.ndarray) -> np.ndarray:
        return np.array([None if np.isnan(x) else f"{x:.6g}" for x in encoded], object)

    def is_labelled(self, encoded: np.ndarray) -> np.ndarray:
        return ~np.isnan(encoded)

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """Up to ten bands of equal size."""
        bands = min(len(encoded) // 30 + 1, 10)
        return np.searchsorted(np.nanquantile(encoded, np.arange(1, bands) / bands), encoded)

    def activate(self, logits: Array, ops: Any = np) -> Array:
        return logits * self.deviation + self.mean

    def decode(self, outputs: Array, ops: Any = np) -> tuple[Array, Array]:
        return outputs[:, 0], outputs[:, 0] * 0 + 1

    def scores(self, logits: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        predicted = self.activate(logits.astype(np.float64))[:, 0]
        loss = float(np.mean(((predicted - encoded) / self.deviation) ** 2))
        return {"loss": loss, **self.answer_scores(predicted, encoded)}

    def answer_scores(self, predicted: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        from bert_tf.metrics.scores import regression_scores

        return regression_scores(encoded, predicted)

    def calibrated(self, logits: np.ndarray, encoded: np.ndarray) -> Self:
        return self

    def explained(self, outputs: np.ndarray, wanted: str | None) -> Explained:
        if wanted:
            raise UsageError("This model predicts one number. Leave out --label.")
        return Explained(self.names(outputs)[0], None, 0)

    def columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {f"predicted_{self.column or 'value'}": outputs[:, 0]}
