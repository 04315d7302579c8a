"""The one way from raw text to model input: clean, tokenize, frame."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from bert_tf.text.cleaner import Cleaner
from bert_tf.text.sequences import Sequences, frame
from bert_tf.text.tokenizer import Tokenizer
from bert_tf.text.vocabulary import SEPARATOR, START, Vocabulary

TEXTS = tf.TensorSpec([None], tf.string)


@dataclasses.dataclass(frozen=True)
class TextSettings:
    """Fixed when records are made, and carried unchanged into the run and its exports."""

    vocabulary: Vocabulary
    do_lower_case: bool
    max_seq_length: int = 128
    pair: bool = False
    truncation: str = "head"
    clean: str = "none"
    replacements: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)


class TextEncoder:
    def __init__(self, settings: TextSettings) -> None:
        self.settings = settings
        self.cleaner = Cleaner(settings.clean, settings.replacements)
        self.tokenizer = Tokenizer(settings.vocabulary, settings.do_lower_case)

    def __call__(self, *segments: tf.Tensor) -> Sequences:
        """`segments` is the texts, then the second texts of a pair model, each [examples]."""
        return self.frame(*(self.tokenizer(self.cleaner(texts)) for texts in segments))

    def frame(self, first: tf.RaggedTensor, second: tf.RaggedTensor | None = None) -> Sequences:
        if second is None:
            second = tf.RaggedTensor.from_row_splits(
                first.flat_values[:0], tf.zeros_like(first.row_splits), validate=False
            )
        ids = self.settings.vocabulary.ids
        return frame(
            first,
            second,
            start_id=ids[START],
            separator_id=ids[SEPARATOR],
            max_length=self.settings.max_seq_length,
            truncation=self.settings.truncation,
        )
