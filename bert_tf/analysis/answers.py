"""A model's answers to labelled rows, how they are scored, and which rows it had seen."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from bert_tf.artifacts.scorers import as_values, scorer_for
from bert_tf.artifacts.stored_model import StoredModel, TextHashes
from bert_tf.artifacts.target import Ordinal, Target
from bert_tf.data.dataset import open_own_records
from bert_tf.data.texts import segments
from bert_tf.errors import UsageError
from bert_tf.inference.predictor import Predictor
from bert_tf.metrics.intervals import scores_with_intervals
from bert_tf.progress import Progress

_WARM_UP_ROWS = 64


@dataclasses.dataclass(frozen=True)
class Answers:
    target: Target
    label_ids: np.ndarray  # As the target encodes them.
    probabilities: np.ndarray  # [rows, outputs]
    predicted: np.ndarray  # Encoded as the labels are.
    confidence: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor, rows: pd.DataFrame, progress: Progress) -> Self:
        with progress.bar("Scoring", len(rows), "rows") as advance:
            probabilities = predictor.probabilities(*segments(rows), advance=advance)
        if (broken := ~np.isfinite(probabilities).all(axis=1)).any():
            raise UsageError(
                f"{predictor.folder} gives no finite answer for {broken.sum():,} rows; the first "
                f"is line {rows['line'][broken].iloc[0]}. Try --precision float32, or train again."
            )
        target = predictor.task.target
        return cls._decoded(target, target.encode(rows), probabilities)

    @classmethod
    def _decoded(cls, target: Target, label_ids: np.ndarray, outputs: np.ndarray) -> Self:
        predicted, confidence = target.decode(outputs)
        right = target.is_right(predicted, label_ids)
        return cls(target, label_ids, outputs, predicted, confidence, right)

    def __len__(self) -> int:
        return len(self.label_ids)

    def take(self, rows: np.ndarray) -> Self:
        return self._decoded(self.target, self.label_ids[rows], self.probabilities[rows])

    def by_column(self) -> Iterator[tuple[np.ndarray, Self]]:
        """For each label column that has any: the positions of its labelled rows, and answers."""
        for target, outputs, own in self.target.parts:
            if len(rows := np.flatnonzero(target.is_labelled(self.label_ids[own]))):
                labels = self.label_ids[own][rows]
                yield rows, self._decoded(target, labels, self.probabilities[rows, outputs])

    def scores(self) -> dict[str, Any]:
        """With their intervals."""
        scorer, labels = scorer_for(self.target), self.target.labels
        return scores_with_intervals(scorer, self.label_ids, self.predicted, labels, self.step)

    @property
    def values(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The labels and the answers as numbers, where a mistake has a size."""
        return as_values(self.target, self.label_ids, self.predicted)

    @property
    def step(self) -> float:
        """The distance between neighbouring labels, where they are ordered."""
        target = self.target
        return float(np.abs(np.diff(target.values)).min()) if isinstance(target, Ordinal) else 0


def timed[Result](
    answer: Callable[[pd.DataFrame], Result], rows: pd.DataFrame
) -> tuple[Result, float]:
    """The result, and texts a second after a warm-up. Repeats are scored, and counted, once."""
    answer(rows[:_WARM_UP_ROWS])
    began = time.perf_counter()
    result = answer(rows)
    seconds = time.perf_counter() - began
    return result, len(pd.concat(segments(rows), axis=1).drop_duplicates()) / seconds


def seen_in_training(
    model: StoredModel, rows: pd.DataFrame, progress: Progress
) -> np.ndarray | None:
    """None where it is unknown: for an export, or a run whose training texts we never saw."""
    if model.metadata.has_unlisted_texts or not (hashes := model.text_hashes()):
        return None
    return _found_among(model, rows, hashes, progress)


def seen_in_dev(
    model: StoredModel, rows: pd.DataFrame, data_dir: str | None, progress: Progress
) -> np.ndarray | None:
    """None where it is unknown: for an export, or a run whose records are not at hand."""
    if "dev" not in model.metadata.data_sha256:
        return np.zeros(len(rows), bool) if model.metadata.data_sha256 else None
    if model.export:
        return None
    try:
        dataset = open_own_records(model, data_dir, "")
        hashes = dataset.text_hashes("dev")
    except UsageError:
        return None
    if dataset.sha256.get("dev") != model.metadata.data_sha256["dev"] or not len(hashes):
        return None
    return _found_among(model, rows, {dataset.task.text.clean: hashes}, progress)


def _found_among(
    model: StoredModel, rows: pd.DataFrame, hashes: TextHashes, progress: Progress
) -> np.ndarray:
    from bert_tf.data.tokenizing import found_among  # The hashes are TensorFlow's.

    return found_among(segments(rows), hashes, model.task.text, progress)


@dataclasses.dataclass(frozen=True)
class Span:
    """A stretch of typed text, and its share in an answer."""

    text: str
    score: float  # Positive supports the label. Text that the model never saw has 0.
    read: bool = True  # False for what truncation cut off.
