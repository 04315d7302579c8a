"""Keeps tf.data's tuner out of our pipelines, none of which has anything to tune."""

import tensorflow as tf


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Freeing an iterator waits for its tuner, which can miss the call and sleep for a minute."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
