"""The target with any number of tags for each text."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bert_tf.artifacts.target import MISSING, Array, Explained, Target, fitted

if TYPE_CHECKING:
    import pandas as pd

TAG_JOINER = "|"
PATH_MARK = "##"  # 家电##冰箱 is a child of 家电.

_LONGEST_LIST = 20_000
_TINY = 1e-7


def cell_items(cell: str) -> list[str]:
    """What a list holds, as JSON or Python writes one. Any other cell holds itself."""
    if cell[:1] + cell[-1:] == "[]" and len(cell) < _LONGEST_LIST:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return [str(item) for item in ast.literal_eval(cell)]
    return [cell]


def with_ancestors(tag: str) -> list[str]:
    steps = tag.split(PATH_MARK)
    if not all(steps):
        return [tag]
    return [PATH_MARK.join(steps[: depth + 1]) for depth in range(len(steps))]


@dataclasses.dataclass(frozen=True)
class Tags(Target):
    may_have_none: bool = fitted(False)  # Else the likeliest tag is given, however unlikely.
    # How the training file wrote them.
    separator: str | None = fitted(None)  # Of --label_separator.
    empty_means_no_tag: bool = fitted(False)
    # From dev: each tag's threshold, and Platt's scale and shift for the chance of the whole set.
    thresholds: tuple[float, ...] = fitted(())
    confidence_scaling: tuple[float, float] = fitted((1.0, 0.0))

    problem_type = "multi_label"
    activation = "sigmoid"
    selection_score = "micro_f1"

    @property
    def label_shape(self) -> tuple[int, ...]:
        return (self.width,)

    @property
    def label_dtype(self) -> type:
        return np.int8

    @functools.cached_property
    def _lineage(self) -> np.ndarray | None:
        """[tags, tags]: 1 for each tag itself and its ancestors. None if no tag has any."""
        ids = {tag: number for number, tag in enumerate(self.labels)}
        pairs = [(ids[tag], ids[x]) for tag in ids for x in with_ancestors(tag) if x in ids]
        if len(pairs) == self.width:
            return None
        lineage = np.zeros((self.width, self.width), np.float32)
        lineage[*zip(*pairs, strict=True)] = 1
        return lineage

    def encode(self, rows: pd.DataFrame) -> np.ndarray:
        ids = {tag: number for number, tag in enumerate(self.labels)}
        codes, cells = rows[self.row_column].factorize()  # A missing cell has the code -1.
        distinct = np.zeros((len(cells) + 1, self.width), np.int8)
        for row, cell in zip(distinct, cells, strict=False):
            row[[ids[tag] for tag in cell.split(TAG_JOINER) if tag in ids]] = 1
        distinct[-1] = MISSING
        return distinct[codes]

    def names(self, encoded: np.ndarray) -> np.ndarray:
        labels = np.array(self.labels, object)
        return np.array([TAG_JOINER.join(labels[row]) for row in encoded > 0], object)

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """Each row's rarest tag."""
        rarest_first = np.argsort((encoded > 0).sum(axis=0), kind="stable")
        has = encoded[:, rarest_first] > 0
        return np.where(has.any(axis=1), has.argmax(axis=1), self.width)

    def initial_bias(self, encoded: np.ndarray) -> np.ndarray:
        """Each tag's log-odds. From zero, the first steps would only learn that tags are rare."""
        having, lacking = ((encoded == value).sum(axis=0) + 0.5 for value in (1, 0))
        return np.log(having / lacking).astype(np.float32)

    def activate(self, logits: Array, ops: Any = np) -> Array:
        return _sigmoid(logits / self.temperature, ops)

    def decode(self, outputs: Array, ops: Any = np) -> tuple[Array, Array]:
        one, zero = np.float32(1), np.float32(0)
        chosen = outputs >= np.array(self.thresholds or [0.5], np.float32)
        if not self.may_have_none:
            is_top = outputs >= ops.max(outputs, axis=1, keepdims=True)
            chosen = ops.where(ops.any(chosen, axis=1, keepdims=True), chosen, is_top)
        if self._lineage is not None:
            chosen = ops.matmul(ops.where(chosen, one, zero), self._lineage) > 0
        chance = ops.prod(ops.where(chosen, outputs, 1 - outputs), axis=1)
        chance = ops.clip(chance, _TINY, 1 - _TINY)
        scale, shift = self.confidence_scaling
        return chosen, _sigmoid(ops.log(chance / (1 - chance)) * scale + shift, ops)

    def scores(self, logits: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        """With thresholds from these rows, so that no epoch is judged by another's."""
        loss = (np.logaddexp(0, logits, dtype=np.float64) - logits * encoded).sum(axis=1).mean()
        tuned = self._with_thresholds(logits, encoded)
        predicted, _ = tuned.decode(tuned.activate(logits))
        return {"loss": float(loss), **self.answer_scores(predicted, encoded)}

    def answer_scores(self, predicted: np.ndarray, encoded: np.ndarray) -> dict[str, float]:
        from bert_tf.metrics.scores import tag_scores

        return tag_scores(encoded > 0, predicted > 0)

    def calibrated(self, logits: np.ndarray, encoded: np.ndarray) -> Self:
        from bert_tf.metrics.calibration import fit_platt_scaling

        tuned = self._with_thresholds(logits, encoded)
        predicted, chance = tuned.decode(tuned.activate(logits))
        scaling = fit_platt_scaling(chance, self.is_right(predicted, encoded))
        tuned = dataclasses.replace(tuned, confidence_scaling=scaling)
        return tuned._with_confidence_table(logits, encoded)

    def explained(self, outputs: np.ndarray, wanted: str | None) -> Explained:
        """By default, of the likeliest tag that is given."""
        given = self.decode(outputs[None])[0][0]
        own = self._output_named(wanted) if wanted else int(np.argmax(outputs + given))
        return Explained(self.labels[own], float(outputs[own]), own)

    def _with_thresholds(self, logits: np.ndarray, encoded: np.ndarray) -> Self:
        from bert_tf.metrics.calibration import fit_sigmoid_temperature, fit_thresholds

        temperature = fit_sigmoid_temperature(logits, encoded > 0)
        scaled = dataclasses.replace(self, temperature=temperature, confidence_scaling=(1.0, 0.0))
        thresholds = fit_thresholds(scaled.activate(logits), encoded > 0)
        return dataclasses.replace(scaled, thresholds=tuple(thresholds.tolist()))


def _sigmoid(values: Array, ops: Any) -> Array:
    return 1 / (1 + ops.exp(-ops.maximum(values, -80.0)))
