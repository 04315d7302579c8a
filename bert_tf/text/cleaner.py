"""Removes markup from texts and spells out what the vocabulary cannot read."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from bert_tf.text.characters import ASCII_SYMBOLS, category, listed
from bert_tf.text.sequences import positions

# Real tag names and name=value attributes only, so that "a<b 且 c>d" and "<红楼>" stay.
_TAG_NAMES = (
    "a|abbr|article|aside|audio|b|big|blockquote|body|br|button|center|code|dd|del|div|dl|dt|em|"
    "embed|figcaption|figure|font|footer|form|h[1-6]|head|header|hr|html|i|iframe|img|input|ins|"
    "label|li|link|mark|meta|nav|o:p|ol|p|pre|s|section|small|source|span|strike|strong|sub|sup|"
    "table|tbody|td|tfoot|th|thead|title|tr|u|ul|video|wbr"
)
_ATTRIBUTE = r"""\s+[a-z][-\w:]*\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)"""
_BARE_ATTRIBUTE = r"\s+(?:controls|autoplay|hidden|disabled|checked|nowrap|allowfullscreen|alt)"
_MARKUP = (
    r"(?is)<!--.*?-->|<!doctype[^<>]*>|<script\b.*?</script>|<style\b.*?</style>|"
    rf"</?(?:{_TAG_NAMES})(?:{_ATTRIBUTE}|{_BARE_ATTRIBUTE})*\s*/?>"
)
# ASCII only: Chinese text follows an address without a space.
_URL = r"(?i)(?:https?://|\bwww\.[a-z0-9])[-\w.~:/?#@&+=%]*"
_NAMED_ENTITY = r"&[A-Za-z][A-Za-z0-9]{1,31};"
_NUMBERED_ENTITY = r"&#(?:[0-9]{1,7}|[xX][0-9a-fA-F]{1,6});"

_NAME = r"[-_·0-9A-Za-z\x{4E00}-\x{9FFF}]{1,30}"
_WEIBO = (
    (rf"(?:回复)?@{_NAME}[:：]", " "),
    # Not in an e-mail address, nor where no space shows where the name ends and the post goes on.
    *[(rf"(^|[^A-Za-z0-9])(?:@{_NAME})+($|[\s)）])", r"\1 \2")] * 2,  # Matches share a space.
    (r"(^|[^A-Za-z0-9])@", r"\1 "),
    (r"#([^#\n]{1,64}?)(?:\[超话\])?#", r" \1 "),
    (r"(?:\.\.\.|…|\?)*\s*(?:展开全文|收起全文)[cd]?\s*$", ""),
    (r"[O¡]网页链接", " "),
)
_REPOST_CHAIN = r"(?s)//\s*@.*"
_NO_COMMENT = r"[\s.。]*(?:转发微博|轉發微博|(?i:repost))?[\s.。]*"

_MARK = "\x1f"  # A control character, which the tokenizer would drop anyway.


class Cleaner:
    """`mode` is basic, weibo, strict or none. Each of the first three adds to the one before."""

    def __init__(self, mode: str, replacements: Mapping[str, str]) -> None:
        self._mode = mode
        self._lacking = "[🇦-🇿]{2}"
        if singles := [source for source in replacements if len(source) == 1]:
            self._lacking += f"|[{listed(singles)}]"
        # Sorted hashes stand in for a lookup table, which a server would have to initialise.
        sources = np.array([_MARK, *replacements], object)
        targets = np.array(["", *replacements.values()], object)
        hashes = _hash(tf.constant(sources)).numpy()
        order = np.argsort(hashes)
        self._hashes, self._targets = hashes[order], targets[order]

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        # Google's code drops bytes that are not UTF-8, and the regular expressions need that too.
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="ignore")
        if self._mode == "none":
            return texts
        texts = tf.strings.regex_replace(texts, _MARK, "")
        texts = tf.strings.regex_replace(texts, "&(?:amp;)+", "&")  # Often escaped twice.
        texts = _substitute(texts, _NAMED_ENTITY, self._look_up)
        texts = _substitute(texts, _NUMBERED_ENTITY, _decode_numbers)
        texts = tf.strings.regex_replace(texts, _MARKUP, " ")
        texts = tf.strings.regex_replace(texts, _URL, " ")
        if self._mode != "basic":
            texts = _clean_weibo(texts)
        texts = _substitute(texts, self._lacking, self._look_up)
        if self._mode == "strict":
            texts = tf.strings.regex_replace(texts, f"[{ASCII_SYMBOLS}{category('P', 'Nd')}]+", " ")
        return texts

    def _look_up(self, matches: tf.Tensor) -> tf.Tensor:
        hashes = _hash(matches)
        places = tf.minimum(tf.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        found = tf.gather(self._hashes, places) == hashes
        return tf.where(found, tf.gather(self._targets, places), matches)


def _hash(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, 2**63 - 1)


def _substitute(
    texts: tf.Tensor, pattern: str, convert: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Like `re.sub` with a function, which here takes all the matches at once."""
    marked = tf.strings.regex_replace(texts, pattern, rf"{_MARK}\0{_MARK}")
    parts = tf.strings.split(marked, _MARK)
    places = tf.where(positions(parts.row_lengths()) % 2 == 1)
    converted = convert(tf.gather_nd(parts.flat_values, places))
    flat = tf.tensor_scatter_nd_update(parts.flat_values, places, converted)
    return tf.strings.unsorted_segment_join(flat, parts.value_rowids(), tf.size(texts))


def _decode_numbers(entities: tf.Tensor) -> tf.Tensor:
    digits = tf.strings.regex_replace(entities, "[&#;]", "")
    # The float parser is the one that reads hexadecimal.
    numbers = tf.strings.to_number(tf.strings.regex_replace(digits, "^[xX]", "0x"), tf.float64)
    points = tf.maximum(tf.cast(numbers, tf.int32), ord(" "))
    return tf.strings.unicode_encode(points[:, None], "UTF-8")


def _clean_weibo(texts: tf.Tensor) -> tf.Tensor:
    own_words = tf.strings.regex_replace(texts, _REPOST_CHAIN, "")
    # A repost without a comment has only the chain to go by.
    chain = tf.strings.regex_replace(texts, r"//\s*@", " @")
    texts = tf.where(tf.strings.regex_full_match(own_words, _NO_COMMENT), chain, own_words)
    for pattern, replacement in _WEIBO:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts
