"""The input pipeline: which examples make a step, each replica's share, and its packed form."""

import dataclasses
import math
from typing import Self

import numpy as np
import tensorflow as tf

from bert_tf.data.autotuning import untuned
from bert_tf.data.packing import pack
from bert_tf.data.sampler import Sampler, Shard
from bert_tf.text.settings import Sequences

FILLER = -1  # In place of an example's number, where a batch is short.
CPU_MICRO_BATCH_TOKENS = 4096  # About 2 GB of activations for BERT-base.

Batch = dict[str, tf.Tensor]

_plain = tf.autograph.experimental.do_not_convert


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
    open_shard, steps = sampler.opener(), sampler.shard_steps(plan.batch_size)
    local = plan.replicas // context.num_input_pipelines
    first_replica = context.input_pipeline_id * local
    # A lap is one pass over one shard.
    first_epoch, done = divmod(first_step, sum(steps))
    first_shard = int(np.searchsorted(np.cumsum(steps), done, side="right"))
    first_lap, done = first_epoch * len(steps) + first_shard, done - sum(steps[:first_shard])

    def batches(lap: tf.Tensor) -> tf.data.Dataset:
        epoch = lap // len(steps)
        shard = open_shard(epoch, lap % len(steps))
        short = -tf.size(shard.order) % plan.batch_size
        numbers = tf.pad(shard.order, [[0, short]], constant_values=FILLER)
        numbers = tf.reshape(numbers, [-1, plan.batch_size])[tf.where(lap == first_lap, done, 0) :]
        terms = tf.cast(numbers != FILLER, tf.float32)
        if shard.loss_terms is not None:
            terms *= tf.gather(shard.loss_terms, tf.maximum(numbers, 0))
        totals = tf.maximum(tf.reduce_sum(terms, axis=1), 1)
        uneven = plan.share * plan.replicas - plan.batch_size
        numbers = tf.pad(numbers, [[0, 0], [0, uneven]], constant_values=FILLER)
        numbers = tf.reshape(numbers, [-1, plan.replicas, plan.share])
        ours = tf.reshape(numbers[:, first_replica : first_replica + local], [-1, plan.share])
        starts = tf.cumsum(tf.cast(shard.sequences.lengths, tf.int64), exclusive=True)
        shares = tf.data.Dataset.from_tensor_slices((ours, tf.repeat(totals, local)))
        return shares.map(_plain(lambda *x: _load(shard, starts, sampler, plan, epoch, *x)))

    dataset = tf.data.Dataset.counter(first_lap, dtype=tf.int32).flat_map(_plain(batches))
    # Known to be endless, the workers need not ask each other at each step whether data is left.
    return untuned(dataset.repeat().prefetch(2 * local))


def _load(
    shard: Shard,
    starts: tf.Tensor,
    sampler: Sampler,
    plan: BatchPlan,
    epoch: tf.Tensor,
    numbers: tf.Tensor,
    total: tf.Tensor,
) -> Batch:
    def taken(values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        """Ids and tags are held in a byte or two, which TPUs do not take."""
        dtype = tf.float32 if values.dtype.is_floating else tf.int32
        return tf.cast(tf.gather(values, places), dtype)

    input_ids, segment_ids, lengths = shard.sequences
    real = tf.cast(numbers != FILLER, tf.int32)
    rows = numbers * real
    sizes, firsts = tf.gather(lengths, rows) * real, tf.gather(starts, rows)
    tokens = tf.ragged.range(firsts, firsts + tf.cast(sizes, tf.int64)).flat_values
    if sampler.augment:
        tokens, sizes = sampler.augment(tokens, sizes, epoch)
    sequences = Sequences(taken(input_ids, tokens), taken(segment_ids, tokens), sizes)
    more = {} if shard.masked_ids is None else {"masked_ids": taken(shard.masked_ids, tokens)}
    batch = pack(sequences, plan.static_shape, **more)
    # Summed over all replicas and micro-batches, the loss is a mean over the global batch.
    batch["weights"] = tf.cast(real, tf.float32) / total
    if shard.weights is not None:
        batch["weights"] *= tf.gather(shard.weights, rows)
    if shard.label_ids is not None:
        batch["label_ids"] = taken(shard.label_ids, rows)
    return batch
