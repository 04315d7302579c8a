"""Both engines, held to Google's tokenizer."""

import functools
import sys
import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from official.nlp.tools import tokenization

from bert_tf.text.graph_engine import GraphEncoder
from bert_tf.text.library_engine import LibraryTokenizer
from bert_tf.text.settings import TextSettings
from bert_tf.text.vocabulary import parse_vocabulary
from tests import support
from tests.text.engines import ENGINES, TRICKY_TEXT, rows


def checker(path, lower_case):
    """Gives a function that compares both engines with the reference, and returns the ids."""
    reference = tokenization.FullTokenizer(str(path), lower_case)
    reference.wordpiece_tokenizer.max_input_chars_per_word = 200  # Google's; Model Garden has 400.
    # Chinese has few distinct words, and the reference takes long over each.
    basic, wordpiece = reference.basic_tokenizer, reference.wordpiece_tokenizer
    for name in ("_is_chinese_char", "_run_strip_accents", "_run_split_on_punc"):
        setattr(basic, name, functools.cache(getattr(basic, name)))
    wordpiece.tokenize = functools.cache(wordpiece.tokenize)
    chosen = TextSettings(parse_vocabulary(path.read_bytes(), path.name), lower_case)
    engines = {name: engine(chosen) for name, engine in ENGINES.items()}

    def check(texts):
        expected = [reference.convert_tokens_to_ids(reference.tokenize(text)) for text in texts]
        for name, engine in engines.items():
            assert rows(*engine.tokenize(texts)) == expected, name
        return expected

    return check


@pytest.fixture(scope="module", autouse=True)
def quicker_reference():
    """The reference asks the same of each character again and again, in pure Python."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_is_whitespace", "_is_control", "_is_punctuation"):
            patch.setattr(tokenization, name, functools.cache(getattr(tokenization, name)))
        yield


@pytest.fixture(scope="module", params=[True, False], ids=["lower-cased", "cased"])
def check(request, tmp_path_factory):
    extra = [prefix + x for x in "σςßıｗ¼éΣAÉ한ᄒ😡\u0301" for prefix in ("", "##")]
    # As in Google's Chinese file, two tokens are U+2028; and one is there twice.
    tokens = [*support.TOKENS, *extra, "\u2028", "##\u2028", "好", "ab", "##ba"]
    path = tmp_path_factory.mktemp("vocabulary") / "vocab.txt"
    path.write_text("\n".join(tokens) + "\n", "utf-8")
    return checker(path, request.param)


@settings(max_examples=100)
@given(st.lists(TRICKY_TEXT, min_size=1, max_size=20))
def test_ids_equal_the_reference_on_any_string(check, texts):
    check(texts)


def test_a_word_over_200_characters_is_unknown(check):
    ids = check([letter * count for letter in "a😡" for count in (200, 201)])
    assert list(map(len, ids)) == [200, 1, 200, 1]


@pytest.mark.parametrize("lower_case", [True, False])
def test_every_character_is_split_and_folded_as_the_reference_does(tiny_vocabulary, lower_case):
    points = [p for p in range(sys.maxunicode + 1) if not 0xD800 <= p <= 0xDFFF]
    points = [p for p in points if p < 0x32400 or 0xE0000 <= p < 0xE0200]  # The rest is unassigned.
    texts = [f"a{chr(point)}b" for point in points]
    expected = list(map(tokenization.BasicTokenizer(lower_case).tokenize, texts))
    library = LibraryTokenizer(tiny_vocabulary, lower_case)
    assert [library.split_words(text).split() for text in texts] == expected

    graph = GraphEncoder(TextSettings(tiny_vocabulary, lower_case)).tokenizer
    words = graph.words(graph.normalize(tf.constant(texts)))
    joined = tf.strings.reduce_join(words, axis=1, separator=" ").numpy()
    for text, spaced, theirs in zip(texts, joined, expected, strict=True):
        if (ours := spaced.decode().split(" ")) != theirs:
            # Python and TensorFlow fold some recent characters differently. Either way they are one
            # word of characters that Unicode 3.2 lacked, as the vocabularies do: an [UNK].
            for (word,) in (ours, theirs):
                assert unicodedata.ucd_3_2_0.category(word[1]) == "Cn", ascii(text)


@pytest.mark.parametrize(
    ("pattern", "vocabulary"),
    [
        *(
            (p, "chinese_L-12_H-768_A-12")
            for p in ("*.csv", "ecisa/*", "chnsenticorp/*", "thucnews/*")
        ),
        *((p, "mrpc") for p in ("sst2/*", "google_bert/mrpc/dev.tsv")),
    ],
)
def test_ids_equal_the_reference_on_every_line_of_the_public_data(public_data, pattern, vocabulary):
    path = public_data / "google_bert" / vocabulary / "vocab.txt"
    texts = [x for file in public_data.glob(pattern) for x in file.read_text("utf-8").split("\n")]
    assert len(texts) > 400
    checker(path, True)(list(dict.fromkeys(texts)))
