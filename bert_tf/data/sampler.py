"""Which examples an epoch has, in what order, with what weight and what edits."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bert_tf.artifacts.task import Task
from bert_tf.data.augmentation import Augment, word_edits
from bert_tf.data.examples import Examples
from bert_tf.options.train import TrainOptions


@dataclasses.dataclass(frozen=True)
class Sampler:
    examples: Examples
    epoch_size: int
    order: Callable[[tf.Tensor], tf.Tensor]  # An epoch's number -> example numbers, [epoch_size]
    weights: np.ndarray | None = None  # Of each example in the loss.
    augment: Augment | None = None


def sequential_sampler(examples: Examples) -> Sampler:
    return Sampler(examples, len(examples), lambda _: tf.range(len(examples)))


def epoch_size(examples: Examples, task: Task, options: TrainOptions) -> int:
    if options.balance != "undersampling":
        return len(examples)
    counts = np.unique(task.target.strata(examples.labels), return_counts=True)[1]
    return len(counts) * int(counts.min())


def training_sampler(examples: Examples, task: Task, options: TrainOptions) -> Sampler:
    def shuffled(epoch: tf.Tensor) -> tf.Tensor:
        """All of the data, so that a file sorted by label is mixed from the first step."""
        draws = tf.random.stateless_uniform(
            [len(examples)], [options.seed, epoch], dtype=tf.float64
        )
        return tf.argsort(draws, stable=True)

    sampler = Sampler(examples, len(examples), shuffled)
    if options.augment:
        augment = word_edits(examples, task.text.vocabulary, options.augment, options.seed)
        sampler = dataclasses.replace(sampler, augment=augment)
    if options.balance == "none":
        return sampler
    strata = task.target.strata(examples.labels)
    counts = np.bincount(strata)
    present = counts[counts > 0]
    if options.balance == "weights":
        weights = len(examples) / len(present) / np.maximum(counts, 1)
        return dataclasses.replace(sampler, weights=weights.astype(np.float32)[strata])

    size = epoch_size(examples, task, options)
    # The classes take turns, and a small one starts again when it has run out.
    turn, lap = np.arange(size) % len(present), np.arange(size) // len(present)
    places = tf.constant((np.cumsum(present) - present)[turn] + lap % present[turn])

    def balanced(epoch: tf.Tensor) -> tf.Tensor:
        numbers = shuffled(epoch)
        by_class = tf.argsort(tf.gather(strata, numbers), stable=True)
        return tf.gather(numbers, tf.gather(by_class, places))

    return dataclasses.replace(sampler, epoch_size=size, order=balanced)
