"""`train`'s step as a pure function in `keras.ops`, for a machine that has JAX and no TensorFlow.

The product's AdamW and FGM are TensorFlow's ops, so they are restated here. The same code runs on
TensorFlow, where tests/test_gpu_benchmark.py holds it to `train`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from benchmarks.gpu.stored import Batches
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.dropout import Seeds
from bert_tf.options.train import TrainOptions

Arrays = list[Any]

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-6
_SEEDS_A_STEP = 1024  # More than a forward pass draws.

if keras.backend.backend() == "jax":
    from jax import device_put as to_device
    from jax import jit, value_and_grad

    _SEED_TYPE = "uint32"
else:
    import tensorflow as tf

    _SEED_TYPE = "int32"

    def to_device(tree: Any) -> Any:
        return keras.tree.map_structure(ops.convert_to_tensor, tree)

    def jit(function: Callable, **_: Any) -> Callable:
        return tf.function(function, autograph=False)

    def value_and_grad(function: Callable) -> Callable:
        def both(point: Any, *others: Any) -> tuple[Any, Any]:
            with tf.GradientTape() as tape:
                tape.watch(point)
                value = function(point, *others)
            return value, to_device(tape.gradient(value, point))

        return both


class State(NamedTuple):
    weights: Arrays
    moments: list[Arrays]  # Adam's two, for each weight.
    steps: Any


class Step:
    """Rates, the seed and FGM's norm are arguments, so that recipes share what is compiled."""

    def __init__(self, model: BertClassifier, options: TrainOptions) -> None:
        self.model, self._options = model, options
        self._frozen = [ops.convert_to_tensor(x) for x in model.non_trainable_variables]
        self._update = jit(self._updated, donate_argnums=0)
        self._score = jit(self._logits)

    def begin(self, options: TrainOptions) -> None:
        """Start from the model's weights, which training leaves as they are."""
        variables = self.model.trainable_variables
        weights = [ops.copy(variable.value) for variable in variables]
        moments = [[ops.zeros_like(x) for _ in "mv"] for x in weights]
        self.state = State(weights, moments, ops.array(0, _SEED_TYPE))
        decay = self.model.encoder.layerwise_rate_decay(options.bottom_rate_share)
        self._recipe = {
            "shares": ops.array([decay.get(id(x), 1.0) for x in variables], "float32"),
            "fgm_norm": ops.array(options.adversarial_size, "float32"),
            "seed": ops.array(options.seed, _SEED_TYPE),
        }

    def train(self, batch: Batches, rate: float) -> Any:
        self.state, loss = self._update(
            self.state, self._frozen, batch, np.array(rate, np.float32), self._recipe
        )
        return loss

    def logits(self, batch: Batches) -> Any:
        return self._score(self.state.weights, self._frozen, batch)

    def _logits(self, weights: Arrays, frozen: Arrays, batch: Batches, seed: Any = None) -> Any:
        how = {} if seed is None else {"training": True, "seeds": Seeds(seed)}
        return self.model.stateless_call(weights, frozen, batch, **how)[0]

    def _loss(self, weights: Arrays, frozen: Arrays, batch: Batches, seed: Any) -> Any:
        logits = self._logits(weights, frozen, batch, seed)
        losses = ops.sparse_categorical_crossentropy(batch["label_ids"], logits, from_logits=True)
        return ops.sum(losses * batch["weights"])

    def _fgm_perturbed(self, batch: Batches, loss_of: Callable, size: Any) -> Batches:
        numbers = batch["input_mask"]
        zeros = ops.zeros((*numbers.shape, self.model.config.hidden_size))
        _, gradient = value_and_grad(lambda x: loss_of(batch | {"word_offsets": x}))(zeros)
        together = ops.cast(numbers[:, :, None] == numbers[:, None, :], "float32")
        squares = ops.sum(gradient**2, axis=2)[:, None]  # [rows, 1, width]
        norms = ops.sqrt(ops.sum(together * squares, axis=2, keepdims=True))
        return batch | {"word_offsets": size * ops.divide_no_nan(gradient, norms)}

    def _updated(
        self, state: State, frozen: Arrays, batch: Batches, rate: Any, recipe: dict[str, Any]
    ) -> tuple[State, Any]:
        options, seed = self._options, ops.stack([recipe["seed"], state.steps * _SEEDS_A_STEP])
        if options.adversarial_size:
            batch = self._fgm_perturbed(
                batch, lambda x: self._loss(state.weights, frozen, x, seed), recipe["fgm_norm"]
            )
        loss, gradients = value_and_grad(self._loss)(state.weights, frozen, batch, seed)
        norm = ops.sqrt(sum(ops.sum(gradient**2) for gradient in gradients))
        clipping = options.max_grad_norm / ops.maximum(norm, options.max_grad_norm)
        count = ops.cast(state.steps + 1, "float32")
        # As in TensorFlow's Adam, epsilon is added before this bias correction.
        correction = ops.sqrt(1 - _BETA_2**count) / (1 - _BETA_1**count)
        weights, moments = [], []
        for index, (weight, (m, v)) in enumerate(zip(state.weights, state.moments, strict=True)):
            gradient = gradients[index] * clipping
            m, v = m + (gradient - m) * (1 - _BETA_1), v + (gradient**2 - v) * (1 - _BETA_2)
            move = correction * m / (ops.sqrt(v) + _EPSILON)
            if len(weight.shape) > 1:  # Norms and biases are the vectors.
                move += options.weight_decay * weight
            weights.append(weight - rate * recipe["shares"][index] * move)
            moments.append([m, v])
        return State(weights, moments, state.steps + 1), loss
