"""How long training lasts, when it is scored, and the learning rate along the way."""

import math
from collections.abc import Sequence

import tensorflow as tf

from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.options.train import TrainOptions

_LONG_EPOCH_STEPS = 100


class Schedule:
    def __init__(self, epoch_size: int, options: TrainOptions) -> None:
        self._options = options
        self.epoch_steps = math.ceil(epoch_size / options.train_batch_size)
        self.total_steps = max(math.ceil(round(self.epoch_steps * options.num_train_epochs, 6)), 1)
        self.warmup_steps = int(self.total_steps * options.warmup_proportion)
        self._plateau_factor = tf.Variable(1.0, trainable=False)

    def learning_rate(self, step: tf.Tensor) -> tf.Tensor:
        """For the update that follows `step` earlier ones. No update has a rate of zero."""
        done = tf.cast(step, tf.float32)
        rising = (done + 1) / (self.warmup_steps + 1)
        falling = (self.total_steps - done) / max(self.total_steps - self.warmup_steps, 1)
        later = falling if self._options.schedule == "linear" else self._plateau_factor
        return self._options.learning_rate * tf.minimum(rising, later)

    def follow(self, history: Sequence[HistoryEntry], selection_score: str) -> bool:
        """Adjust to the scores so far, and say whether to go on. Resuming needs no other state."""
        stalls = evaluations_since_best(history, selection_score)
        halvings = sum(n > 0 and n % self._options.plateau_patience == 0 for n in stalls)
        self._plateau_factor.assign(0.5**halvings)
        patience = self._options.early_stopping_patience
        return not (patience and stalls and stalls[-1] >= patience)

    def next_evaluation(self, step: int) -> int:
        epoch_end = next_multiple(step, self.epoch_steps)
        due = [epoch_end, self.total_steps]
        if self._options.eval_steps:
            due.append(next_multiple(step, self._options.eval_steps))
        elif self.epoch_steps >= _LONG_EPOCH_STEPS:  # The best score often comes mid-epoch.
            due.append(epoch_end - self.epoch_steps // 2)
        return min(at for at in due if at > step)


def evaluations_since_best(history: Sequence[HistoryEntry], selection_score: str) -> list[int]:
    """For each entry, 0 if it was the best so far."""
    counts: list[int] = []
    best = None
    for own in (entry.rank(selection_score) for entry in history):
        counts.append(0 if best is None or own > best else counts[-1] + 1)
        best = max(best or own, own)
    return counts


def next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval
