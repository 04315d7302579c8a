"""Packs examples side by side into rows, so that padding costs next to nothing.

Written in core TensorFlow ops: the input pipeline and the exported model run the same code.
"""

import tensorflow as tf

from bert_tf.text.graph_engine import CPU, positions
from bert_tf.text.settings import Sequences

SEQUENCES = Sequences(*[tf.TensorSpec([None], tf.int32)] * 3)  # As a signature.

_WIDTHS_TRIED = 16
# Only attention sees the padding. At this width, its products cost as much as its copies.
_BREAK_EVEN_WIDTH = 32


def pack_on_cpu(sequences: Sequences) -> dict[str, tf.Tensor]:
    """For inference. On a GPU, the packer's loop would wait for a copy at each text."""
    with tf.device(CPU):
        return pack(sequences)


def pack(
    sequences: Sequences, shape: tuple[int, int] | None = None, **by_token: tf.Tensor
) -> dict[str, tf.Tensor]:
    """A packed batch as `BertEncoder` takes it, with any further features laid out as the ids are.

    With a `shape`, [rows, width] is static, and examples fill the rows from the top: there must be
    a row for each. Without one, the cheapest of several widths is chosen, with no spare row.
    """
    lengths = sequences.lengths
    if shape is None:
        longest = tf.maximum(tf.reduce_max(lengths), 1)
        widths = longest + tf.range(_WIDTHS_TRIED)
    else:
        widths = tf.constant([shape[1]])
    loads, row_options, column_options, number_options = _first_fit(lengths, widths)
    row_counts = tf.maximum(tf.reduce_sum(tf.sign(loads), axis=1), 1)
    widths = tf.maximum(tf.reduce_max(loads, axis=1), 1)
    costs = tf.cast(row_counts * widths, tf.float32) * tf.cast(
        widths + _BREAK_EVEN_WIDTH, tf.float32
    )
    best = tf.argmin(costs, output_type=tf.int32)
    rows, width = shape or (row_counts[best], widths[best])

    starts = row_options[:, best] * width + column_options[:, best]
    position_ids = positions(lengths)
    places = (tf.repeat(starts, lengths) + position_ids)[:, None]

    def lay_out(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.scatter_nd(places, values, [rows * width]), [rows, width])

    return {
        "input_ids": lay_out(sequences.input_ids),
        "input_mask": lay_out(tf.repeat(number_options[:, best], lengths)),
        "segment_ids": lay_out(sequences.segment_ids),
        "position_ids": lay_out(position_ids),
        "starts": starts,
        "lengths": lengths,
        **{name: lay_out(values) for name, values in by_token.items()},
    }


def _first_fit(lengths: tf.Tensor, widths: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Put each example, longest first, in the first row with room, for all widths at once.

    Returns the rows' loads, [widths, rows], and each example's row, column and number in its row,
    each [examples, widths].
    """
    count = tf.size(lengths)
    order = tf.argsort(lengths, direction="DESCENDING", stable=True)
    # First fit leaves at most one row half empty, which bounds the rows.
    most_rows = tf.minimum(count, 2 * tf.reduce_sum(lengths) // widths[0]) + 1
    empty = tf.zeros([tf.size(widths), most_rows], tf.int32)

    def place(
        index: tf.Tensor, loads: tf.Tensor, members: tf.Tensor, placed: tf.TensorArray
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.TensorArray]:
        example = order[index]
        length = lengths[example]
        fits = loads + length <= widths[:, None]
        row = tf.reduce_min(tf.where(fits, tf.range(most_rows), most_rows), axis=1)
        chosen = tf.one_hot(row, most_rows, dtype=tf.int32)
        members += chosen
        column = tf.reduce_sum(loads * chosen, axis=1) * tf.sign(length)
        number = tf.reduce_sum(members * chosen, axis=1)
        placed = placed.write(example, tf.stack([row, column, number]))
        return index + 1, loads + chosen * length, members, placed

    placed = tf.TensorArray(tf.int32, size=count, element_shape=(3, *widths.shape))
    _, loads, _, placed = tf.while_loop(
        lambda index, *_: index < count, place, (0, empty, empty, placed)
    )
    return loads, *tf.unstack(placed.stack(), num=3, axis=1)
