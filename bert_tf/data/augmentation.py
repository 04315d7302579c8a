"""Deletes and swaps words of training examples, afresh each epoch."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from bert_tf.data.examples import Examples
from bert_tf.errors import needing_extra
from bert_tf.text.negations import is_negation
from bert_tf.text.vocabulary import Vocabulary

# (a batch's token numbers, its lengths, the epoch) -> the same, less some and in another order
Augment = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]

_INSIDE_WORD, _FREE_WORD, _FIXED_WORD = 0, 1, 2
_FEWEST_FREE_WORDS = 3  # A shorter text has no word to spare.
_DRAWS = 2**24


def word_edits(examples: Examples, vocabulary: Vocabulary, rate: float, seed: int) -> Augment:
    """Each free word is deleted with chance rate/2, or swapped with the next with the same."""
    all_marks = tf.constant(_mark_words(examples, vocabulary))

    def augment(
        tokens: tf.Tensor, lengths: tf.Tensor, epoch: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        marks = tf.gather(all_marks, tokens)
        begins = marks != _INSIDE_WORD
        word = tf.cumsum(tf.cast(begins, tf.int32)) - 1
        free = tf.boolean_mask(marks, begins) == _FREE_WORD
        # A hash of the word's place in the data, so that neither batch nor device matters.
        places = tf.strings.as_string(tf.boolean_mask(tokens, begins))
        keys = tf.strings.join([str(seed), tf.strings.as_string(epoch), places], " ")
        draws = tf.strings.to_hash_bucket_fast(keys, _DRAWS) / _DRAWS
        deleted = free & (draws < rate / 2)
        stays = free & ~deleted
        # [CLS] and [SEP] are fixed, so no swap leaves its text, and rolling round does no harm.
        wants = stays & (draws < rate) & tf.roll(stays, -1, 0)
        swaps = tf.cast(wants & ~tf.roll(wants, 1, 0), tf.int32)
        new_places = tf.range(tf.size(swaps)) + swaps - tf.roll(swaps, 1, 0)
        order = tf.argsort(tf.gather(new_places, word), stable=True)
        kept = ~tf.gather(deleted, word)
        by_example = tf.RaggedTensor.from_row_lengths(tf.cast(kept, tf.int32), lengths)
        tokens = tf.gather(tokens, tf.boolean_mask(order, tf.gather(kept, order)))
        return tokens, tf.ensure_shape(tf.reduce_sum(by_example, axis=1), lengths.shape)

    return augment


def _mark_words(examples: Examples, vocabulary: Vocabulary) -> np.ndarray:
    """For each token: whether it begins a word, and whether that word may be edited."""
    special = {vocabulary.start, vocabulary.separator}
    spellings = [(t, True) if t in special else vocabulary.spell(t) for t in vocabulary.tokens]
    marks = np.full(len(examples.input_ids), _INSIDE_WORD, np.int8)
    for start, length in zip(examples.starts.tolist(), examples.lengths.tolist(), strict=True):
        pieces = [spellings[token] for token in examples.input_ids[start : start + length].tolist()]
        pieces[1:2] = [(text, True) for text, _ in pieces[1:2]]  # No space precedes the first.
        own, place, negated = marks[start : start + length], 0, False
        for word, size in _words(pieces):
            # What a negation applies to is as vital as the negation.
            fixed = word in special or negated or is_negation(word)
            own[place] = _FIXED_WORD if fixed else _FREE_WORD
            place, negated = place + size, is_negation(word)
        if np.count_nonzero(own == _FREE_WORD) < _FEWEST_FREE_WORDS:
            own[own == _FREE_WORD] = _FIXED_WORD
    return marks


def _words(pieces: Sequence[tuple[str, bool]]) -> Iterator[tuple[str, int]]:
    """Each word, and its number of tokens. Chinese has no spaces, so jieba finds its words."""
    with needing_extra("toolbox"):
        import rjieba
    spaced: list[list[str]] = []
    for text, begins in pieces:
        if begins or not spaced:
            spaced.append([])
        spaced[-1].append(text)
    for chinese, run in itertools.groupby(
        spaced, lambda w: len(w[0]) == 1 and "一" <= w[0] <= "鿿" and len(w) == 1
    ):
        if chinese:
            yield from ((word, len(word)) for word in rjieba.cut("".join(w[0] for w in run)))
        else:
            yield from (("".join(word), len(word)) for word in run)
