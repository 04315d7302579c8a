"""Google's BERT tokenizer, id for id."""

import tensorflow as tf
import tensorflow_text as tf_text

from bert_tf.text.characters import ASCII_SYMBOLS, IDEOGRAPHS, category
from bert_tf.text.vocabulary import Vocabulary

MAX_WORD_CHARACTERS = 200


class Tokenizer:
    """Not tensorflow-text's `BertTokenizer`: its NFKC step changes most Chinese texts."""

    def __init__(self, vocabulary: Vocabulary, lower_case: bool) -> None:
        self._lower_case = lower_case
        # Python's split(), which Google uses, also breaks at U+2028 and U+2029.
        self._spaces = rf"[\t\n\r{category('Z')}]+"
        self._dropped = rf"[\x{{FFFD}}{category('Cc', 'Cf')}]"
        self._accents = f"[{category('Mn')}]"
        self._isolated = f"[{IDEOGRAPHS}{ASCII_SYMBOLS}{category('P')}]"
        # The trie refuses empty and repeated tokens. No word holds a space, so these never match.
        pieces = [f" {index}" for index in range(len(vocabulary.tokens))]
        for token, index in vocabulary.ids.items():
            if token not in ("", "##"):
                pieces[index] = token
        self._wordpiece = tf_text.FastWordpieceTokenizer(
            pieces,
            max_bytes_per_word=4 * MAX_WORD_CHARACTERS + 1,
            token_out_type=tf.int32,
            unknown_token=vocabulary.unknown,
            no_pretokenization=True,
        )

    def normalize(self, texts: tf.Tensor) -> tf.Tensor:
        texts = tf.strings.regex_replace(texts, self._spaces, " ")
        texts = tf.strings.regex_replace(texts, self._dropped, "")
        if self._lower_case:
            texts = tf_text.normalize_utf8(tf.strings.lower(texts, encoding="utf-8"), "NFD")
            texts = tf.strings.regex_replace(texts, self._accents, "")
        return texts

    def words(self, normalized: tf.Tensor) -> tf.RaggedTensor:
        """[texts] -> [texts, (words)]. Each ideograph and punctuation mark is a word."""
        spaced = tf.strings.regex_replace(normalized, self._isolated, r" \0 ")
        too_long = f"[^ ]{{{MAX_WORD_CHARACTERS + 1},}}"
        return tf.strings.split(tf.strings.regex_replace(spaced, too_long, Vocabulary.unknown))

    def pieces(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        """[texts, (words)] -> ids, [texts, (words), (pieces)]."""
        return words.with_flat_values(self._wordpiece.tokenize(words.flat_values))

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """[texts] -> ids, [texts, (tokens)]."""
        return self.pieces(self.words(self.normalize(texts))).merge_dims(1, 2)
