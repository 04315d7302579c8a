"""The backends that need TensorFlow: a run's Keras model, and a SavedModel."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401 (registers the ops that a SavedModel's tokenizer needs)

from bert_tf.artifacts import storage
from bert_tf.artifacts.stored_model import StoredModel
from bert_tf.data.examples import Examples
from bert_tf.data.packing import SEQUENCES, pack_on_cpu
from bert_tf.errors import UsageError, explained
from bert_tf.inference.backend import CPU_BATCH_TOKENS, Backend
from bert_tf.progress import Progress
from bert_tf.text.graph_engine import CPU
from bert_tf.text.settings import Sequences
from bert_tf.training.devices import inference_failures_explained, usable_precision, warn_of_new_gpu
from bert_tf.training.run import Run

_GPU_BATCH_TOKENS = 32_768


def tensorflow_backend(model: StoredModel, precision: str, progress: Progress) -> Backend:
    warn_of_new_gpu(progress)
    return saved_model_backend(model) if model.export else keras_backend(model, precision)


def packed_backend(form: str, compute: Callable[..., tf.Tensor], width: int) -> Backend:
    """`compute` takes a packed batch."""
    traced = tf.function(
        lambda ids: compute(pack_on_cpu(ids)), input_signature=[SEQUENCES], autograph=False
    )

    @inference_failures_explained()
    def run(examples: Examples) -> np.ndarray:
        with tf.device(CPU):
            sequences = Sequences(*map(tf.constant, examples.sequences))
        return traced(sequences).numpy()

    tokens = _GPU_BATCH_TOKENS if tf.config.get_visible_devices("GPU") else CPU_BATCH_TOKENS
    return Backend(form, run, width, tokens)


@inference_failures_explained()
def keras_backend(stored: StoredModel, precision: str) -> Backend:
    precision = usable_precision(precision, stored.metadata.precision)
    model, target = Run.of(stored).load_model(precision), stored.task.target
    backend = packed_backend(
        f"run, {precision}", lambda inputs: target.activate(model(inputs), keras.ops), target.width
    )
    return dataclasses.replace(backend, classifier=model)


def _load_saved_model(folder: str) -> tf.Module:
    with explained("load", folder), storage.without_glob_characters(folder) as path:
        try:
            return tf.saved_model.load(path)
        except OSError as error:
            raise UsageError(
                f"{folder} is damaged or incomplete. Export or copy it again."
            ) from error


def saved_model_backend(model: StoredModel) -> Backend:
    loaded, task = _load_saved_model(model.folder), model.task

    @inference_failures_explained()
    def run(examples: Examples) -> np.ndarray:
        inputs = examples.padded(task.text.max_seq_length)
        return loaded.signatures["ids"](**inputs)[task.target.output_name].numpy()

    return Backend("saved_model, float32", run, task.target.width, signatures=loaded.signatures)
