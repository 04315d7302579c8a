"""A run as TensorFlow functions from text or ids to answers. Predicting and exporting share it."""

from collections.abc import Callable

import tensorflow as tf

from bert_tf.data.packing import pack
from bert_tf.data.task import Task
from bert_tf.text.encoder import TEXTS, TextEncoder
from bert_tf.text.sequences import Sequences, pad, unpad
from bert_tf.training.run import Run

Answers = dict[str, tf.Tensor]


def padded_ids(task: Task, width: int | None = None) -> Callable[..., dict[str, tf.Tensor]]:
    """Texts to padded ids, for an export that has no tokenizer inside it."""
    encoder = TextEncoder(task.text)
    encode = tf.function(lambda *segments: pad(encoder(*segments), width), autograph=False)
    traced = encode.get_concrete_function(*(TEXTS for _ in task.text_names))
    return lambda *segments: traced(*map(tf.constant, segments))


class Signatures(tf.Module):
    def __init__(self, run: Run, precision: str = "float32") -> None:
        super().__init__()
        # The functions close over these, unlike attributes, which would be saved a second time.
        model, encoder = run.load_model(precision), TextEncoder(run.task.text)
        self.weights = [variable.value for variable in model.weights]

        def answer(sequences: Sequences) -> Answers:
            probabilities = tf.nn.softmax(model(pack(sequences)) / run.record["temperature"])
            return {
                "label": tf.gather(list(run.task.labels), tf.argmax(probabilities, axis=1)),
                "confidence": tf.reduce_max(probabilities, axis=1),
                "probabilities": probabilities,
            }

        def from_text(*segments: tf.Tensor) -> Answers:
            return answer(encoder(*segments))

        def from_ids(
            input_ids: tf.Tensor, input_mask: tf.Tensor, segment_ids: tf.Tensor
        ) -> Answers:
            # A row with no tokens would take no room, and so get a neighbour's answer.
            mask = input_mask + tf.one_hot(0, length, dtype=tf.int32)
            return answer(unpad(input_ids, mask, segment_ids))

        length = run.task.text.max_seq_length
        texts = [tf.TensorSpec([None], tf.string, name) for name in run.task.text_names]
        ids = [
            tf.TensorSpec([None, length], tf.int32, name)
            for name in ("input_ids", "input_mask", "segment_ids")
        ]
        self.from_text = tf.function(from_text, input_signature=texts, autograph=False)
        self.from_ids = tf.function(from_ids, input_signature=ids, autograph=False)
