import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from bert_tf.data.packing import pack
from bert_tf.text.graph_engine import pad
from bert_tf.text.settings import Sequences
from tests import support

SPEC = Sequences(*[tf.TensorSpec([None], tf.int32)] * 3)
PACKERS = {
    "dynamic": tf.function(pack, input_signature=[SPEC]),
    "static": tf.function(lambda batch: pack(batch, (24, 40)), input_signature=[SPEC]),
}


@pytest.mark.parametrize("kind", PACKERS)
@settings(max_examples=100)
@given(lengths=st.lists(st.integers(0, 40), max_size=24))
def test_each_example_lies_whole_in_one_row_under_its_own_number(kind, lengths):
    sequences = support.sequences(lengths)
    packed = {name: value.numpy() for name, value in PACKERS[kind](sequences).items()}
    width = packed["input_ids"].shape[1]
    assert np.count_nonzero(packed["input_mask"]) == sum(lengths)
    for start, length, end in zip(packed["starts"], lengths, np.cumsum(lengths), strict=True):
        row, column = divmod(start, width)
        if length:
            own = packed["input_mask"][row] == packed["input_mask"][row, column]
            assert np.flatnonzero(own).tolist() == list(range(column, column + length))
            assert packed["position_ids"][row, own].tolist() == list(range(length))
            for name in ("input_ids", "segment_ids"):
                given_values = getattr(sequences, name).numpy()[end - length : end]
                assert packed[name][row, own].tolist() == given_values.tolist()


def test_packing_leaves_little_padding():
    lengths = np.random.default_rng(0).lognormal(3.2, 0.5, (50, 32)).astype(int).clip(3, 128)
    used = sum(
        PACKERS["dynamic"](support.sequences(x.tolist()))["input_ids"].numpy().size for x in lengths
    )
    assert lengths.sum() / used > 0.94


@pytest.mark.parametrize("head", ["dense", "bilstm", "bilstm_attention"])
def test_packed_and_padded_batches_give_the_same_logits_and_gradients(head):
    model, sequences = support.tiny_model(head), support.sequences([3, 12, 5, 2, 7, 4])

    def logits_and_gradients(inputs):
        with tf.GradientTape() as tape:
            logits = model(inputs)
            loss = tf.reduce_sum(tf.nn.log_softmax(logits) * tf.one_hot([0, 1, 2, 0, 1, 2], 3))
        return [logits, *map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))]

    padded = logits_and_gradients(pad(sequences, 16))
    assert pack(sequences)["input_ids"].shape[0] < 6
    for shape in (None, (6, 14)):
        for ours, theirs in zip(logits_and_gradients(pack(sequences, shape)), padded, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("head", ["dense", "bilstm", "bilstm_attention"])
def test_a_text_scores_the_same_alone_and_beside_a_long_one(head):
    model, both = support.tiny_model(head), support.sequences([4, 30, 3])
    alone = Sequences(both.input_ids[:4], both.segment_ids[:4], both.lengths[:1])
    np.testing.assert_allclose(model(pack(both))[0], model(pack(alone))[0], atol=1e-6)
