"""Runs a function over a replica's packed rows in parts, and sums what it returns."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from bert_tf.data.batches import CPU_MICRO_BATCH_TOKENS, Batch, Layout

_ROW_FEATURES = ("input_ids", "input_mask", "segment_ids", "position_ids")

# (model inputs, 1.0 for each example inside them, the part's number) -> float32 tensors
Compute = Callable[[Batch, tf.Tensor, tf.Tensor], list[tf.Tensor]]


def sum_over_micro_batches(
    compute: Compute, batch: Batch, layout: Layout, shapes: Sequence[Sequence[int]]
) -> list[tf.Tensor]:
    """Every part sees all of the share's examples, and gives those of other parts no weight."""
    if layout.is_one_micro_batch:
        inputs = {name: batch[name] for name in (*_ROW_FEATURES, "starts", "lengths")}
        return compute(inputs, tf.ones([layout.share]), tf.constant(0))

    width = layout.longest if layout.static_rows else tf.shape(batch["input_ids"])[1]
    used_rows = tf.reduce_max(batch["starts"]) // width + 1
    rows = layout.static_rows
    if rows is None:
        needed = _ceil_div(used_rows * width, CPU_MICRO_BATCH_TOKENS)
        rows = _ceil_div(used_rows, tf.maximum(layout.parts, needed))

    def add_part(part: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        first = part * rows
        size = layout.static_rows or tf.minimum(rows, used_rows - first)
        # Not a slice, whose start XLA would want as a constant.
        inputs = {name: tf.gather(batch[name], first + tf.range(size)) for name in _ROW_FEATURES}
        starts = batch["starts"] - first * width
        inside = (starts >= 0) & (starts < size * width)
        inputs["starts"] = tf.where(inside, starts, 0)
        inputs["lengths"] = tf.where(inside, batch["lengths"], 0)
        results = compute(inputs, tf.cast(inside, tf.float32), part)
        sums = [total + result for total, result in zip(totals, results, strict=True)]
        return part + 1, list(map(tf.ensure_shape, sums, shapes))

    start = (tf.constant(0), [tf.zeros(shape) for shape in shapes])
    # One part at a time: overlapping them would use the memory that they are meant to save.
    return tf.while_loop(
        lambda part, _: part * rows < used_rows, add_part, start, parallel_iterations=1
    )[1]


def _ceil_div(numerator: tf.Tensor, denominator: tf.Tensor) -> tf.Tensor:
    return (numerator + denominator - 1) // denominator
