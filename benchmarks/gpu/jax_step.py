"""Our `modeling/` on Keras' JAX backend, with the arithmetic of `training/step.py` around it.

One thing differs: Optax adds Adam's epsilon after the bias correction, and TensorFlow before it.
"""

from typing import Any

import jax
import keras
import numpy as np
import optax
from jax import numpy as jnp

from benchmarks.gpu.stored import Batches
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.dropout import Seeds
from bert_tf.options.train import TrainOptions

Arrays = list[jax.Array]


class Step:
    """Rates and the push's size are arguments, so that recipes share what is compiled."""

    def __init__(self, model: BertClassifier, options: TrainOptions) -> None:
        if keras.backend.backend() != "jax":
            raise SystemExit("Set KERAS_BACKEND=jax.")
        self.model, self._pushes = model, bool(options.adversarial_size)
        self._frozen = [variable.value for variable in model.non_trainable_variables]
        self._adam = optax.chain(
            optax.clip_by_global_norm(options.max_grad_norm),
            optax.scale_by_adam(eps=1e-6),
            optax.add_decayed_weights(options.weight_decay, lambda xs: [x.ndim > 1 for x in xs]),
        )
        self._update = jax.jit(self._updated, donate_argnums=0)
        self._score = jax.jit(self._logits)
        self._started = jax.jit(lambda xs: ([jnp.copy(x) for x in xs], self._adam.init(xs)))

    def begin(self, options: TrainOptions) -> None:
        """Start from the model's weights, which training leaves as they are."""
        variables = self.model.trainable_variables
        self._state = self._started([variable.value for variable in variables])
        shares = self.model.encoder.rate_shares(options.bottom_rate_share)
        self._shares = jnp.array([shares.get(id(variable), 1.0) for variable in variables])
        self._size = jnp.float32(options.adversarial_size)
        self._key = jax.random.PRNGKey(options.seed)

    def train(self, batch: Batches, rate: float) -> jax.Array:
        self._state, self._key, loss = self._update(
            self._state, self._frozen, batch, self._key, np.float32(rate), self._shares, self._size
        )
        return loss

    def logits(self, batch: Batches) -> jax.Array:
        return self._score(self._state[0], self._frozen, batch)

    def _logits(self, weights: Arrays, frozen: Arrays, batch: Batches, key: Any = None) -> Any:
        how = {} if key is None else {"training": True, "seeds": Seeds(key)}
        return self.model.stateless_call(weights, frozen, batch, **how)[0]

    def _loss(self, weights: Arrays, frozen: Arrays, batch: Batches, key: Any) -> Any:
        logits = self._logits(weights, frozen, batch, key)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch["label_ids"])
        return losses @ batch["weights"]

    def _pushed(self, weights: Arrays, frozen: Arrays, batch: Batches, key: Any, size: Any) -> Any:
        numbers = batch["input_mask"]
        slope = jax.grad(lambda x: self._loss(weights, frozen, batch | {"word_offsets": x}, key))(
            jnp.zeros((*numbers.shape, self.model.config.hidden_size))
        )
        together = numbers[:, :, None] == numbers[:, None, :]
        norms = jnp.sqrt(jnp.sum(together * jnp.sum(slope**2, axis=2)[:, None], 2, keepdims=True))
        return batch | {"word_offsets": jnp.where(norms > 0, size * slope / norms, 0)}

    def _updated(
        self,
        state: Any,
        frozen: Arrays,
        batch: Batches,
        key: Any,
        rate: Any,
        shares: Any,
        size: Any,
    ) -> Any:
        (weights, moments), (key, later) = state, jax.random.split(key)
        if self._pushes:
            batch = self._pushed(weights, frozen, batch, key, size)
        loss, gradients = jax.value_and_grad(self._loss)(weights, frozen, batch, key)
        moves, moments = self._adam.update(gradients, moments, weights)
        weights = [x - rate * shares[i] * moves[i] for i, x in enumerate(weights)]
        return (weights, moments), later, loss
