"""How long training lasts, when it is scored, and the learning rate along the way."""

import dataclasses
import math
from typing import Self

import tensorflow as tf

from bert_tf.options.training import TrainOptions

_LONG_EPOCH_STEPS = 100


@dataclasses.dataclass(frozen=True)
class Schedule:
    peak_rate: float
    epoch_steps: int
    total_steps: int
    warmup_steps: int
    eval_steps: int | None

    @classmethod
    def plan(cls, epoch_size: int, options: TrainOptions) -> Self:
        epoch_steps = math.ceil(epoch_size / options.train_batch_size)
        total = math.ceil(round(epoch_steps * options.num_train_epochs, 6))
        warmup = int(total * options.warmup_proportion)
        return cls(options.learning_rate, epoch_steps, max(total, 1), warmup, options.eval_steps)

    def learning_rate(self, step: tf.Tensor) -> tf.Tensor:
        """For the update that follows `step` earlier ones. No update has a rate of zero."""
        done = tf.cast(step, tf.float32)
        rising = (done + 1) / (self.warmup_steps + 1)
        falling = (self.total_steps - done) / max(self.total_steps - self.warmup_steps, 1)
        return self.peak_rate * tf.minimum(rising, falling)

    def next_evaluation(self, step: int) -> int:
        epoch_end = next_multiple(step, self.epoch_steps)
        due = [epoch_end, self.total_steps]
        if self.eval_steps:
            due.append(next_multiple(step, self.eval_steps))
        elif self.epoch_steps >= _LONG_EPOCH_STEPS:  # The best score often comes mid-epoch.
            due.append(epoch_end - self.epoch_steps // 2)
        return min(at for at in due if at > step)


def next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
