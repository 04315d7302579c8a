"""The graph engine behind the library engine's interface, and settings for tests to run them on."""

import functools
import json

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

from bert_tf.text.cleaning import build_replacements
from bert_tf.text.graph_engine import TEXTS, GraphEncoder
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.settings import Sequences, TextSettings
from bert_tf.text.vocabulary import BytePairVocabulary, WordPieceVocabulary
from tests import support

MODES = ("none", "basic", "weibo", "strict")


class Graph:
    def __init__(self, settings):
        self.encoder = encoder = GraphEncoder(settings)
        traced = functools.partial(tf.function, autograph=False)
        self._clean = traced(encoder.cleaner.__call__, input_signature=[TEXTS])
        self._tokenize = traced(encoder.tokenizer.__call__, input_signature=[TEXTS])

    def __call__(self, *segments):
        return self.frame(*map(self.tokenize, segments))

    def clean(self, texts):
        return [text.decode() for text in self._clean(_tensor(texts)).numpy()]

    def tokenize(self, texts):
        ids = self._tokenize(self._clean(_tensor(texts)))
        return ids.flat_values.numpy(), ids.row_lengths().numpy()

    def frame(self, *segments):
        framed = self.encoder.frame(*(tf.RaggedTensor.from_row_lengths(*x) for x in segments))
        return Sequences(*(tensor.numpy() for tensor in framed))


ENGINES = {"graph": Graph, "library": LibraryEncoder}


def _tensor(texts):
    return tf.constant([text.encode(errors="surrogatepass") for text in texts], tf.string)


def rows(values, lengths):
    values, ends = values.tolist(), np.cumsum(lengths).tolist()
    return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _byte_pairs():
    """Every byte, as GPT-2 spells them, and two merges."""
    spellings = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    tokens = [*special, *spellings, "Ġa", "ab"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    definition = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": x, "special": True, **flags} for i, x in enumerate(special)
        ],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": ["Ġ a", "a b"],
        },
    }
    return BytePairVocabulary(json.dumps(definition).encode())


_PIECES = [prefix + x for x in "σςßıｗ¼한ᄒ\u0301" for prefix in ("", "##")]
_CAPITALS = [prefix + x for x in "AZÉΣ" for prefix in ("", "##")]
VOCABULARIES = {
    "uncased": WordPieceVocabulary((*support.TOKENS, *_PIECES, "👍", "：", "（", "）")),
    "cased": WordPieceVocabulary((*support.TOKENS, *_PIECES, *_CAPITALS)),
    "byte_pairs": _byte_pairs(),
}


@functools.cache
def _replacements(vocabulary):
    return build_replacements(vocabulary, vocabulary.lower_case(None))


def text_settings(vocabulary, clean="none", **more):
    """`vocabulary` may be a key of VOCABULARIES."""
    vocabulary = VOCABULARIES.get(vocabulary, vocabulary)
    replacements = {} if clean == "none" else _replacements(vocabulary)
    lower_case = vocabulary.lower_case(None)
    return TextSettings(vocabulary, lower_case, clean=clean, replacements=replacements, **more)


TRICKY_CHARACTERS = (
    "aAbΣσςİıßẞǅéÉ\u0301\u0323ｗＷ１¼…—“”'#$^`·好差豈𠮷한が"
    " \t\n\r\x00\x0b\x1c\x85\xa0\u200b\u2028\u3000\ufffd😡\ufe0f"
)
_MARKUP = '<!-- --> <script </SCRIPT> <style </style> <b> <a x=" "> <!doctype < > - / \' a'
_ENTITIES = "& amp; &amp; &lt; &nbsp; &nosuch; &# x 60 1F D800 FFFE ; http:// www. [SEP] </s>"
_WEIBO = "// @ 甲 回复 ： ) # [超话] 展开全文 c ... ? O网页链接 转发微博 Repost 。 🇨 🇳 🏻 ①"
# Uniformly random characters would almost never set off a rule.
FRAGMENTS = [
    [*fragments, " ", "\n", "好"]
    for fragments in (
        *map(str.split, (_MARKUP, _ENTITIES, _WEIBO)),
        TRICKY_CHARACTERS + "\x1f\ud800",
    )
]
TRICKY_TEXT = st.text(st.sampled_from(TRICKY_CHARACTERS)) | st.text()


def messy_texts(rng, count):
    """Each is drawn from one family of fragments, or from all."""
    families = [*FRAGMENTS, [fragment for family in FRAGMENTS for fragment in family]]
    return ["".join(rng.choices(rng.choice(families), k=rng.randrange(16))) for _ in range(count)]
