"""Each example's loss, against its labels or against a teacher's logits."""

import tensorflow as tf

from bert_tf.artifacts.target import MISSING, Ordinal, Regression, Target

_DISTILLING_TEMPERATURE = 2.0  # Divides both models' logits, so that unlikely classes count too.


def label_losses(
    target: Target, logits: tf.Tensor, labels: tf.Tensor, smoothing: float
) -> tf.Tensor:
    """The mean over label columns. An empty cell adds nothing."""
    losses = [
        _against_label(part.target, logits[:, part.outputs], labels[part.labels], smoothing)
        for part in target.parts
    ]
    return _mean(losses)


def teacher_losses(target: Target, logits: tf.Tensor, teacher_logits: tf.Tensor) -> tf.Tensor:
    losses = [
        _against_teacher(part.target, logits[:, part.outputs], teacher_logits[:, part.outputs])
        for part in target.parts
    ]
    return _mean(losses)


def _mean(losses: list[tf.Tensor]) -> tf.Tensor:
    # Stacked: TensorFlow turns a + b + c into one op whose order, and rounding, vary by run.
    return losses[0] if len(losses) == 1 else tf.reduce_mean(tf.stack(losses), axis=0)


def _against_label(
    target: Target, logits: tf.Tensor, labels: tf.Tensor, smoothing: float
) -> tf.Tensor:
    if isinstance(target, Regression):
        known = tf.math.is_finite(labels)
        wanted = (tf.where(known, labels, 0.0) - target.mean) / target.deviation
        return tf.square(logits[:, 0] - wanted) * tf.cast(known, tf.float32)
    known = tf.cast(labels != MISSING, tf.float32)
    if target.activation == "sigmoid":
        wanted = tf.cast(labels, tf.float32) * (1 - smoothing) + smoothing / 2
        return tf.reduce_sum(known * (tf.nn.softplus(logits) - logits * wanted), axis=1)
    wanted = tf.one_hot(labels, target.width) * (1 - smoothing) + smoothing / target.width
    losses = -tf.reduce_sum(wanted * tf.nn.log_softmax(logits), axis=1)
    if isinstance(target, Ordinal):
        # The ranked probability score grows with the distance of a miss. Like cross-entropy, it is
        # least for the true probabilities, so they stay calibrated.
        gaps = tf.cumsum(tf.nn.softmax(logits) - wanted, axis=1)
        losses += tf.reduce_sum(tf.square(gaps), axis=1)
    return losses * known


def _against_teacher(target: Target, logits: tf.Tensor, teacher_logits: tf.Tensor) -> tf.Tensor:
    """Kullback-Leibler divergence, scaled so that the temperature does not shrink its gradient."""
    if target.activation == "linear":
        return tf.square(logits - teacher_logits)[:, 0]
    wanted, given = (x / _DISTILLING_TEMPERATURE for x in (teacher_logits, logits))
    if target.activation == "sigmoid":  # Each tag is a choice of two.
        wanted, given = (-tf.nn.softplus(tf.concat([x, -x], axis=1)) for x in (wanted, given))
    else:
        wanted, given = tf.nn.log_softmax(wanted), tf.nn.log_softmax(given)
    return _DISTILLING_TEMPERATURE**2 * tf.reduce_sum(tf.exp(wanted) * (wanted - given), axis=1)
