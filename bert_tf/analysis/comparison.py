"""Scores several models on the same rows, and tells real differences from chance."""

import dataclasses
import gc
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import Answers, seen_in_training, timed
from bert_tf.artifacts import storage
from bert_tf.artifacts.stored_model import StoredModel, find_model
from bert_tf.data.test_set import load_test_set
from bert_tf.errors import UsageError
from bert_tf.inference.loading import load_predictor
from bert_tf.metrics.intervals import LEVEL, bootstrap_interval, resampled_scores
from bert_tf.metrics.scores import overall_scores
from bert_tf.options.compare import CompareOptions
from bert_tf.progress import Progress

COMPARED = ("accuracy", "macro_f1")
_DRAWS = 10_000  # Several models need the far tails.


@dataclasses.dataclass(frozen=True)
class Difference:
    """A model's score minus the first model's."""

    value: float
    low: float
    high: float
    is_real: bool


@dataclasses.dataclass(frozen=True)
class ComparedModel:
    model: str
    form: str
    scores: dict[str, float]
    texts_per_second: float
    size_bytes: int
    differences: dict[str, Difference]  # By metric. Empty for the first model.


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    test_set: str
    rows: int
    seen_rows: int  # Left out, because some model was trained on them.
    level: float  # Of each interval.
    models: list[ComparedModel]

    def __repr__(self) -> str:
        scores = ", ".join(f"{x.model!r}: {x.scores['macro_f1']:.4f}" for x in self.models)
        return f"Comparison({self.rows:,} rows, macro_f1={{{scores}}})"


def compare_models(options: CompareOptions, progress: Progress) -> Comparison:
    stored = list(map(find_model, options.models))
    first, sizes = stored[0], [storage.size(model.weights_path()) for model in stored]
    for other in stored[1:]:
        _check_comparable(first, other)
    test_set = load_test_set(stored, options, progress)
    rows = test_set.rows
    seen = _seen_by_any(stored, rows, progress)
    rows = rows[~seen].reset_index(drop=True)

    labels = pd.Index(first.task.labels)
    label_ids = labels.get_indexer(rows["label"])
    forms, answers, speeds = zip(*(_answer(m, rows, labels, progress) for m in stored), strict=True)
    # The allowed chance of a false "real" is shared among the comparisons (Bonferroni).
    level = 1 - (1 - LEVEL) / (len(stored) - 1)
    differences = paired_differences(label_ids, answers, len(labels), level)
    models = [
        ComparedModel(
            options.models[i],
            forms[i],
            overall_scores(label_ids, answers[i], len(labels)),
            speeds[i],
            sizes[i],
            differences[i - 1] if i else {},
        )
        for i in range(len(stored))
    ]
    return Comparison(test_set.name, len(rows), int(seen.sum()), level, models)


def paired_differences(
    label_ids: np.ndarray,
    answers: Sequence[np.ndarray],
    classes: int,
    level: float = LEVEL,
    draws: int = _DRAWS,
) -> list[dict[str, Difference]]:
    """Each later model against the first, both scored on the same resamples."""
    before, found = overall_scores(label_ids, answers[0], classes), []
    for other in answers[1:]:
        after = overall_scores(label_ids, other, classes)
        old, new = resampled_scores(label_ids, [answers[0], other], classes, draws)
        # The bootstrap is too sure where few answers differ: by the sign test, five that all go
        # one way are still within chance.
        can_tell = 2 * 0.5 ** int((other != answers[0]).sum()) <= 1 - level
        differences = {}
        for name in COMPARED:
            value = after[name] - before[name]
            low, high = bootstrap_interval(value, new[name] - old[name], level).tolist()
            differences[name] = Difference(value, low, high, can_tell and (low > 0 or high < 0))
        found.append(differences)
    return found


def _check_comparable(first: StoredModel, other: StoredModel) -> None:
    if odd := sorted(set(first.task.labels) ^ set(other.task.labels)):
        raise UsageError(
            f"{first.folder} and {other.folder} have different labels: only one of them knows "
            f"{', '.join(odd[:10])}. Score each with bert-tf evaluate, and its own --label_map."
        )
    if first.task.text.pair != other.task.text.pair:
        raise UsageError(
            f"Only one of {first.folder} and {other.folder} takes pairs of texts. "
            "Score each with bert-tf evaluate."
        )


def _seen_by_any(
    stored: Sequence[StoredModel], rows: pd.DataFrame, progress: Progress
) -> np.ndarray:
    """Each run is asked in its own terms: cleaning decides which texts are the same."""
    seen, checked = np.zeros(len(rows), bool), set()
    for model in sorted(stored, key=lambda model: model.export is not None):
        data = (model.metadata.init_sha256, *model.metadata.data_sha256.items())
        if model.export and data in checked:  # An export of a run that has answered.
            continue
        if (mine := seen_in_training(model, rows, progress)) is None:
            progress.warn(
                f"{model.folder} keeps no list of its training texts. If these rows were among "
                "them, its scores are too high."
            )
            continue
        checked.add(data)
        is_news = (mine & ~seen).any()
        seen |= mine
        if is_news:
            progress.warn(
                f"{model.folder} was trained on {mine.sum():,} of the {len(rows):,} rows. "
                "They are left out for every model."
            )
    if seen.all():
        raise UsageError(
            "Every row was a training row of some model, so no comparison would be fair. "
            "Give --file with rows that none of them has seen."
        )
    return seen


def _answer(
    model: StoredModel, rows: pd.DataFrame, labels: pd.Index, progress: Progress
) -> tuple[str, np.ndarray, float]:
    """The model's form, its answers as positions in `labels`, and its texts a second."""
    gc.collect()  # Frees the last model: one is in memory at a time.
    predictor = load_predictor(model.folder, "auto", progress)
    answers, rate = timed(lambda some: Answers.of(predictor, some, progress), rows)
    predicted = labels.get_indexer(predictor.labels)[answers.predicted]
    return predictor.form, predicted, rate
