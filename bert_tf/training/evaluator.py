"""Computes logits under the training strategy: each once, in order."""

import functools
import math

import numpy as np
import orbit
import tensorflow as tf

from bert_tf.data.batches import Batch, BatchPlan, replica_batches
from bert_tf.data.examples import Examples
from bert_tf.data.sampler import sequential_sampler
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.training.devices import Devices
from bert_tf.training.step import sum_over_micro_batches


class Evaluator(orbit.StandardEvaluator):
    def __init__(
        self, model: BertClassifier, examples: Examples, batch_size: int, devices: Devices
    ) -> None:
        self.examples = examples
        self._model, self._strategy = model, devices.strategy
        # Equal shares, so that fillers come only after the last example.
        batch_size = math.ceil(batch_size / devices.replicas) * devices.replicas
        self._plan = BatchPlan.fitting(
            examples.lengths, batch_size, devices.replicas, 1, devices.use_xla
        )
        batches = functools.partial(replica_batches, sequential_sampler(examples), self._plan, 0)
        super().__init__(devices.strategy.distribute_datasets_from_function(batches))
        self._compute = devices.compiled(self._logits)

    def logits(self) -> np.ndarray:
        """[examples, classes], the same on every worker."""
        steps = math.ceil(len(self.examples) / self._plan.batch_size)
        return self.evaluate(tf.constant(steps))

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
        return np.concatenate(state)[: len(self.examples)]

    @tf.autograph.experimental.do_not_convert
    def _logits(self, batch: Batch) -> tf.Tensor:
        def compute(inputs: Batch, inside: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            return [self._model(inputs) * inside[:, None]]

        shape = (self._plan.share, self._model.num_labels)
        return tf.ensure_shape(
            sum_over_micro_batches(compute, batch, self._plan, [shape])[0], shape
        )
