"""The input pipeline: which examples make a step, each replica's share, and its packed form."""

import dataclasses
import math
from typing import Self

import numpy as np
import tensorflow as tf

from bert_tf.data.packing import pack
from bert_tf.data.sampler import Sampler
from bert_tf.text.settings import Sequences

FILLER = -1  # In place of an example's number, where a batch is short.
CPU_MICRO_BATCH_TOKENS = 4096  # About 2 GB of activations for BERT-base.

Batch = dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class BatchPlan:
    """How a global batch is cut: a share for each replica, then micro-batches of packed rows."""

    batch_size: int
    replicas: int
    parts: int  # Micro-batches in a typical share.
    longest: int
    static_rows: int | None  # Rows in every micro-batch, where shapes must not change.

    @classmethod
    def fitting(
        cls, lengths: np.ndarray, batch_size: int, replicas: int, parts: int, static: bool
    ) -> Self:
        plan = cls(batch_size, replicas, parts, int(lengths.max()), None)
        if not static:
            return plan
        # Room for two deviations above the mean, so that few shares need a further micro-batch.
        tokens = plan.share * lengths.mean() + 2 * math.sqrt(plan.share) * lengths.std()
        rows = min(math.ceil(1.05 * tokens / plan.longest), plan.share)
        return dataclasses.replace(plan, static_rows=math.ceil(rows / parts))

    @property
    def share(self) -> int:
        return math.ceil(self.batch_size / self.replicas)

    @property
    def static_shape(self) -> tuple[int, int] | None:
        """Of a share: enough whole micro-batches for one example a row."""
        if self.static_rows is None:
            return None
        return math.ceil(self.share / self.static_rows) * self.static_rows, self.longest

    @property
    def is_one_micro_batch(self) -> bool:
        if self.static_rows is not None:
            return self.static_rows >= self.share
        return self.parts == 1 and self.share * self.longest <= CPU_MICRO_BATCH_TOKENS


def replica_batches(
    sampler: Sampler,
    plan: BatchPlan,
    first_step: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """This worker's replicas' shares, in turn, without end.

    A step's examples depend only on the sampler and the step's number, so resuming needs no saved
    iterator, and any number of devices sees the same global batches.
    """
    input_ids, segment_ids, lengths, *label_ids = map(tf.constant, sampler.examples.arrays)
    starts = tf.constant(sampler.examples.starts)
    steps = math.ceil(sampler.epoch_size / plan.batch_size)
    local = plan.replicas // context.num_input_pipelines
    first_replica = context.input_pipeline_id * local

    def shares(epoch: tf.Tensor) -> tf.data.Dataset:
        short = steps * plan.batch_size - sampler.epoch_size
        numbers = tf.pad(sampler.order(epoch), [[0, short]], constant_values=FILLER)
        numbers = tf.reshape(numbers, [steps, plan.batch_size])
        totals = tf.reduce_sum(tf.cast(numbers != FILLER, tf.float32), axis=1)
        uneven = plan.share * plan.replicas - plan.batch_size
        numbers = tf.pad(numbers, [[0, 0], [0, uneven]], constant_values=FILLER)
        numbers = tf.reshape(numbers, [steps, plan.replicas, plan.share])
        ours = tf.reshape(numbers[:, first_replica : first_replica + local], [-1, plan.share])
        epochs = tf.fill([steps * local], epoch)
        return tf.data.Dataset.from_tensor_slices((ours, tf.repeat(totals, local), epochs))

    def load(numbers: tf.Tensor, total: tf.Tensor, epoch: tf.Tensor) -> Batch:
        real = tf.cast(numbers != FILLER, tf.int32)
        rows = numbers * real
        sizes, firsts = tf.gather(lengths, rows) * real, tf.gather(starts, rows)
        tokens = tf.ragged.range(firsts, firsts + tf.cast(sizes, tf.int64)).flat_values
        if sampler.augment:
            tokens, sizes = sampler.augment(tokens, sizes, epoch)
        ids, segments = (tf.cast(tf.gather(x, tokens), tf.int32) for x in (input_ids, segment_ids))
        # Summed over all replicas and micro-batches, the loss is a mean over real examples.
        weights = tf.cast(real, tf.float32) / total
        if sampler.weights is not None:
            weights *= tf.gather(sampler.weights, rows)
        packed = pack(Sequences(ids, segments, sizes), plan.static_shape)
        for labels in label_ids:  # Tags are held in one byte each, which TPUs do not take.
            dtype = tf.float32 if labels.dtype.is_floating else tf.int32
            packed["label_ids"] = tf.cast(tf.gather(labels, rows), dtype)
        return packed | {"weights": weights}

    plain = tf.autograph.experimental.do_not_convert
    epochs = tf.data.Dataset.counter(first_step // steps, dtype=tf.int32)
    dataset = epochs.flat_map(plain(shares)).skip(first_step % steps * local).map(plain(load))
    # Known to be endless, the workers need not ask each other at each step whether data is left.
    return dataset.repeat().prefetch(2 * local)
