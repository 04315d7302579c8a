"""Fits the n-gram model that a student adds to each exit's logits, and finds what it is worth."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from bert_tf.artifacts.target import Target
from bert_tf.data.examples import Examples
from bert_tf.modeling.ngrams import MOST_BUCKETS, buckets_of

_PENALTY = 2.0
_MOST_WEIGHTS = 4_000_000  # 16 MB.
_MOST_TOKENS = 5_000_000  # More are sampled.
_MOST_WORK = 100_000_000  # Tokens times outputs, which the solver's time follows.
_NGRAM_WEIGHTS = (0.0, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)


def fit_ngrams(train: Examples, target: Target, seed: int) -> np.ndarray:
    """[buckets, outputs], by ridge regression on TF-IDF. The IDF is folded into the table."""
    share = min(_MOST_TOKENS, _MOST_WORK // target.width) / len(train.input_ids)
    train = train.where(np.random.default_rng(seed).random(len(train)) < share)
    table = np.zeros((min(MOST_BUCKETS, _MOST_WEIGHTS // target.width), target.width), np.float32)
    features = ngram_features(train, len(table))
    seen, texts = np.unique(features.indices, return_counts=True)
    # An export is handed to others, and n-grams of one text alone would hint at that text.
    seen, texts = seen[texts > 1], texts[texts > 1]
    if not len(seen):
        return table
    idf = np.log((1 + len(train)) / (1 + texts)) + 1
    idf /= np.average(idf, weights=texts)
    ridge = Ridge(_PENALTY, fit_intercept=False)
    ridge.fit(features[:, seen].multiply(idf).tocsr(), _centred_labels(train.labels, target))
    table[seen] = (ridge.coef_ * idf).reshape(target.width, -1).T
    return table


def ngram_features(examples: Examples, buckets: int) -> sparse.csr_matrix:
    """[examples, buckets]. Times the table, they give what `modeling.ngrams` does."""
    ids, lengths = examples.input_ids.astype(np.int32), examples.lengths
    next_ids = np.roll(ids, -1)
    next_ids[examples.starts + lengths - 1] = 0
    rows = np.tile(np.repeat(np.arange(len(examples), dtype=np.int32), lengths), 2)
    places = rows, np.concatenate(buckets_of(ids, next_ids, buckets))
    scales = lengths.astype(np.float32) ** -0.5
    return sparse.csr_matrix((scales[rows], places), (len(examples), buckets))


def _centred_labels(encoded: np.ndarray, target: Target) -> np.ndarray:
    """The exits know how common each label is. An empty cell is evidence for none."""
    centred = np.zeros((len(encoded), target.width), np.float32)
    for each, outputs, own in target.parts:
        if (known := each.is_labelled(encoded[own])).any():
            labels = encoded[own][known]
            has = labels if each.label_shape else labels[:, None] == np.arange(each.width)
            centred[known, outputs] = has - has.mean(axis=0)
    return centred


def ngram_weight(
    by_exit: np.ndarray, ngram_logits: np.ndarray, labels: np.ndarray, target: Target
) -> float:
    """By the calibrated loss over all the exits, in which luck has less part than in a score."""
    labels = np.concatenate([labels] * len(by_exit))

    def loss(weight: float) -> float:
        logits = np.concatenate(by_exit + weight * ngram_logits)
        return target.scores(logits * target.calibrated(logits, labels).units, labels)["loss"]

    return min(_NGRAM_WEIGHTS, key=loss)
