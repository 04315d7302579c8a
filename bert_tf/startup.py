"""Imports TensorFlow without its chatter. Set TF_CPP_MIN_LOG_LEVEL=0 to see all of it."""

import contextlib
import functools
import gc
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from bert_tf.errors import UsageError, needing_extra

_LEVEL, _QUIET = "TF_CPP_MIN_LOG_LEVEL", "3"


@functools.cache
def start_tensorflow() -> Any:
    os.environ.setdefault(_LEVEL, _QUIET)
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    # Else even `prepare` takes all of each GPU's memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    with needing_extra(), native_logs_muted(), _collection_paused():
        import tensorflow as tf  # isort: skip (first, so that it is the one named as missing)
        import keras

        tf.config.list_physical_devices()
    if keras.backend.backend() != "tensorflow":
        raise UsageError(
            f"Keras is running on {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow."
        )
    if os.environ[_LEVEL] == _QUIET:
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).setLevel(logging.ERROR)
    return tf


@contextlib.contextmanager
def _collection_paused() -> Iterator[None]:
    """The import makes a great many lasting objects, which the collector would scan again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def native_logs_muted() -> Iterator[None]:
    """For the start-up lines that TensorFlow's C++ code prints whatever its log level."""
    if os.environ.get(_LEVEL) != _QUIET:
        yield
        return
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
