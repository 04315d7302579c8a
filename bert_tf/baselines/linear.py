"""Linear models for each kind of target, and the character n-gram TF-IDF that they read."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from bert_tf.artifacts.target import Target
from bert_tf.data.examples import chunks_by_size
from bert_tf.data.texts import segments

Outputs = Callable[[Any], np.ndarray]  # Features -> what a backend would give for the target.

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


def fit_classes(
    features: Any, label_ids: np.ndarray, classes: int, strength: float, weights: str | None
) -> Outputs:
    """Gives probabilities, [rows, classes]. A class that training lacked gets 0."""
    # Newton-CG takes a quarter of L-BFGS's time here. BLAS threads only wait for each other.
    model = LogisticRegression(alpha=1 / strength, class_weight=weights, solver="newton-cg")
    with threadpool_limits(1 if sparse.issparse(features) else None):
        model = (model if np.ptp(label_ids) else DummyClassifier()).fit(features, label_ids)

    def probabilities(given: Any) -> np.ndarray:
        result = np.zeros((given.shape[0], classes), np.float32)
        result[:, model.classes_] = model.predict_proba(given)
        return result

    return probabilities


def best_on_dev(
    target: Target,
    train: tuple[Any, np.ndarray],
    dev: tuple[Any, np.ndarray],
    strengths: Sequence[float],
) -> tuple[float, Outputs]:
    """A model for each label column, with the C and class weights that score best on dev."""
    scores, chosen = [], []
    for each, _, own in target.parts:
        fitted, judged = (_labelled(each, features, y[own]) for features, y in (train, dev))
        judged = judged if len(judged[1]) else fitted
        weightings = (None, "balanced") if each.has_confidence else (None,)
        models = (_fit(each, *fitted, c, weights) for c in strengths for weights in weightings)
        scored = ((_score(each, model(judged[0]), judged[1]), model) for model in models)
        score, model = max(scored, key=lambda pair: pair[0])
        scores.append(score)
        chosen.append(model)
    return float(np.mean(scores)), lambda features: np.hstack([m(features) for m in chosen])


def _labelled(target: Target, features: Any, labels: np.ndarray) -> tuple[Any, np.ndarray]:
    rows = target.is_labelled(labels)
    return (features, labels) if rows.all() else (features[rows], labels[rows])


def _score(target: Target, outputs: np.ndarray, labels: np.ndarray) -> float:
    return target.answer_scores(target.decode(outputs)[0], labels)[target.selection_score]


def _fit(
    target: Target, features: Any, labels: np.ndarray, strength: float, weights: str | None
) -> Outputs:
    if not target.has_confidence:
        ridge = Ridge(1 / strength).fit(features, labels)
        return lambda given: ridge.predict(given)[:, None]
    if not target.label_shape:
        return fit_classes(features, labels, target.width, strength, weights)
    tags = [fit_classes(features, has, 2, strength, weights) for has in labels.T]
    return lambda given: np.column_stack([tag(given)[:, 1] for tag in tags])
