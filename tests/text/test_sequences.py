import pytest
import tensorflow as tf
from bert_tf.text.sequences import frame, pad, unpad
from hypothesis import given, settings
from hypothesis import strategies as st

CLS, SEP = 1, 2
SIDE = st.lists(st.integers(3, 99), max_size=20)


def framed(pairs, length, truncation="head", **more):
    first, second = (tf.ragged.constant(side, tf.int32, 1) for side in zip(*pairs, strict=True))
    return frame(
        first,
        second,
        start_id=CLS,
        separator_id=SEP,
        max_length=length,
        truncation=truncation,
        **more,
    )


def one_token_at_a_time(first, second, length):
    first, second = list(first), list(second)
    while len(first) + len(second) > length - (3 if second else 2):
        (first if len(first) > len(second) else second).pop()
    ids = [CLS, *first, SEP, *([*second, SEP] if second else [])]
    segments = [0] * (len(first) + 2) + [1] * (len(ids) - len(first) - 2)
    return [row + [0] * (length - len(ids)) for row in (ids, [1] * len(ids), segments)]


@settings(max_examples=60)
@given(st.lists(st.tuples(SIDE, SIDE), min_size=1, max_size=12), st.integers(5, 24))
def test_framing_equals_trimming_the_longer_side_token_by_token(pairs, length):
    sequences = framed(pairs, length)
    padded = pad(sequences, length)
    rows = zip(*(feature.numpy().tolist() for feature in padded.values()), strict=True)
    assert list(map(list, rows)) == [one_token_at_a_time(*pair, length) for pair in pairs]
    assert [x.numpy().tolist() for x in unpad(**padded)] == [x.numpy().tolist() for x in sequences]


@pytest.mark.parametrize(
    ("truncation", "kept"),
    [
        ("head", [10, 11, 12, 13, 14, 15, 16, 17]),
        ("tail", [22, 23, 24, 25, 26, 27, 28, 29]),
        ("head_tail", [10, 11, 24, 25, 26, 27, 28, 29]),
    ],
)
def test_truncation_keeps_the_chosen_part_and_leaves_short_texts_whole(truncation, kept):
    sequences = framed([(list(range(10, 30)), []), ([7, 8, 9, 6, 5], [])], 10, truncation)
    assert sequences.input_ids.numpy().tolist() == [CLS, *kept, SEP, CLS, 7, 8, 9, 6, 5, SEP]


def test_roberta_doubles_the_middle_separator_and_has_one_segment():
    sequences = framed([([5, 6, 7], [8, 9])], 8, like_roberta=True)
    assert sequences.input_ids.numpy().tolist() == [CLS, 5, 6, SEP, SEP, 8, 9, SEP]
    assert not sequences.segment_ids.numpy().any()
