import collections

import numpy as np
import pytest
import tensorflow as tf

from bert_tf.artifacts.target import SingleLabel
from bert_tf.artifacts.task import Task
from bert_tf.data.batches import BatchPlan, replica_batches
from bert_tf.data.examples import Examples
from bert_tf.data.sampler import training_sampler
from bert_tf.options.train import TrainOptions
from bert_tf.text.graph_engine import GraphEncoder
from bert_tf.text.settings import TextSettings
from bert_tf.text.vocabulary import WordPieceVocabulary
from tests import support

SETTINGS = TextSettings(WordPieceVocabulary(tuple(support.TOKENS)), True)


def numbered(labels):
    """Examples of one token, which is their number."""
    count = len(labels)
    ones = np.ones(count, np.int32)
    return Examples(np.arange(count, dtype=np.int32), 0 * ones, ones, np.array(labels, np.int32))


def batches(examples, steps, size=32, first_step=0, worker=0, workers=1, **flags):
    feed = training_sampler(
        examples, Task(SingleLabel(("a", "b")), SETTINGS), TrainOptions(output_dir="x", **flags)
    )
    layout = BatchPlan.fitting(examples.lengths, size, workers, 1, False)
    context = tf.distribute.InputContext(workers, worker, workers)
    return list(replica_batches(feed, layout, first_step, context).take(steps).as_numpy_iterator())


def numbers(batch):
    return batch["input_ids"].ravel()[batch["starts"]][batch["weights"] > 0].tolist()


def test_a_file_sorted_by_label_gives_mixed_batches_from_the_first_step():
    for batch in batches(numbered([0] * 5000 + [1] * 5000), 10):
        assert 6 <= batch["label_ids"].sum() <= 26


def test_each_epoch_has_every_example_once_in_a_new_order_and_fillers_have_no_weight():
    found = batches(numbered([0, 1] * 35), 6)
    first, second = (
        [n for batch in part for n in numbers(batch)] for part in (found[:3], found[3:])
    )
    assert sorted(first) == sorted(second) == list(range(70))
    assert first != second
    np.testing.assert_allclose([batch["weights"].sum() for batch in found], 1, rtol=1e-6)


def test_workers_take_separate_shares_of_the_same_global_batches_from_any_step():
    examples = numbered([0, 1] * 10)
    whole = batches(examples, 8, size=7)[4:]
    shares = [batches(examples, 4, 7, first_step=4, worker=w, workers=2) for w in range(2)]
    for batch, left, right in zip(whole, *shares, strict=True):
        assert numbers(left) + numbers(right) == numbers(batch)
        assert left["weights"].sum() + right["weights"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("balance", "steps", "minority_repeats"), [("sampling", 10, 5), ("undersampling", 2, 1)]
)
def test_balanced_batches_are_balanced_and_draw_afresh_each_epoch(balance, steps, minority_repeats):
    found = batches(numbered([0] * 90 + [1] * 10), 2 * steps, size=10, balance=balance)
    assert {int(batch["label_ids"].sum()) for batch in found} == {5}
    first, second = (
        collections.Counter(n for b in part for n in numbers(b))
        for part in (found[:steps], found[steps:])
    )
    assert {count for n, count in first.items() if n >= 90} == {minority_repeats}
    assert {count for n, count in first.items() if n < 90} == {1}
    assert set(first) != set(second)


def test_class_weights_give_each_class_an_equal_part_of_the_loss():
    (batch,) = batches(numbered([0] * 90 + [1] * 10), 1, size=100, balance="weights")
    np.testing.assert_allclose(np.bincount(batch["label_ids"], batch["weights"]), 0.5, rtol=1e-5)


def test_augmentation_edits_whole_words_afresh_each_epoch_and_spares_negations():
    words = ["今天", "朋友", "不", "棒", "房间", "价格", "goodness", "味道"]
    texts = ["今天朋友不棒，房间价格goodness味道", "好棒"]
    examples = Examples.from_sequences(GraphEncoder(SETTINGS)(tf.constant(texts)), [0, 1])
    seen = collections.defaultdict(set)
    for batch in batches(examples, 40, size=2, augment=0.5):
        for start, length, label in zip(
            batch["starts"], batch["lengths"], batch["label_ids"], strict=True
        ):
            tokens = [support.TOKENS[i] for i in batch["input_ids"].ravel()[start : start + length]]
            assert (tokens[0], tokens[-1]) == ("[CLS]", "[SEP]")
            seen[label].add("".join(tokens[1:-1]).replace("##", ""))
    assert seen[1] == {"好棒"}
    assert len(seen[0]) > 20
    assert any("味道" not in text for text in seen[0])
    assert any("朋友今天" in text for text in seen[0])
    for text in seen[0]:
        assert "不棒" in text
        assert len(text.replace("，", "")) == sum(len(word) for word in words if word in text)
