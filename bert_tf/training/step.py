"""The one training step, for every strategy. Orbit loops over it."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from bert_tf.data.batches import CPU_MICRO_BATCH_TOKENS, Batch, BatchPlan
from bert_tf.errors import needing_extra
from bert_tf.modeling.dropout import Seeds
from bert_tf.modeling.kernels import PLAIN
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.weights import Model
from bert_tf.training.cpu_kernels import CpuKernels
from bert_tf.training.devices import Devices
from bert_tf.training.optimization import Optimizer, Schedule

with needing_extra():
    import orbit

_ROW_FEATURES = ("input_ids", "input_mask", "segment_ids", "position_ids", "masked_ids")

# (model inputs, 1.0 for each example inside them, the part's number) -> float32 tensors
Compute = Callable[[Batch, tf.Tensor, tf.Tensor], list[tf.Tensor]]
# (the model's logits, any labels) -> each example's loss
Loss = Callable[[tf.Tensor, tf.Tensor | None], tf.Tensor]


def replica_seed(seed: int, step: tf.Tensor) -> tf.Tensor:
    """Dropout's seed for this step on the calling replica."""
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.random.fold_in(tf.stack([seed, step]), replica)


def part_seed(seed: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
    """Folded twice: one fold leaves `part` as the second word, from which `Seeds` counts up."""
    return tf.random.fold_in(tf.random.fold_in(seed, part), 0)


def _sum_over_replicas(values: list[tf.Tensor]) -> list[tf.Tensor]:
    """Not `all_reduce`: the gradient that it registers keeps the model in memory for good."""

    def reduce(strategy: tf.distribute.Strategy, per_replica: list) -> list:
        pairs = [(value, value) for value in per_replica]
        return strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)

    return tf.distribute.get_replica_context().merge_call(reduce, (values,))


class Trainer(orbit.StandardTrainer):
    def __init__(
        self,
        model: Model,
        loss: Loss,
        optimizer: Optimizer,
        batches: tf.data.Dataset | tf.distribute.DistributedDataset,
        plan: BatchPlan,
        schedule: Schedule,
        devices: Devices,
        options: TrainOptions,
    ) -> None:
        super().__init__(batches, orbit.StandardTrainerOptions(use_tf_while_loop=devices.use_xla))
        self._model, self._optimizer, self._plan = model, optimizer, plan
        self._loss = loss
        self._schedule, self._strategy, self._options = schedule, devices.strategy, options
        self._scales_loss = devices.precision == "float16"
        self._loss_sum = tf.Variable(0.0, trainable=False)
        update = optimizer.update_scaled if self._scales_loss else optimizer.update
        self._update = devices.compiled(update)
        self.compute_gradients = devices.compiled(self._gradients)
        self._kernels = PLAIN
        if devices.kind == "CPU" and devices.has_xla and options.use_xla is None:
            self._kernels = CpuKernels()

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

        def compute(inputs: Batch, inside: tf.Tensor, part: tf.Tensor) -> list[tf.Tensor]:
            scale = self._optimizer.loss_scale if self._scales_loss else 1.0

            def scaled_loss(inputs: Batch) -> tf.Tensor:
                seeds = Seeds(part_seed(seed, part))
                logits = self._model(inputs, training=True, seeds=seeds, kernels=self._kernels)
                exits = tf.unstack(logits) if logits.shape.rank == 3 else [logits]
                losses = tf.stack([self._loss(each, batch.get("label_ids")) for each in exits])
                return scale / len(exits) * tf.reduce_sum(losses * batch["weights"] * inside)

            if size := self._options.adversarial_size:
                inputs = fgm_perturbed(inputs, scaled_loss, size, self._model.config.hidden_size)
            # Unwatched, frozen layers are not recorded, and so have no backward pass.
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(variables)
                loss = scaled_loss(inputs)
            return [loss / scale, *map(tf.convert_to_tensor, tape.gradient(loss, variables))]

        shapes = [(), *(variable.shape for variable in variables)]
        return sum_over_micro_batches(compute, batch, self._plan, shapes)


def fgm_perturbed(
    inputs: Batch, loss_of: Callable[[Batch], tf.Tensor], size: float, hidden: int
) -> Batch:
    """The inputs, with the `word_offsets` of norm `size` that raise each example's loss most.

    The usual FGM also trains on the clean example. To first order that only halves `size`, and
    leaving it out saves this pass the weights' gradients.
    """
    rows, width = tf.shape(inputs["input_ids"])[0], tf.shape(inputs["input_ids"])[1]
    offsets = tf.zeros([rows, width, hidden])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(offsets)
        loss = loss_of(inputs | {"word_offsets": offsets})
    gradient = tf.convert_to_tensor(tape.gradient(loss, offsets))
    gradient = tf.where(tf.math.is_finite(gradient), gradient, 0.0)  # A scaled loss may overflow.
    # By example, not by batch, so that neighbours and the number of devices do not matter.
    numbers = inputs["input_mask"]
    together = tf.cast(numbers[:, :, None] == numbers[:, None, :], tf.float32)
    norms = tf.sqrt(together @ tf.reduce_sum(tf.square(gradient), axis=2, keepdims=True))
    return inputs | {"word_offsets": size * tf.math.divide_no_nan(gradient, norms)}


def sum_over_micro_batches(
    compute: Compute, batch: Batch, plan: BatchPlan, shapes: Sequence[Sequence[int]]
) -> list[tf.Tensor]:
    """Runs `compute` over a replica's packed rows in parts, and sums what it returns.

    Every part sees all of the share's examples, and gives those of other parts no weight.
    """
    by_row = [name for name in _ROW_FEATURES if name in batch]
    if plan.is_one_micro_batch:
        inputs = {name: batch[name] for name in (*by_row, "starts", "lengths")}
        return compute(inputs, tf.ones([plan.share]), tf.constant(0))

    width = plan.longest if plan.static_rows else tf.shape(batch["input_ids"])[1]
    used_rows = tf.reduce_max(batch["starts"]) // width + 1
    rows = plan.static_rows
    if rows is None:
        needed = _ceil_div(used_rows * width, CPU_MICRO_BATCH_TOKENS)
        rows = _ceil_div(used_rows, tf.maximum(plan.parts, needed))

    def add_part(part: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        first = part * rows
        size = plan.static_rows or tf.minimum(rows, used_rows - first)
        # Not a slice, whose start XLA would want as a constant.
        inputs = {name: tf.gather(batch[name], first + tf.range(size)) for name in by_row}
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
