"""Scores several models on the same rows, and tells real differences from chance."""

import dataclasses
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import Answers, seen_in_training, timed
from bert_tf.artifacts.scorers import Difference, paired_differences, scorer_for
from bert_tf.artifacts.several_columns import SeveralColumns
from bert_tf.artifacts.stored_model import StoredModel, find_model
from bert_tf.artifacts.target import Ordinal, Target
from bert_tf.data.test_set import load_test_set
from bert_tf.errors import UsageError
from bert_tf.inference.loading import load_predictor
from bert_tf.metrics.intervals import LEVEL
from bert_tf.options.compare import CompareOptions
from bert_tf.progress import Progress

_KINDS = {
    "single_label": "one class",
    "ordinal": "ordered labels",
    "multi_label": "tags",
    "regression": "a number",
    "several_columns": "several label columns",
}


@dataclasses.dataclass(frozen=True)
class ComparedModel:
    model: str
    form: str
    scores: dict[str, float]  # Those of one of several label columns are named COLUMN.SCORE.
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
    selection_score: str  # The one by which training picks the best weights.
    unshared_labels: tuple[str, ...] = ()  # That not every model knows. They are not scored.
    no_worse_than: float | None = None

    @property
    def failing(self) -> list[ComparedModel]:
        """The later models whose interval reaches below `no_worse_than`."""
        if self.no_worse_than is None:
            return []
        name = self.selection_score
        return [x for x in self.models[1:] if x.differences[name].low < -self.no_worse_than]

    @property
    def passed(self) -> bool:
        return not self.failing

    def __repr__(self) -> str:
        name = self.selection_score
        scores = ", ".join(f"{x.model!r}: {x.scores[name]:.4f}" for x in self.models)
        return f"Comparison({self.rows:,} rows, {name}={{{scores}}})"


def compare_models(options: CompareOptions, progress: Progress) -> Comparison:
    stored = list(map(find_model, options.models))
    sizes = [model.weights_bytes() for model in stored]
    target, every = (_common_target(stored, x) for x in (set.intersection, set.union))
    reader = dataclasses.replace(stored[0], task=dataclasses.replace(stored[0].task, target=every))
    test_set = load_test_set([reader, *stored[1:]], options, progress)
    unshared = tuple(label for label in every.labels if label not in target.labels)
    rows = test_set.rows[target.is_labelled(target.encode(test_set.rows))]
    if not len(rows):
        raise UsageError(f"No row of {test_set.name} has a label that all the models know.")
    if unshared:
        progress.note(
            f"Not every model knows {', '.join(unshared[:10])}. Comparing on the other labels, "
            f"which leaves out {len(test_set.rows) - len(rows):,} rows."
        )
    seen = _seen_by_any(stored, rows, progress)
    rows = rows[~seen].reset_index(drop=True)

    true = target.encode(rows)
    forms, answers, speeds = zip(*(_answer(m, rows, target, progress) for m in stored), strict=True)
    # The allowed chance of a false "real" is shared among the comparisons (Bonferroni).
    level = 1 - (1 - LEVEL) / (len(stored) - 1) / len(target.parts)
    models = [
        ComparedModel(name, form, {}, speed, size, {})
        for name, form, speed, size in zip(options.models, forms, speeds, sizes, strict=True)
    ]
    for prefix, each, labels, predicted in _whole_and_columns(target, true, answers):
        differences = [{}, *paired_differences(each, labels, predicted, level)]
        for model, own, found in zip(models, predicted, differences, strict=True):
            model.scores.update({prefix + k: v for k, v in _scores(each, labels, own).items()})
            model.differences.update({prefix + k: v for k, v in found.items()})
    about = (test_set.name, len(rows), int(seen.sum()), level)
    return Comparison(*about, models, target.selection_score, unshared, options.no_worse_than)


def _scores(target: Target, true: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    found = scorer_for(target)(true, predicted, np.ones(len(true)))
    return {name: float(value) for name, value in found.items() if not np.ndim(value)}


def _whole_and_columns(
    target: Target, true: np.ndarray, answers: Sequence[np.ndarray]
) -> Iterator[tuple[str, Target, np.ndarray, Sequence[np.ndarray]]]:
    """What is compared, each with the prefix of its scores' names."""
    yield "", target, true, answers
    for each, _, own in target.parts:
        if each.column and (rows := each.is_labelled(true[own])).any():
            yield f"{each.column}.", each, true[own][rows], [x[own][rows] for x in answers]


def _common_target(stored: Sequence[StoredModel], combine: Callable[..., set[str]]) -> Target:
    """The first model's, with the labels that `combine` keeps, in order if any model's are."""
    for first, other in itertools.combinations(stored, 2):
        if problem := _difference_in_task(first, other):
            raise UsageError(f"{problem} Score each with bert-tf evaluate.")
    columns = _columns(stored[0])
    for model in stored[1:]:
        columns |= {name: x for name, x in _columns(model).items() if isinstance(x, Ordinal)}
    targets = []
    for name, each in columns.items():
        own = [each.labels, *(_columns(model)[name].labels for model in stored)]
        kept = combine(*map(set, own))
        labels = tuple(label for label in dict.fromkeys(itertools.chain(*own)) if label in kept)
        targets.append(dataclasses.replace(each, labels=labels))
    return SeveralColumns.of(targets) if targets[1:] else targets[0]


def _columns(model: StoredModel) -> dict[str | None, Target]:
    return {part.target.column: part.target for part in model.task.target.parts}


def _difference_in_task(first: StoredModel, other: StoredModel) -> str | None:
    both, ours, theirs = f"{first.folder} and {other.folder}", _columns(first), _columns(other)
    pairs = [(first.task.target, other.task.target)]
    pairs += [(each, theirs[name]) for name, each in ours.items() if name and name in theirs]
    for one, another in pairs:
        where = f" in the column {one.column}" if one.column else ""
        if one.activation != another.activation:
            return (
                f"{first.folder} predicts {_KINDS[one.problem_type]}{where}, and {other.folder} "
                f"predicts {_KINDS[another.problem_type]}."
            )
        if odd := sorted(map(str, ours.keys() ^ theirs.keys())):
            return f"{both} have different label columns: only one has {', '.join(odd[:10])}."
        if len(one.parts) == 1 and set(one.labels).isdisjoint(another.labels):
            return f"{both} have no label in common{where}."
        is_ordered = isinstance(one, Ordinal) or isinstance(another, Ordinal)
        if is_ordered and (odd := sorted(set(one.labels) ^ set(another.labels))):
            return (
                f"{both} have different scales{where}: only one of them knows "
                f"{', '.join(odd[:10])}."
            )
        if isinstance(one, Ordinal) and isinstance(another, Ordinal) and one != another:
            return f"{both} put their labels in different orders{where}."
    if first.task.text.pair != other.task.text.pair:
        return f"Only one of {both} takes pairs of texts."
    return None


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
    model: StoredModel, rows: pd.DataFrame, target: Target, progress: Progress
) -> tuple[str, np.ndarray, float]:
    """The model's form, its answers as `target` encodes them, and its texts a second."""
    gc.collect()  # Frees the last model: one is in memory at a time.
    predictor = load_predictor(model.folder, "auto", progress)
    answers, rate = timed(lambda some: Answers.of(predictor, some, progress), rows)
    named = {
        each.row_column: each.names(answers.predicted[own])
        if each.has_confidence
        else answers.predicted[own]
        for each, _, own in answers.target.parts
    }
    return predictor.form, target.encode(pd.DataFrame(named)), rate
