"""A linear model of a text's tokens and pairs of tokens. It errs where shallow layers do not."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from bert_tf.modeling.heads import by_example

# Their product fits in an int32, so that every runtime finds the same bucket.
MOST_BUCKETS, BIGRAM_STRIDE = 250_000, 8191


def buckets_of(ids: Any, next_ids: Any, count: int) -> list[Any]:
    """Of each token, and of it with the next. After the last comes a 0."""
    unigrams = ids % count
    return [unigrams, ((unigrams + 1) * BIGRAM_STRIDE + next_ids % count) % count]


class Ngrams(keras.layers.Layer):
    """`table` is [buckets, classes]."""

    def __init__(self, table: Any) -> None:
        super().__init__(dtype="float32", name="ngrams")
        self.table = self.add_weight(table.shape, "zeros", trainable=False, name="table")
        self.table.assign(table)
        self.built = True

    def terms(self, inputs: Mapping[str, Any]) -> Any:
        """[examples, longest, unigram and bigram, classes]"""
        ids, real = by_example(ops.expand_dims(inputs["input_ids"], 2), inputs)
        ids, real = ops.where(real, ids[:, :, 0], 0), ops.cast(real, "float32")
        next_ids = ops.concatenate([ids[:, 1:], ops.zeros_like(ids[:, :1])], axis=1)
        buckets = ops.stack(buckets_of(ids, next_ids, self.table.shape[0]), axis=2)
        weights = real * ops.rsqrt(ops.maximum(ops.sum(real, axis=1, keepdims=True), 1))
        return ops.take(self.table, buckets, axis=0) * weights[:, :, None, None]

    def logits(self, inputs: Mapping[str, Any]) -> Any:
        """An explanation gives its own `ngram_terms`, as it does `word_embeddings`."""
        terms = inputs["ngram_terms"] if "ngram_terms" in inputs else self.terms(inputs)
        return ops.sum(terms, axis=(1, 2))
