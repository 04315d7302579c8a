"""Scores on parts of a test set: by length of text, and by the values of a column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import Answers
from bert_tf.errors import UsageError
from bert_tf.metrics.intervals import wilson_interval
from bert_tf.metrics.scores import overall_scores

SOURCE = "source."
_MOST_VALUES = 30

Slice = dict[str, Any]


def slice_columns(rows: pd.DataFrame, names: Sequence[str]) -> dict[str, pd.Series]:
    own = [column.removeprefix(SOURCE) for column in rows if column.startswith(SOURCE)]
    for name in names:
        if name.strip() not in own:
            raise UsageError(
                f"--slice_by names {name!r}, but beside the text the test set has only the "
                f"columns {', '.join(own[:30])}."
            )
    return {name.strip(): rows[SOURCE + name.strip()] for name in names}


def by_value(column: pd.Series, answers: Answers) -> list[Slice]:
    """The commonest values first. Beyond `_MOST_VALUES` they are pooled, under the value None."""
    codes, values = pd.factorize(column.fillna(""))
    common = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_VALUES]
    parts = [(values[code], codes == code) for code in common] + [(None, ~np.isin(codes, common))]
    predicted = answers.predicted
    return [
        {"value": value, **_scores(answers, predicted, inside)}
        for value, inside in parts
        if inside.any()
    ]


def by_length(lengths: np.ndarray, limit: int, answers: Answers) -> list[Slice]:
    """In doubling bands of tokens. Texts that the model reads only in part are a band apart."""
    tops = [top for top in (2**power for power in range(4, 14)) if top < limit]
    tops += [limit, max(int(lengths.max()), limit + 1)]
    bands, predicted = np.searchsorted(tops, lengths), answers.predicted
    return [
        {
            "min_tokens": tops[band - 1] + 1 if band else 1,
            "max_tokens": tops[band],
            "truncated": tops[band] > limit,
            **_scores(answers, predicted, bands == band),
        }
        for band in np.unique(bands)
    ]


def _scores(answers: Answers, predicted: np.ndarray, inside: np.ndarray) -> Slice:
    classes, count = answers.probabilities.shape[1], int(inside.sum())
    found = overall_scores(answers.label_ids[inside], predicted[inside], classes)
    return {
        "rows": count,
        "accuracy": found["accuracy"],
        "interval": wilson_interval(found["accuracy"], count).tolist(),
        "macro_f1": found["macro_f1"],
    }
