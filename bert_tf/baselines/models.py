"""Each model that `baseline` compares, as a function from raw rows to probabilities."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from bert_tf.analysis.embedding import Embedder
from bert_tf.artifacts.task import Task
from bert_tf.baselines.linear import best_on_dev, documents, fit_ngrams
from bert_tf.baselines.lstm import WordLstm
from bert_tf.data.texts import segments
from bert_tf.errors import UsageError
from bert_tf.inference.predictor import Predictor
from bert_tf.pretrained.sources import Pretrained
from bert_tf.progress import Progress
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.training.devices import fast_precisions

Model = Callable[[pd.DataFrame], np.ndarray]  # -> [rows, outputs], in the records' label order

_LONGEST_NGRAMS = (2, 3)
_TFIDF_STRENGTHS, _VECTOR_STRENGTHS = (1.0, 3.0, 10.0, 30.0), (0.001, 0.01, 0.1)


@dataclasses.dataclass(frozen=True)
class TrainingRows:
    """All that a baseline may learn from. The test split is not among it."""

    task: Task
    train: pd.DataFrame
    dev: pd.DataFrame
    seed: int

    @property
    def classes(self) -> int:
        return len(self.task.labels)

    def label_ids(self, rows: pd.DataFrame) -> np.ndarray:
        return self.task.target.encode(rows)

    def encoded(self, encode: Callable[[pd.DataFrame], object]) -> list[tuple]:
        """Inputs and label ids, for train and for dev."""
        return [(encode(rows), self.label_ids(rows)) for rows in (self.train, self.dev)]


def majority(data: TrainingRows) -> Model:
    """Each class's or tag's share of the training rows, or the mean of a number."""
    labels, means = data.label_ids(data.train), []
    for each, _, own in data.task.target.parts:
        known = labels[own][each.is_labelled(labels[own])]
        is_class = each.has_confidence and not each.label_shape
        means.append(
            np.bincount(known, None, each.width) / len(known) if is_class else known.mean(axis=0)
        )
    return lambda rows: np.tile(np.hstack(means), (len(rows), 1))


def tfidf(data: TrainingRows, progress: Progress) -> Model:
    clean = _cleaning(data.task)
    train, dev = data.encoded(lambda rows: documents(clean(rows)))
    tried = []
    with progress.bar("Fitting TF-IDF", len(_LONGEST_NGRAMS), "n-gram ranges") as advance:
        for longest in _LONGEST_NGRAMS:
            ngrams = fit_ngrams(train[0], longest, data.classes, data.seed)
            fitted, judged = ((ngrams.transform(texts), ids) for texts, ids in (train, dev))
            tried.append((*best_on_dev(data.task.target, fitted, judged, _TFIDF_STRENGTHS), ngrams))
            advance(1, "")
    _, linear, ngrams = max(tried, key=lambda found: found[0])
    return lambda rows: linear(ngrams.transform(documents(clean(rows))))


def lstm(data: TrainingRows, cut: Callable[[str], list[str]], progress: Progress) -> Model:
    clean, most = _cleaning(data.task), data.task.text.max_seq_length

    def sentences(rows: pd.DataFrame) -> list[list[str]]:
        return [cut(text)[:most] for text in documents(clean(rows))]

    train, dev = data.encoded(sentences)
    model = WordLstm(train[0], data.classes, data.seed)
    model.fit(train, dev, progress)
    return lambda rows: model.probabilities(sentences(rows))


def frozen_bert(data: TrainingRows, pretrained: Pretrained, progress: Progress) -> Model:
    embed = Embedder(pretrained, data.task.text, "mean", fast_precisions()[0])

    def vectors(rows: pd.DataFrame, **reporting: Callable) -> np.ndarray:
        return np.nan_to_num(embed(*segments(rows), **reporting), copy=False)  # type: ignore[arg-type]

    with progress.bar("Embedding", len(data.train) + len(data.dev), "rows") as advance:
        train, dev = data.encoded(lambda rows: vectors(rows, advance=advance))
    scaler = StandardScaler(copy=False).fit(train[0])
    train, dev = ((scaler.transform(features), ids) for features, ids in (train, dev))
    _, linear = best_on_dev(data.task.target, train, dev, _VECTOR_STRENGTHS)
    return lambda rows: linear(scaler.transform(vectors(rows)))


def trained(predictor: Predictor, name: str, task: Task) -> Model:
    ours, theirs = task.target, predictor.task.target
    arranged = sorted if ours.problem_type == "single_label" else list  # Only there is order free.
    if ours.activation != theirs.activation or arranged(ours.labels) != arranged(theirs.labels):
        raise UsageError(
            f"{name} has the labels {','.join(predictor.labels[:10])}, and the records have "
            f"{','.join(task.labels[:10])}. Give --runs models that were trained on these records."
        )
    if predictor.task.text.pair != task.text.pair:
        raise UsageError(f"Only one of {name} and the records is for pairs of texts.")
    order = pd.Index(predictor.labels).get_indexer(task.labels)
    return lambda rows: np.nan_to_num(predictor.probabilities(*segments(rows)))[:, order]


def _cleaning(task: Task) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """Baselines read what BERT reads."""
    clean = LibraryEncoder(task.text).clean
    return lambda rows: pd.DataFrame({name: clean(rows[name].tolist()) for name in task.text_names})
