"""Google's AdamW recipe, applied by each replica to gradients that are already summed."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from bert_tf.modeling.classifier import BertClassifier
from bert_tf.options.training import TrainOptions
from bert_tf.pretrained.weights import head_variables

_FIRST_LOSS_SCALE = 2.0**15
_STEPS_TO_DOUBLE_SCALE = 1000


class Optimizer:
    """Keras' Adam supplies the moments and the update. Its `apply` is not used: that clips before
    summing over replicas, and finds what to spare from decay by name, which misses LayerNorm.
    """

    def __init__(self, model: BertClassifier, options: TrainOptions) -> None:
        self._variables = variables = model.trainable_weights
        self._new = {id(variable) for variable in head_variables(model).values()}
        self._options = options
        self.adam = keras.optimizers.Adam(beta_1=0.9, beta_2=0.999, epsilon=1e-6)
        self.adam.build(variables)
        slots = self.adam.variables[-2 * len(variables) :]
        self._moments = {id(v): slots[2 * i : 2 * i + 2] for i, v in enumerate(variables)}
        self.loss_scale = tf.Variable(_FIRST_LOSS_SCALE, trainable=False)  # Used with float16.

    @property
    def step(self) -> tf.Variable:
        return self.adam.iterations.value

    def moments(self, variable: keras.Variable) -> list[tf.Variable]:
        return [moment.value for moment in self._moments[id(variable)]]

    def update(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        clipped, _ = tf.clip_by_global_norm(gradients, self._options.max_grad_norm)
        for variable, gradient in zip(self._variables, clipped, strict=True):
            own_rate = rate * self._options.head_rate_factor if id(variable) in self._new else rate
            if len(variable.shape) > 1:  # Norms and biases are the vectors.
                variable.value.assign_sub(own_rate * self._options.weight_decay * variable.value)
            self.adam.update_step(gradient, variable, own_rate)

    def update_scaled(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        """For gradients of a scaled loss. An overflow skips the update and halves the scale."""
        gradients = [gradient / self.loss_scale for gradient in gradients]
        finite = tf.math.is_finite(tf.linalg.global_norm(gradients))
        tf.cond(finite, lambda: self.update(gradients, rate), lambda: None)
        growth = tf.where((self.step + 1) % _STEPS_TO_DOUBLE_SCALE == 0, 2.0, 1.0)
        self.loss_scale.assign(tf.maximum(self.loss_scale * tf.where(finite, growth, 0.5), 1.0))
