"""RoBERTa's byte-level BPE, from the `tokenizers` library. It runs in Python, not in the graph."""

import dataclasses
import functools
import hashlib
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from bert_tf.errors import UsageError, needing_extra


@dataclasses.dataclass(frozen=True)
class BytePairVocabulary:
    """A `tokenizer.json`, with the members of `Vocabulary`."""

    definition: bytes = dataclasses.field(repr=False)

    file_name: ClassVar[str] = "tokenizer.json"
    unknown, start, separator = "<unk>", "<s>", "</s>"

    @classmethod
    def parse(cls, content: bytes, source: str) -> Self:
        if b'"ByteLevel"' not in content or b'"<s>"' not in content:
            raise UsageError(f"{source} is not RoBERTa's tokenizer. BERT models need vocab.txt.")
        return cls(content)

    def to_bytes(self) -> bytes:
        return self.definition

    @functools.cached_property
    def backend(self) -> Any:
        with needing_extra("roberta"):
            import tokenizers
        return tokenizers.Tokenizer.from_str(self.definition.decode()).compile()

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return self.backend.get_vocab()

    @functools.cached_property
    def tokens(self) -> tuple[str, ...]:
        return tuple(sorted(self.ids, key=self.ids.__getitem__))

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.definition).hexdigest()

    def lower_case(self, asked: bool | None) -> bool:
        if asked:
            raise UsageError("--do_lower_case is true, but RoBERTa is cased. Leave the flag out.")
        return False

    def spell(self, token: str) -> tuple[str, bool]:
        return token.removeprefix("Ġ"), token.startswith("Ġ")


class BytePairTokenizer:
    """With the methods of `Tokenizer`. BPE reads spaces too, so a whole text is one word."""

    def __init__(self, vocabulary: BytePairVocabulary) -> None:
        self._backend = vocabulary.backend

    def normalize(self, texts: tf.Tensor) -> tf.Tensor:
        return texts

    def words(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return tf.RaggedTensor.from_row_lengths(
            tf.boolean_mask(texts, texts != ""), tf.cast(texts != "", tf.int64)
        )

    def pieces(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        ids, lengths = tf.numpy_function(self._encode, [words.flat_values], [tf.int32, tf.int64])
        ids, lengths = tf.reshape(ids, [-1]), tf.reshape(lengths, [-1])
        return words.with_flat_values(tf.RaggedTensor.from_row_lengths(ids, lengths))

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self.pieces(self.words(texts)).merge_dims(1, 2)

    def _encode(self, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        encodings = self._backend.encode_batch(
            [text.decode() for text in texts],
            add_special_tokens=False,
            encode_special_tokens=True,  # A "</s>" that a user typed is text.
            padding=None,
            truncation=None,
        )
        rows = [encoding.ids for encoding in encodings]
        flat = np.array([token for row in rows for token in row], np.int32)
        return flat, np.array(list(map(len, rows)), np.int64)
