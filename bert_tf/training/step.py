"""The one training step, for every strategy. Orbit loops over it."""

import orbit
import tensorflow as tf

from bert_tf.data.batches import Batch, Layout
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.dropout import Seeds
from bert_tf.options.training import TrainOptions
from bert_tf.training.devices import Devices
from bert_tf.training.micro_batches import sum_over_micro_batches
from bert_tf.training.optimizer import Optimizer
from bert_tf.training.schedule import Schedule


def replica_seed(seed: int, step: tf.Tensor) -> tf.Tensor:
    """Dropout's seed for this step on the calling replica."""
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.random.fold_in(tf.stack([seed, step]), replica)


def _sum_over_replicas(values: list[tf.Tensor]) -> list[tf.Tensor]:
    """Not `all_reduce`: the gradient that it registers keeps the model in memory for good."""

    def reduce(strategy: tf.distribute.Strategy, per_replica: list) -> list:
        pairs = [(value, value) for value in per_replica]
        return strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)

    return tf.distribute.get_replica_context().merge_call(reduce, (values,))


class Trainer(orbit.StandardTrainer):
    def __init__(
        self,
        model: BertClassifier,
        optimizer: Optimizer,
        batches: tf.distribute.DistributedDataset,
        layout: Layout,
        schedule: Schedule,
        devices: Devices,
        options: TrainOptions,
    ) -> None:
        super().__init__(batches, orbit.StandardTrainerOptions(use_tf_while_loop=devices.use_xla))
        self._model, self._optimizer, self._layout = model, optimizer, layout
        self._schedule, self._strategy, self._options = schedule, devices.strategy, options
        self._scales_loss = devices.precision == "float16"
        self._loss_sum = tf.Variable(0.0, trainable=False)
        update = optimizer.update_scaled if self._scales_loss else optimizer.update
        # On a CPU, oneDNN runs the model faster than XLA does, but the update still gains from it.
        self.compute_gradients = self._gradients
        if devices.use_xla:
            self.compute_gradients = tf.function(self._gradients, jit_compile=True, autograph=False)
        self._update = tf.function(
            update, jit_compile=options.use_xla is not False, autograph=False
        )

    @tf.autograph.experimental.do_not_convert
    def train_step(self, iterator: tf.distribute.DistributedIterator) -> None:
        losses = self._strategy.run(self.replica_step, args=(next(iterator),))
        self._loss_sum.assign_add(self._strategy.experimental_local_results(losses)[0])
        self._optimizer.step.assign_add(1)

    def train_loop_begin(self) -> None:
        self._loss_sum.assign(0.0)

    def train_loop_end(self) -> dict[str, float]:
        return {"loss_sum": float(self._loss_sum)}

    @tf.autograph.experimental.do_not_convert
    def replica_step(self, batch: Batch) -> tf.Tensor:
        step = tf.cast(self._optimizer.step, tf.int32)
        seed = replica_seed(self._options.seed, step)
        loss, *gradients = _sum_over_replicas(self.compute_gradients(batch, seed))
        self._update(gradients, self._schedule.learning_rate(step))
        return loss

    def _gradients(self, batch: Batch, seed: tf.Tensor) -> list[tf.Tensor]:
        """This replica's part of the loss, then of each gradient."""
        variables = [variable.value for variable in self._model.trainable_weights]
        classes, smoothing = self._model.num_labels, self._options.label_smoothing

        def compute(inputs: Batch, inside: tf.Tensor, part: tf.Tensor) -> list[tf.Tensor]:
            # Unwatched, frozen layers are not recorded, and so have no backward pass.
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(variables)
                seeds = Seeds(tf.random.fold_in(seed, part))
                logits = self._model(inputs, training=True, seeds=seeds)
                targets = (
                    tf.one_hot(batch["label_ids"], classes) * (1 - smoothing) + smoothing / classes
                )
                losses = -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)
                loss = tf.reduce_sum(losses * batch["weights"] * inside)
                scaled = loss * self._optimizer.loss_scale if self._scales_loss else loss
            return [loss, *map(tf.convert_to_tensor, tape.gradient(scaled, variables))]

        shapes = [(), *(variable.shape for variable in variables)]
        return sum_over_micro_batches(compute, batch, self._layout, shapes)
