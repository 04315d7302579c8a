"""Google's AdamW recipe, applied by each replica to gradients that are already summed."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from bert_tf.modeling.classifier import BertClassifier
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.weights import head_variables

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-6
_FIRST_LOSS_SCALE = 2.0**15
_STEPS_TO_DOUBLE_SCALE = 1000


class Optimizer:
    """Not Keras' own, which clips before summing over replicas, finds what to spare from decay by
    name and so misses LayerNorm, and on a CPU takes three times as long as TensorFlow's fused op.
    """

    def __init__(self, model: BertClassifier, options: TrainOptions) -> None:
        self._variables = variables = model.trainable_weights
        self._rate_factors = _rate_factors(model, options)
        self._options = options
        self._moments = {
            id(variable): [tf.Variable(tf.zeros(variable.shape), trainable=False) for _ in "mv"]
            for variable in variables
        }
        self.step = tf.Variable(0, trainable=False, dtype=tf.int64)
        self.loss_scale = tf.Variable(_FIRST_LOSS_SCALE, trainable=False)  # Used with float16.

    def moments(self, variable: keras.Variable) -> list[tf.Variable]:
        return self._moments[id(variable)]

    def update(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        clipped, _ = tf.clip_by_global_norm(gradients, self._options.max_grad_norm)
        count = tf.cast(self.step + 1, tf.float32)
        constants = {
            "beta1": tf.constant(_BETA_1),
            "beta2": tf.constant(_BETA_2),
            "beta1_power": _BETA_1**count,
            "beta2_power": _BETA_2**count,
            "epsilon": tf.constant(_EPSILON),
        }
        for variable, gradient in zip(self._variables, clipped, strict=True):
            value, (m, v) = variable.value, self.moments(variable)
            own_rate = rate * self._rate_factors.get(id(variable), 1.0)
            if len(variable.shape) > 1:  # Norms and biases are the vectors.
                value.assign(value * (1 - own_rate * self._options.weight_decay), read_value=False)
            tf.raw_ops.ResourceApplyAdam(
                var=value.handle, m=m.handle, v=v.handle, lr=own_rate, grad=gradient, **constants
            )

    def update_scaled(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        """For gradients of a scaled loss. An overflow skips the update and halves the scale."""
        gradients = [gradient / self.loss_scale for gradient in gradients]
        finite = tf.math.is_finite(tf.linalg.global_norm(gradients))
        tf.cond(finite, lambda: self.update(gradients, rate), lambda: None)
        growth = tf.where((self.step + 1) % _STEPS_TO_DOUBLE_SCALE == 0, 2.0, 1.0)
        self.loss_scale.assign(tf.maximum(self.loss_scale * tf.where(finite, growth, 0.5), 1.0))


def _rate_factors(model: BertClassifier, options: TrainOptions) -> dict[int, float]:
    """By variable's id. The top layer and the pooler learn at the full rate."""
    head = dict.fromkeys(map(id, head_variables(model).values()), options.head_rate_factor)
    return model.encoder.layerwise_rate_decay(options.bottom_rate_share) | head
