"""Logistic regression, and the character n-gram TF-IDF that it reads."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from bert_tf.data.examples import chunks_by_size
from bert_tf.data.texts import segments
from bert_tf.metrics.scores import macro_f1

_MOST_CHARACTERS = 2000  # Of a text: more than BERT reads of it.
_VOCABULARY_CHARACTERS = 3_000_000  # N-grams are chosen from a sample of this size.
_MOST_FEATURES = 300_000
_MOST_WEIGHTS = 4_000_000  # Features times classes, which the solver's time follows.


def documents(rows: pd.DataFrame) -> pd.Series:
    """One string a row, never empty. The texts of a pair are joined."""
    parts = [texts.str[:_MOST_CHARACTERS] + " " for texts in segments(rows)]
    return sum(parts[1:], start=parts[0])


def sample_within(texts: pd.Series, characters: int, seed: int) -> np.ndarray:
    """The places of texts drawn at random until they have this many characters, or of all."""
    order = np.random.default_rng(seed).permutation(len(texts))
    return np.sort(order[next(chunks_by_size(texts.str.len().to_numpy()[order], characters))])


def fit_ngrams(texts: pd.Series, longest: int, classes: int, seed: int) -> TfidfVectorizer:
    vectorizer = TfidfVectorizer(
        analyzer="char",
        ngram_range=(1, longest),
        sublinear_tf=True,
        max_features=min(_MOST_FEATURES, _MOST_WEIGHTS // classes),
        dtype=np.float32,
    )
    return vectorizer.fit(texts.iloc[sample_within(texts, _VOCABULARY_CHARACTERS, seed)])


@dataclasses.dataclass(frozen=True)
class Linear:
    regression: LogisticRegression
    classes: int

    @classmethod
    def fit(cls, features: Any, label_ids: np.ndarray, classes: int, **settings: Any) -> Self:
        # Newton-CG takes a quarter of L-BFGS's time here. BLAS threads only wait for each other.
        regression = LogisticRegression(solver="newton-cg", **settings)
        with threadpool_limits(1 if sparse.issparse(features) else None):
            return cls(regression.fit(features, label_ids), classes)

    def probabilities(self, features: Any) -> np.ndarray:
        """[rows, classes]. A class that training lacked gets 0."""
        result = np.zeros((features.shape[0], self.classes), np.float32)
        result[:, self.regression.classes_] = self.regression.predict_proba(features)
        return result


def best_on_dev(
    train: tuple[Any, np.ndarray],
    dev: tuple[Any, np.ndarray],
    classes: int,
    strengths: Iterable[float],
) -> tuple[float, Linear]:
    """The best dev macro-F1 and its model, over values of C, with and without class weights."""
    models = (
        Linear.fit(*train, classes, C=strength, class_weight=weights)
        for strength in strengths
        for weights in (None, "balanced")
    )
    scored = ((macro_f1(dev[1], m.probabilities(dev[0]).argmax(axis=1)), m) for m in models)
    return max(scored, key=lambda pair: pair[0])
