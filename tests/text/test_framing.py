import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from bert_tf.text.graph_engine import pad, unpad
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.settings import Sequences
from tests.text.engines import ENGINES, text_settings

CLS, SEP = 2, 3
SIDE = st.lists(st.integers(-99, 99), max_size=20)  # The explainer frames negative numbers.


def tokens(side):
    return np.array([x for row in side for x in row], np.int32), np.array(list(map(len, side)))


@pytest.fixture(scope="module", params=ENGINES)
def framed(request):
    def frame(pairs, length, truncation="head", vocabulary="uncased"):
        chosen = text_settings(vocabulary, max_seq_length=length, truncation=truncation)
        return ENGINES[request.param](chosen).frame(*map(tokens, zip(*pairs, strict=True)))

    return frame


def one_token_at_a_time(first, second, length):
    first, second = list(first), list(second)
    while len(first) + len(second) > length - (3 if second else 2):
        (first if len(first) > len(second) else second).pop()
    ids = [CLS, *first, SEP, *([*second, SEP] if second else [])]
    segments = [0] * (len(first) + 2) + [1] * (len(ids) - len(first) - 2)
    return [row + [0] * (length - len(ids)) for row in (ids, [1] * len(ids), segments)]


@settings(max_examples=40)
@given(st.lists(st.tuples(SIDE, SIDE), min_size=1, max_size=12), st.integers(5, 24))
def test_framing_equals_trimming_the_longer_side_token_by_token(framed, pairs, length):
    sequences = Sequences(*map(tf.constant, framed(pairs, length)))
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
def test_truncation_keeps_the_chosen_part_and_leaves_short_texts_whole(framed, truncation, kept):
    sequences = framed([(list(range(10, 30)), []), ([7, 8, 9, 6, 5], [])], 10, truncation)
    assert sequences.input_ids.tolist() == [CLS, *kept, SEP, CLS, 7, 8, 9, 6, 5, SEP]


def test_roberta_doubles_the_middle_separator_and_has_one_segment(framed):
    sequences = framed([([5, 6, 7], [8, 9])], 8, vocabulary="byte_pairs")
    assert sequences.input_ids.tolist() == [0, 5, 6, 2, 2, 8, 9, 2]
    assert not sequences.segment_ids.any()


def test_one_second_text_is_not_spread_over_several_first_ones():
    with pytest.raises(ValueError, match="2 texts have 1 second"):
        LibraryEncoder(text_settings("uncased"))(["好", "差"], ["好"])
