"""The SavedModel, held to what TF Serving needs of it."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import prediction_log_pb2

from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import EXTRAS_FOLDER
from bert_tf.artifacts.tags import TAG_JOINER
from bert_tf.artifacts.target import Ordinal, Target
from bert_tf.artifacts.task import Task
from bert_tf.data.packing import SEQUENCES, pack_on_cpu
from bert_tf.errors import UsageError, explained
from bert_tf.modeling.heads import LabelWordsHead
from bert_tf.text.graph_engine import CPU, GraphEncoder, unpad
from bert_tf.text.settings import Sequences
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
_TEXT_OPS_IN_SERVER = {
    "NormalizeUTF8",
    "FastWordpieceTokenizeWithOffsets",
    "SentencepieceOp",
    "SentencepieceTokenizeOp",
}
_NOT_IN_SERVER = ("PyFunc", "Cudnn", "Xla", "TFText>", "_Mkl")


Outputs = dict[str, tf.Tensor]


class Signatures(tf.Module):
    """A run as functions from texts, and from ids, to answers."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        # The functions close over these, unlike attributes, which would be saved a second time.
        model, encoder = run.load_model(), GraphEncoder(run.task.text)
        self.weights = [variable.value for variable in model.weights]
        if encoder.tokenizer.resource:
            self.tokenizer = encoder.tokenizer.resource

        # A function of its own, so that the file holds the model's graph once.
        @tf.function(input_signature=[SEQUENCES], autograph=False)
        def answer(sequences: Sequences) -> Outputs:
            # A server must answer every row, so one without text gets values that no answer has.
            seconds = tf.cumsum(sequences.lengths, exclusive=True) + tf.sign(sequences.lengths - 1)
            has_text = (
                tf.gather(sequences.input_ids, seconds) != run.task.text.vocabulary.separator_id
            )
            has_text &= sequences.lengths > 2 + len(run.task.text.template)
            if isinstance(model.head, LabelWordsHead):  # A caller's ids may lack the template.
                masks = tf.cast(sequences.input_ids == model.head.mask_id, tf.int32)
                by_example = tf.RaggedTensor.from_row_lengths(masks, sequences.lengths, None, False)
                has_text &= tf.reduce_sum(by_example, axis=1) > 0
            outputs = run.task.target.activate(model(pack_on_cpu(sequences)), keras.ops)
            answers = _answers(run.task.target, outputs) | {run.task.target.output_name: outputs}
            return {"has_text": has_text} | {
                name: tf.where(
                    has_text[:, None] if len(x.shape) > 1 else has_text, x, tf.zeros_like(x)
                )
                for name, x in answers.items()
            }

        def from_text(*segments: tf.Tensor) -> Outputs:
            with tf.device(CPU):
                sequences = encoder(*segments)
            return answer(sequences)

        def from_ids(
            input_ids: tf.Tensor, input_mask: tf.Tensor, segment_ids: tf.Tensor
        ) -> Outputs:
            # A row with no tokens would take no room, and so get a neighbour's answer.
            with tf.device(CPU):
                mask = input_mask + tf.one_hot(0, length, dtype=tf.int32)
                sequences = unpad(input_ids, mask, segment_ids)
            return answer(sequences)

        length = run.task.text.max_seq_length
        texts = [tf.TensorSpec([None], tf.string, name) for name in run.task.text_names]
        ids = [
            tf.TensorSpec([None, length], tf.int32, name)
            for name in ("input_ids", "input_mask", "segment_ids")
        ]
        self.from_text = tf.function(from_text, input_signature=texts, autograph=False)
        self.from_ids = tf.function(from_ids, input_signature=ids, autograph=False)


def _answers(target: Target, outputs: tf.Tensor) -> Outputs:
    """Each [batch], or with several label columns, [batch, columns]."""
    if len(target.parts) > 1:
        parts = [_answers(part.target, outputs[:, part.outputs]) for part in target.parts]
        return {name: tf.stack([part[name] for part in parts], axis=1) for name in parts[0]}
    predicted, confidence = target.decode(outputs, keras.ops)
    if not target.has_confidence:
        return {"predicted_value": predicted}
    if target.label_shape:
        pieces = tf.where(predicted, [TAG_JOINER + tag for tag in target.labels], "")
        label = tf.strings.regex_replace(tf.strings.reduce_join(pieces, axis=1), "^.", "")
    else:
        label = tf.gather(list(target.labels), predicted)
    answers = {"label": label, "confidence": confidence}
    if isinstance(target, Ordinal):
        answers["expected_value"] = target.expected_value(outputs, keras.ops)
    return answers


def write_saved_model(run: Run, folder: str, samples: Sequence[Sequence[str]]) -> None:
    """`samples` is texts, then any second texts, for the warm-up requests."""
    module = Signatures(run)
    signatures = {"ids": module.from_ids}
    if run.task.text.tokenizes_in_graph:
        signatures["serving_default"] = module.from_text
    else:
        del module.from_text
    with explained("write", folder), storage.without_glob_characters(folder) as path:
        tf.saved_model.save(
            module,
            path,
            signatures,
            tf.saved_model.SaveOptions(experimental_custom_gradients=False),
        )
    if foreign := ops_not_in_server(folder):
        raise UsageError(f"The export needs ops that TF Serving lacks: {', '.join(foreign)}.")
    extras = storage.join(folder, EXTRAS_FOLDER)
    writing.write_bytes(storage.join(extras, BATCHING_FILE), _BATCHING.encode())
    labels = "".join(f"{label}\n" for label in run.task.labels)
    writing.write_bytes(storage.join(extras, "labels.txt"), labels.encode())
    _write_warmup(storage.join(extras, WARMUP_FILE), run.task, samples)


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


def _write_warmup(path: str, task: Task, samples: Sequence[Sequence[str]]) -> None:
    ones = np.ones((1, task.text.max_seq_length), np.int32)
    requests = [("ids", {"input_ids": ones, "input_mask": ones, "segment_ids": 0 * ones})]
    for size in (1, len(samples[0])) if task.text.tokenizes_in_graph else ():
        texts = (np.array(segment[:size], object) for segment in samples)
        requests.append(("serving_default", dict(zip(task.text_names, texts, strict=True))))
    with explained("write", path), tf.io.TFRecordWriter(path) as writer:
        for signature, inputs in requests:
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, value in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(log.SerializeToString())
