"""The one predictor: texts in, answers out, whichever form the model is stored in."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bert_tf.data.rows import MAX_TEXT_CHARACTERS
from bert_tf.data.task import Task
from bert_tf.errors import UsageError
from bert_tf.progress import Advance
from bert_tf.serving.batching import CPU_BATCH_TOKENS, Score, score_in_batches
from bert_tf.text.encoder import TextSettings

Texts = str | Iterable[str]


@dataclasses.dataclass(frozen=True)
class Predictor:
    task: Task
    folder: str  # The run, or the export's numbered folder.
    form: str  # Such as "run, bfloat16" or "onnx, int8".
    record: dict[str, Any] = dataclasses.field(repr=False)  # The run's run.json.
    score: Score = dataclasses.field(repr=False)
    batch_tokens: int = CPU_BATCH_TOKENS

    @property
    def labels(self) -> tuple[str, ...]:
        return self.task.labels

    def predict(
        self, texts: Texts, texts_b: Texts | None = None, min_confidence: float | None = None
    ) -> pd.DataFrame:
        """A row a text: `predicted_label`, `confidence` and `prob_<label>`."""
        answers = self.answers(self.probabilities(texts, texts_b), min_confidence)
        return answers.set_axis(texts.index) if isinstance(texts, pd.Series) else answers

    def probabilities(
        self, texts: Texts, texts_b: Texts | None = None, *, advance: Advance | None = None
    ) -> np.ndarray:
        """[texts, classes] in label-id order. An empty or missing text gets a row of NaN."""
        segments = checked_segments(self.task.text, texts, texts_b)
        limits = self.task.text.max_seq_length, self.batch_tokens
        return score_in_batches(self.score, segments, len(self.labels), *limits, advance)

    def answers(
        self, probabilities: np.ndarray, min_confidence: float | None = None
    ) -> pd.DataFrame:
        confidence = probabilities.max(axis=1)
        labels = pd.Series(np.array(self.labels, object)[probabilities.argmax(axis=1)], dtype="str")
        columns = {"predicted_label": labels.mask(np.isnan(confidence)), "confidence": confidence}
        columns |= {f"prob_{label}": probabilities[:, i] for i, label in enumerate(self.labels)}
        if min_confidence is not None:
            columns["needs_review"] = ~(confidence >= min_confidence)
        return pd.DataFrame(columns)


def checked_segments(
    settings: TextSettings, texts: Texts, texts_b: Texts | None
) -> list[list[str]]:
    if settings.pair != (texts_b is not None):
        raise UsageError(
            "This model was trained on pairs of texts. Give the second with --text_b."
            if settings.pair
            else "This model was trained on single texts, so it takes no second text."
        )
    segments = [_strings(part) for part in (texts, texts_b) if part is not None]
    if len(segments[0]) != len(segments[-1]):
        raise UsageError(f"{len(segments[0])} texts came with {len(segments[1])} second texts.")
    return segments


def _strings(texts: Texts) -> list[str]:
    if isinstance(texts, pd.DataFrame):
        raise UsageError("Give one column of the DataFrame, or use bert_tf.api.predict.")
    given = [texts] if isinstance(texts, str | bytes) else texts
    strings = [text if isinstance(text, str) else _string(text) for text in given]
    if max(map(len, strings), default=0) > MAX_TEXT_CHARACTERS:
        raise UsageError(f"A text has over {MAX_TEXT_CHARACTERS:,} characters, which is the limit.")
    return strings


def _string(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="ignore")
    return "" if pd.isna(value) else str(value)
