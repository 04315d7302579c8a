"""The one predictor: texts in, answers out, whichever form the model is stored in."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bert_tf.data.rows import MAX_TEXT_CHARACTERS
from bert_tf.data.task import Task
from bert_tf.data.tokenizing import chunks_by_size
from bert_tf.errors import UsageError
from bert_tf.progress import Advance

Texts = str | Iterable[str]
# A batch's UTF-8 texts, then a pair model's second texts -> probabilities, [texts, classes]
Score = Callable[..., np.ndarray]


@dataclasses.dataclass(frozen=True)
class Predictor:
    task: Task
    folder: str  # The run, or the export's numbered folder.
    form: str  # Such as "run, bfloat16" or "onnx, int8".
    record: dict[str, Any] = dataclasses.field(repr=False)  # The run's run.json.
    score: Score = dataclasses.field(repr=False)
    batch_tokens: int = 2048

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
        self, texts: Texts, texts_b: Texts | None = None, advance: Advance | None = None
    ) -> np.ndarray:
        """[texts, classes] in label-id order. An empty or missing text gets a row of NaN."""
        segments = self._segments(texts, texts_b)
        result = np.full((len(segments[0]), len(self.labels)), np.nan, np.float32)
        # Repeated texts, which are common in reviews, are scored once.
        rows: dict[tuple[str, ...], list[int]] = {}
        for row, example in enumerate(zip(*segments, strict=True)):
            if example[0].strip():
                rows.setdefault(example, []).append(row)
        # Like lengths together: rows stay narrow, and attention cheap.
        examples = sorted(rows, key=self.token_estimate)
        sizes = np.array([self.token_estimate(example) for example in examples], int)
        for chunk in chunks_by_size(sizes, self.batch_tokens):
            batch = examples[chunk]
            encoded = (
                [text.encode(errors="ignore") for text in part] for part in zip(*batch, strict=True)
            )
            places = [rows[example] for example in batch]
            repeats = [len(same) for same in places]
            result[np.concatenate(places)] = np.repeat(self.score(*encoded), repeats, axis=0)
            if advance:
                advance(sum(repeats), "")
        return result

    def token_estimate(self, example: Iterable[str]) -> int:
        """From the length alone. Close for Chinese, high for English."""
        return min(sum(map(len, example)) + 2, self.task.text.max_seq_length)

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

    def _segments(self, texts: Texts, texts_b: Texts | None) -> list[list[str]]:
        if self.task.text.pair != (texts_b is not None):
            raise UsageError(
                "This model was trained on pairs of texts. Give the second with --text_b."
                if self.task.text.pair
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
