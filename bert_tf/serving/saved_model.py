"""The SavedModel, held to what TF Serving needs of it."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import prediction_log_pb2

from bert_tf import storage
from bert_tf.data.task import Task
from bert_tf.errors import UsageError
from bert_tf.serving.batching import Score
from bert_tf.serving.export_folder import extras
from bert_tf.serving.signatures import Signatures, padded_ids
from bert_tf.training.run import Run

WARMUP_FILE, BATCHING_FILE = "tf_serving_warmup_requests", "batching.config"
MAX_BATCH = 64

# One batch thread: a batch already uses every core. The timeout is 0, so a lone request does not
# wait; under load, requests gather while the previous batch runs.
_BATCHING = f"""\
max_batch_size {{ value: {MAX_BATCH} }}
batch_timeout_micros {{ value: 0 }}
num_batch_threads {{ value: 1 }}
max_enqueued_batches {{ value: 64 }}
"""
_TEXT_OPS_IN_SERVER = {"NormalizeUTF8", "FastWordpieceTokenizeWithOffsets"}
_NOT_IN_SERVER = ("PyFunc", "Cudnn", "Xla", "TFText>", "_Mkl")


def write_saved_model(run: Run, folder: str, samples: Sequence[Sequence[str]]) -> None:
    """`samples` is texts, then any second texts, for the warm-up requests."""
    module = Signatures(run)
    signatures = {"ids": module.from_ids}
    if run.task.text.tokenizes_in_graph:
        signatures["serving_default"] = module.from_text
    else:
        del module.from_text
    with storage.explained("write", folder):
        tf.saved_model.save(
            module,
            folder,
            signatures,
            tf.saved_model.SaveOptions(experimental_custom_gradients=False),
        )
    if foreign := ops_not_in_server(folder):
        raise UsageError(f"The export needs ops that TF Serving lacks: {', '.join(foreign)}.")
    storage.make_folder(extras(folder))
    storage.write_bytes(storage.join(extras(folder), BATCHING_FILE), _BATCHING.encode())
    labels = "".join(f"{label}\n" for label in run.task.labels)
    storage.write_bytes(storage.join(extras(folder), "labels.txt"), labels.encode())
    _write_warmup(storage.join(extras(folder), WARMUP_FILE), run.task, samples)


def ops_not_in_server(folder: str) -> list[str]:
    graph = SavedModel.FromString(storage.read_bytes(storage.join(folder, "saved_model.pb")))
    definition = graph.meta_graphs[0].graph_def
    functions = definition.library.function
    used = {node.op for node in definition.node}
    used |= {node.op for function in functions for node in function.node_def}
    return sorted(
        op
        for op in used - _TEXT_OPS_IN_SERVER
        if not hasattr(tf.raw_ops, op) or any(part in op for part in _NOT_IN_SERVER)
    )


def load_score(folder: str, task: Task) -> Score:
    try:
        with storage.explained("load", folder):
            loaded = tf.saved_model.load(folder)
    except OSError as error:
        raise UsageError(f"{folder} is damaged or incomplete. Export or copy it again.") from error

    def from_text(*segments: list[bytes]) -> np.ndarray:
        inputs = dict(zip(task.text_names, map(tf.constant, segments), strict=True))
        return loaded.signatures["serving_default"](**inputs)["probabilities"].numpy()

    if task.text.tokenizes_in_graph:
        return from_text
    encode = padded_ids(task, task.text.max_seq_length)
    return lambda *segments: loaded.signatures["ids"](**encode(*segments))["probabilities"].numpy()


def _write_warmup(path: str, task: Task, samples: Sequence[Sequence[str]]) -> None:
    ones = np.ones((1, task.text.max_seq_length), np.int32)
    requests = [("ids", {"input_ids": ones, "input_mask": ones, "segment_ids": 0 * ones})]
    for size in (1, len(samples[0])) if task.text.tokenizes_in_graph else ():
        texts = (np.array(segment[:size], object) for segment in samples)
        requests.append(("serving_default", dict(zip(task.text_names, texts, strict=True))))
    with storage.explained("write", path), tf.io.TFRecordWriter(path) as writer:
        for signature, inputs in requests:
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, value in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(log.SerializeToString())
