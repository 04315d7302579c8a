"""Token ids framed by [CLS] and [SEP] and cut to length, with or without padding."""

from typing import NamedTuple

import tensorflow as tf


class Sequences(NamedTuple):
    """Examples laid end to end, without padding. All int32."""

    input_ids: tf.Tensor  # [tokens]
    segment_ids: tf.Tensor  # [tokens]
    lengths: tf.Tensor  # [examples]; 0 marks a filler, which takes no room


def frame(
    first: tf.RaggedTensor,
    second: tf.RaggedTensor,
    *,
    start_id: int,
    separator_id: int,
    max_length: int,
    truncation: str,
    like_roberta: bool = False,
) -> Sequences:
    """[CLS] first [SEP] second [SEP]. As in Google's code, an empty second text makes no pair.

    RoBERTa doubles the middle separator, and has one segment.
    """
    first_lengths = tf.cast(first.row_lengths(), tf.int32)
    second_lengths = tf.cast(second.row_lengths(), tf.int32)
    between = 2 if like_roberta else 1
    marks = 2 + between * tf.sign(second_lengths)
    room = max_length - marks
    # Where Google's loop ends: it trims the longer side a token at a time, the second on a tie.
    first_kept = tf.minimum(first_lengths, tf.maximum((room + 1) // 2, room - second_lengths))
    second_kept = tf.minimum(second_lengths, room - first_kept)
    lengths = first_kept + second_kept + marks
    starts = tf.cumsum(lengths, exclusive=True)

    def put(values: tf.Tensor, places: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        return tf.tensor_scatter_nd_update(values, places[:, None], new)

    input_ids = tf.fill([tf.reduce_sum(lengths)], separator_id)
    input_ids = put(input_ids, starts, tf.fill(tf.shape(starts), start_id))
    second_starts = starts + first_kept + 1 + between
    for ids, kept, at in ((first, first_kept, starts + 1), (second, second_kept, second_starts)):
        head = {"head": kept, "tail": 0 * kept, "head_tail": kept // 4}[truncation]
        splits = tf.cast(ids.row_splits, tf.int32)
        # The head and the tail of each text in turn.
        origins = tf.reshape(tf.stack([splits[:-1], splits[1:] - (kept - head)], axis=1), [-1])
        sizes = tf.reshape(tf.stack([head, kept - head], axis=1), [-1])
        tokens = tf.gather(ids.flat_values, _runs(origins, sizes))
        input_ids = put(input_ids, _runs(at, kept), tokens)
    segment_ids = tf.zeros_like(input_ids)
    if not like_roberta:
        places = _runs(second_starts, second_kept + tf.sign(second_kept))
        segment_ids = put(segment_ids, places, tf.ones_like(places))
    return Sequences(input_ids, segment_ids, lengths)


def _runs(starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return tf.ragged.range(starts, starts + sizes).flat_values


def positions(lengths: tf.Tensor) -> tf.Tensor:
    """[2, 3] -> [0, 1, 0, 1, 2]."""
    return tf.ragged.range(lengths).flat_values


def unpad(input_ids: tf.Tensor, input_mask: tf.Tensor, segment_ids: tf.Tensor) -> Sequences:
    real = input_mask > 0
    return Sequences(
        tf.cast(tf.boolean_mask(input_ids, real), tf.int32),
        tf.cast(tf.boolean_mask(segment_ids, real), tf.int32),
        tf.reduce_sum(tf.cast(real, tf.int32), axis=1),
    )


def pad(sequences: Sequences, width: int | None = None) -> dict[str, tf.Tensor]:
    """Google's three features, each [examples, width]. The default width is the longest's."""

    def padded(values: tf.Tensor) -> tf.Tensor:
        ragged = tf.RaggedTensor.from_row_lengths(values, sequences.lengths, validate=False)
        return ragged.to_tensor(shape=(None, width))

    return {
        "input_ids": padded(sequences.input_ids),
        "input_mask": tf.sequence_mask(sequences.lengths, width, tf.int32),
        "segment_ids": padded(sequences.segment_ids),
    }
