"""Turns a table of texts into examples, noting on the way what the audit needs."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from bert_tf.data.examples import Examples
from bert_tf.progress import Progress
from bert_tf.text.encoder import TEXTS, TextEncoder, TextSettings

_CHUNK_CHARACTERS = 100_000


@dataclasses.dataclass(frozen=True)
class Tokenized:
    examples: Examples
    full_lengths: np.ndarray  # Tokens before truncation, with [CLS] and [SEP].
    text_hashes: np.ndarray  # Equal where texts are, after cleaning and but for case and spaces.
    has_unknown: np.ndarray
    unknown_words: collections.Counter[str]


def segments(rows: pd.DataFrame) -> list[pd.Series]:
    return [rows[name] for name in ("text", "text_b") if name in rows]


def chunks_by_size(sizes: np.ndarray, budget: int) -> Iterator[slice]:
    """Runs of consecutive items whose sizes add up to about the budget."""
    ends = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // budget, append=-1)) + 1
    return map(slice, [0, *ends], ends)


def tokenize_rows(
    rows: pd.DataFrame, labels: Sequence[str], settings: TextSettings, progress: Progress
) -> Tokenized:
    """`rows` has `text`, `label` and, for pairs, `text_b`."""
    texts = segments(rows)
    label_ids = pd.Index(labels).get_indexer(rows["label"])
    encoder = TextEncoder(settings)

    def chunks() -> Iterator[tuple[list[str], ...]]:
        sizes = np.sum([column.str.len() + 8 for column in texts], axis=0)
        for chunk in chunks_by_size(sizes, _CHUNK_CHARACTERS):
            yield tuple(column.iloc[chunk].tolist() for column in texts)

    # tf.data tokenizes on the other cores while this thread collects.
    dataset = tf.data.Dataset.from_generator(chunks, output_signature=(TEXTS,) * len(texts))
    analyse = tf.autograph.experimental.do_not_convert(lambda *chunk: _analyse(encoder, chunk))
    parts, facts, done = [], [], 0
    unknown: collections.Counter[bytes] = collections.Counter()
    with progress.bar("Tokenizing", len(rows), "rows") as advance:
        for sequences, *row_facts, words in dataset.map(
            analyse, tf.data.AUTOTUNE
        ).as_numpy_iterator():
            count = len(sequences.lengths)
            parts.append(Examples.from_sequences(sequences, label_ids[done : done + count]))
            facts.append(row_facts)
            unknown.update(words)
            done += count
            advance(count, "")
    full_lengths, hashes, has_unknown = map(np.concatenate, zip(*facts, strict=True))
    unknown_words = collections.Counter({word.decode(): n for word, n in unknown.items()})
    return Tokenized(Examples.join(parts), full_lengths, hashes, has_unknown, unknown_words)


def _analyse(encoder: TextEncoder, texts: Sequence[tf.Tensor]) -> tuple:
    vocabulary = encoder.settings.vocabulary
    unknown_id = vocabulary.ids[vocabulary.unknown]
    words = [encoder.tokenizer.words(encoder.cleaner(text)) for text in texts]
    pieces = list(map(encoder.tokenizer.pieces, words))
    ids = [segment.merge_dims(1, 2) for segment in pieces]
    sequences = encoder.frame(*ids)

    counts = [segment.row_lengths() for segment in ids]
    full_lengths = 2 + tf.add_n(counts) + (tf.sign(counts[1]) if counts[1:] else 0)
    joined = [tf.strings.reduce_join(segment, axis=1, separator=" ") for segment in words]
    hashes = tf.strings.to_hash_bucket_fast(tf.strings.join(joined, "\t"), 2**63 - 1)
    has_unknown = tf.reduce_any(
        [tf.reduce_any(segment == unknown_id, axis=1) for segment in ids], 0
    )
    unknown_words = [
        tf.boolean_mask(
            word.flat_values, tf.gather(piece.flat_values, piece.values.row_starts()) == unknown_id
        )
        for word, piece in zip(words, pieces, strict=True)
    ]
    return sequences, full_lengths, hashes, has_unknown, tf.concat(unknown_words, axis=0)
