import numpy as np
import pytest

from bert_tf.artifacts.several_columns import SeveralColumns
from bert_tf.artifacts.tags import Tags
from bert_tf.artifacts.target import MISSING, SingleLabel
from bert_tf.data.examples import Examples
from bert_tf.data.packing import pack
from bert_tf.modeling.ngrams import MOST_BUCKETS, Ngrams
from bert_tf.training.ngrams import fit_ngrams, ngram_features, ngram_weight

TWO = SingleLabel(("a", "b"))


def _examples(texts, labels=None):
    ids = np.concatenate(texts)
    return Examples.from_sequences((ids, ids * 0, [len(text) for text in texts]), labels)


def _logits(examples, table):
    return ngram_features(examples, len(table)) @ table


@pytest.mark.parametrize("buckets", [7, MOST_BUCKETS])
def test_fitting_and_the_model_see_the_same_ngrams_however_texts_are_laid_out(buckets):
    rng = np.random.default_rng(buckets)
    texts = [rng.integers(249_990, 250_010, length) for length in rng.integers(2, 30, 20)]
    examples, table = _examples(texts), rng.normal(size=(buckets, 3)).astype(np.float32)

    def by_hand(ids):
        pairs = zip(ids, [*ids[1:], 0], strict=True)
        places = [*ids, *((first + 1) * 8191 + second for first, second in pairs)]
        return table[np.array(places) % buckets].sum(axis=0) / len(ids) ** 0.5

    expected, padded = [by_hand(text.tolist()) for text in texts], examples.padded(40)
    padded["input_ids"][padded["input_mask"] == 0] = 1  # XLM-R's padding.
    np.testing.assert_allclose(_logits(examples, table), expected, atol=1e-4)
    for inputs in (padded, pack(examples.sequences)):
        np.testing.assert_allclose(Ngrams(table).logits(inputs), expected, atol=1e-4)


def test_it_learns_from_the_order_of_tokens_and_nothing_from_an_empty_cell():
    target = SeveralColumns.of([SingleLabel(("a", "b"), column="x"), Tags(("c",), column="y")])
    texts = [[2, 5, 6, 3], [2, 6, 5, 3], [2, 7, 8, 3]]
    labels = [[0, MISSING], [1, 0], [MISSING, 1]]
    table = fit_ngrams(_examples(texts * 50, labels * 50), target, seed=0)
    expected = [[0.5, -0.5, 0], [-0.5, 0.5, -0.5], [0, 0, 0.5]]
    np.testing.assert_allclose(_logits(_examples(texts), table), expected, atol=0.05)


def test_what_only_one_text_holds_leaves_no_trace():
    table = fit_ngrams(_examples([[5, 6], [5, 7], [8, 9]], [0, 0, 1]), TWO, seed=0)
    assert np.flatnonzero(table.any(axis=1)).tolist() == [5]
    assert not fit_ngrams(_examples([[5, 6]], [0]), TWO, seed=0).any()


def test_many_texts_are_sampled_and_many_labels_get_fewer_buckets(monkeypatch):
    monkeypatch.setattr("bert_tf.training.ngrams._MOST_WORK", 100 * 2000)
    target, ids = SingleLabel(tuple(map(str, range(100)))), np.repeat(np.arange(1, 1001), 2)
    table = fit_ngrams(_examples([[x, 0] for x in ids], ids % 100), target, seed=0)
    assert table.shape == (40_000, 100)
    # Half of the texts are drawn, so both of a quarter of the pairs.
    assert 200 < table[1:1001].any(axis=1).sum() < 330


def test_ngrams_get_weight_only_where_they_know_what_the_exits_do_not():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 2000)
    own, other, noise = rng.normal(size=(3, 2000, 2))
    by_exit, right = (np.eye(2)[labels] + own)[None], np.eye(2)[labels]
    assert ngram_weight(by_exit, noise, labels, TWO) == 0
    assert ngram_weight(by_exit, (right + other) / 4, labels, TWO) == 4
