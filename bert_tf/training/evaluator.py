"""Computes a model's outputs under the training strategy: each once, in order."""

import functools
import math
from collections.abc import Callable
from typing import Self

import numpy as np
import tensorflow as tf

from bert_tf.data.batches import Batch, BatchPlan, replica_batches
from bert_tf.data.examples import Examples
from bert_tf.data.sampler import Sampler, sequential_sampler
from bert_tf.errors import needing_extra
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.training.devices import Devices
from bert_tf.training.step import sum_over_micro_batches

with needing_extra():
    import orbit


class Evaluator(orbit.StandardEvaluator):
    """`model` takes a packed batch to [examples, width]. `sampler` has one shard, in order."""

    def __init__(
        self,
        model: Callable[[Batch], tf.Tensor],
        width: int,
        sampler: Sampler,
        batch_size: int,
        devices: Devices,
    ) -> None:
        self._model, self._width, self._strategy = model, width, devices.strategy
        (self._count,) = sampler.shard_sizes
        # Equal shares, so that fillers come only after the last example.
        batch_size = math.ceil(batch_size / devices.replicas) * devices.replicas
        self._plan = BatchPlan.fitting(
            sampler.lengths, batch_size, devices.replicas, 1, devices.use_xla
        )
        batches = functools.partial(replica_batches, sampler, self._plan, 0)
        # Each pass takes one lap of the endless batches. A new iterator would cost 0.3 seconds.
        super().__init__(
            devices.distributed(batches),
            orbit.StandardEvaluatorOptions(recreate_iterator_for_each_eval=False),
        )
        self._compute = devices.compiled(self._outputs)

    @classmethod
    def of_logits(
        cls, model: BertClassifier, examples: Examples, batch_size: int, devices: Devices
    ) -> Self:
        return cls(model, model.num_labels, sequential_sampler(examples), batch_size, devices)

    def outputs(self) -> np.ndarray:
        """[examples, width], the same on every worker."""
        return self.evaluate(tf.constant(math.ceil(self._count / self._plan.batch_size)))

    def eval_begin(self) -> list[np.ndarray]:
        return []

    @tf.autograph.experimental.do_not_convert
    def eval_step(self, iterator: tf.distribute.DistributedIterator) -> tf.Tensor:
        # Given a compiled function itself, `run` would compile all replicas for one device.
        logits = self._strategy.run(lambda batch: self._compute(batch), (next(iterator),))
        return self._strategy.gather(logits, axis=0)

    def eval_reduce(self, state: list[np.ndarray], step_outputs: tf.Tensor) -> list[np.ndarray]:
        state.append(step_outputs.numpy())
        return state

    def eval_end(self, state: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(state)[: self._count]

    @tf.autograph.experimental.do_not_convert
    def _outputs(self, batch: Batch) -> tf.Tensor:
        def compute(inputs: Batch, inside: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            return [self._model(inputs) * inside[:, None]]

        shape = (self._plan.share, self._width)
        return tf.ensure_shape(
            sum_over_micro_batches(compute, batch, self._plan, [shape])[0], shape
        )
