import sys
import unicodedata

import pytest
import tensorflow as tf
from bert_tf.text.tokenizer import Tokenizer
from hypothesis import given, settings
from hypothesis import strategies as st
from official.nlp.tools import tokenization

from bert_tf.errors import UsageError
from bert_tf.text.vocabulary import Vocabulary
from tests import support

TRICKY = (
    "aAbΣσςİıßẞǅéÉ\u0301\u0323ｗＷ１¼…—“”'#$^`·好差豈𠮷한が"
    " \t\n\r\x00\x0b\x1c\x85\xa0\u200b\u2028\u3000\ufffd😡\ufe0f"
)


def reference(path, lower_case):
    tokenizer = tokenization.FullTokenizer(str(path), lower_case)
    tokenizer.wordpiece_tokenizer.max_input_chars_per_word = 200  # Google's; Model Garden has 400.
    return lambda text: tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text))


@pytest.fixture(scope="module", params=[True, False], ids=["lower-cased", "cased"])
def pair_of_tokenizers(request, tmp_path_factory):
    extra = [prefix + x for x in "σςßıｗ¼éΣAÉ한ᄒ😡\u0301" for prefix in ("", "##")]
    # As in Google's Chinese file, two tokens are U+2028; and one is there twice.
    tokens = [*support.TOKENS, *extra, "\u2028", "##\u2028", "好", "ab", "##ba"]
    path = tmp_path_factory.mktemp("vocabulary") / "vocab.txt"
    path.write_text("\n".join(tokens) + "\n", "utf-8")
    ours = Tokenizer(Vocabulary.parse(path.read_bytes(), "vocab.txt"), request.param)
    traced = tf.function(ours.__call__, input_signature=[tf.TensorSpec([None], tf.string)])
    return traced, reference(path, request.param)


@settings(max_examples=150)
@given(st.lists(st.text(st.sampled_from(TRICKY)) | st.text(), min_size=1, max_size=20))
def test_ids_equal_the_reference_on_any_string(pair_of_tokenizers, texts):
    ours, theirs = pair_of_tokenizers
    assert ours(tf.constant(texts)).to_list() == [theirs(text) for text in texts]


def test_a_word_over_200_characters_is_unknown(pair_of_tokenizers):
    ours, theirs = pair_of_tokenizers
    texts = [letter * count for letter in "a😡" for count in (200, 201)]
    assert ours(tf.constant(texts)).to_list() == [theirs(text) for text in texts]
    assert [len(theirs(text)) for text in texts] == [200, 1, 200, 1]


@pytest.mark.parametrize("lower_case", [True, False])
def test_every_character_is_split_and_folded_as_the_reference_does(tiny_vocabulary, lower_case):
    points = [p for p in range(sys.maxunicode + 1) if not 0xD800 <= p <= 0xDFFF]
    points = [p for p in points if p < 0x32400 or 0xE0000 <= p < 0xE0200]  # The rest is unassigned.
    tokenizer, basic = (
        Tokenizer(tiny_vocabulary, lower_case),
        tokenization.BasicTokenizer(lower_case),
    )
    texts = [f"a{chr(point)}b" for point in points]
    for text, words in zip(
        texts, tokenizer.words(tokenizer.normalize(tf.constant(texts))).to_list(), strict=True
    ):
        ours, theirs = [word.decode() for word in words], basic.tokenize(text)
        if ours != theirs:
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
    ours = Tokenizer(Vocabulary.parse(path.read_bytes(), "vocab.txt"), True)(tf.constant(texts))
    assert ours.to_list() == list(map(reference(path, True), texts))


def test_the_chinese_vocabulary_has_21128_tokens_and_no_capitals(chinese_vocabulary):
    assert len(chinese_vocabulary.tokens) == 21128
    assert chinese_vocabulary.lower_case(None) is True


def test_a_casing_flag_that_contradicts_the_vocabulary_is_refused(tiny_vocabulary):
    cased = Vocabulary((*tiny_vocabulary.tokens, "WiFi"))
    assert cased.lower_case(None) is False
    with pytest.raises(UsageError, match="no capitals"):
        tiny_vocabulary.lower_case(False)
    with pytest.raises(UsageError, match="cased"):
        cased.lower_case(True)


def test_a_vocabulary_saved_on_windows_is_the_same(tiny_vocabulary):
    saved = b"\xef\xbb\xbf" + tiny_vocabulary.to_bytes().replace(b"\n", b"\r\n")
    assert Vocabulary.parse(saved, "vocab.txt").sha256 == tiny_vocabulary.sha256
