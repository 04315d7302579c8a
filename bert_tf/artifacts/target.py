"""What a model predicts: how a label becomes numbers, and how its outputs become an answer."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class SingleLabel:
    """One class for each text."""

    labels: tuple[str, ...]  # In id order.
    label_map: Mapping[str, str] = dataclasses.field(default_factory=dict, compare=False)
    # Fitted on dev: the divisor of the logits, and dev's accuracy at each level of confidence.
    temperature: float = dataclasses.field(default=1.0, compare=False)
    dev_confidence: Sequence[Mapping[str, float]] = dataclasses.field(
        default=(), compare=False, repr=False
    )

    problem_type: ClassVar[str] = "single_label"
    activation: ClassVar[str] = "softmax"
    selection_score: ClassVar[str] = "macro_f1"  # On dev. It picks the best weights.

    @property
    def width(self) -> int:
        return len(self.labels)

    def encode(self, names: pd.Series) -> np.ndarray:
        """Label ids, from names that are spelled as in `labels`."""
        import pandas as pd

        return pd.Index(self.labels).get_indexer(names).astype(np.int32)

    def strata(self, label_ids: np.ndarray) -> np.ndarray:
        """The group of each row, which splits and samplers keep in proportion."""
        return label_ids

    def activate(self, logits: np.ndarray) -> np.ndarray:
        """The calibrated outputs, as every backend gives them."""
        scaled = logits / np.float32(self.temperature)
        powers = np.exp(scaled - scaled.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def decode(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The answers in the form of `encode`, and the confidence in each."""
        return outputs.argmax(axis=1), outputs.max(axis=1)

    def names(self, label_ids: np.ndarray) -> np.ndarray:
        return np.array(self.labels, object)[label_ids]

    def columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """The answers as `predict` writes them. A row of NaN has none."""
        predicted, confidence = self.decode(outputs)
        return {
            "predicted_label": np.where(np.isnan(confidence), None, self.names(predicted)),  # type: ignore[call-overload]
            "confidence": confidence,
            **{f"prob_{label}": outputs[:, i] for i, label in enumerate(self.labels)},
        }

    def scores(self, logits: np.ndarray, label_ids: np.ndarray) -> dict[str, float]:
        from bert_tf.metrics.scores import cross_entropy_of_logits, overall_scores

        found = overall_scores(label_ids, self.decode(logits)[0], self.width)
        loss = cross_entropy_of_logits(logits, label_ids)
        return {"loss": loss, "accuracy": found["accuracy"], "macro_f1": found["macro_f1"]}

    def calibrated(self, logits: np.ndarray, label_ids: np.ndarray) -> Self:
        from bert_tf.metrics.calibration import confidence_table, fit_temperature

        scaled = dataclasses.replace(self, temperature=fit_temperature(logits, label_ids))
        predicted, confidence = scaled.decode(scaled.activate(logits))
        table = confidence_table(confidence, predicted == label_ids)
        return dataclasses.replace(scaled, dev_confidence=table)

    def to_json(self) -> dict[str, Any]:
        return {
            "problem_type": self.problem_type,
            "labels": list(self.labels),
            "label_map": dict(self.label_map),
            "temperature": self.temperature,
            "dev_confidence": list(self.dev_confidence),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        names = ("label_map", "temperature", "dev_confidence")
        return cls(tuple(stored["labels"]), **{n: stored[n] for n in names if n in stored})


Target = SingleLabel
