"""A model's answers to labelled rows, and which of those rows it was trained on."""

import dataclasses
import time
from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from bert_tf.artifacts.stored_model import StoredModel
from bert_tf.data.texts import segments
from bert_tf.errors import UsageError
from bert_tf.inference.predictor import Predictor
from bert_tf.progress import Progress

_WARM_UP_ROWS = 64

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Answers:
    label_ids: np.ndarray
    probabilities: np.ndarray  # [rows, classes]
    predicted: np.ndarray  # Label ids.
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
        label_ids, (predicted, confidence) = target.encode(rows), target.decode(probabilities)
        return cls(
            label_ids, probabilities, predicted, confidence, target.is_right(predicted, label_ids)
        )


def timed(answer: Callable[[pd.DataFrame], Result], rows: pd.DataFrame) -> tuple[Result, float]:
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
    from bert_tf.data.tokenizing import found_among  # The hashes are TensorFlow's.

    return found_among(segments(rows), hashes, model.task.text, progress)


@dataclasses.dataclass(frozen=True)
class Span:
    """A stretch of typed text, and its share in an answer."""

    text: str
    score: float  # Positive supports the label. Text that the model never saw has 0.
