"""The one way from raw text to model input: clean, tokenize, frame."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from bert_tf.text.byte_pairs import BytePairTokenizer, BytePairVocabulary
from bert_tf.text.cleaner import Cleaner
from bert_tf.text.sequences import Sequences, frame
from bert_tf.text.tokenizer import Tokenizer
from bert_tf.text.vocabulary import Vocabulary

AnyVocabulary = Vocabulary | BytePairVocabulary

TEXTS = tf.TensorSpec([None], tf.string)


@dataclasses.dataclass(frozen=True)
class TextSettings:
    """Fixed when records are made, and carried unchanged into the run and its exports."""

    vocabulary: AnyVocabulary
    do_lower_case: bool
    max_seq_length: int = 128
    pair: bool = False
    truncation: str = "head"
    clean: str = "none"
    replacements: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def tokenizes_in_graph(self) -> bool:
        return isinstance(self.vocabulary, Vocabulary)


class TextEncoder:
    def __init__(self, settings: TextSettings) -> None:
        self.settings = settings
        self.cleaner = Cleaner(settings.clean, settings.replacements)
        self.tokenizer = (
            Tokenizer(settings.vocabulary, settings.do_lower_case)
            if isinstance(settings.vocabulary, Vocabulary)
            else BytePairTokenizer(settings.vocabulary)
        )

    def __call__(self, *segments: tf.Tensor) -> Sequences:
        """`segments` is the texts, then the second texts of a pair model, each [examples]."""
        return self.frame(*(self.tokenizer(self.cleaner(texts)) for texts in segments))

    def frame(self, first: tf.RaggedTensor, second: tf.RaggedTensor | None = None) -> Sequences:
        if second is None:
            second = tf.RaggedTensor.from_row_splits(
                first.flat_values[:0], tf.zeros_like(first.row_splits), validate=False
            )
        vocabulary = self.settings.vocabulary
        return frame(
            first,
            second,
            start_id=vocabulary.ids[vocabulary.start],
            separator_id=vocabulary.ids[vocabulary.separator],
            max_length=self.settings.max_seq_length,
            truncation=self.settings.truncation,
            like_roberta=isinstance(vocabulary, BytePairVocabulary),
        )
