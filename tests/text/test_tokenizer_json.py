import random

import pytest
import tokenizers

from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.tokenizer_json import agreement, tokenizer_json
from tests.text.engines import MODES, VOCABULARIES, messy_texts, text_settings

TEXTS = [
    "",
    "<br> \u200b",
    '<P class="a">好<br/>吃</p><!-- a\nb --><script>x</script>ab',
    "a<b 且 c>d <红楼>",
    "&ldquo;好&rdquo;&nbsp;&amp;amp;lt;b&gt; &#39;&#x27;&#10;&#38;lt; &nosuch;",
    "见http://t.cn/A6x?b=1很差 好www.a.b/c hhhwww.a",
    "“好”……😡👍🏻① 🇺🇸🇨🇳",
    "WiFi É AΣ AΣA a\ue000b a\x00b\u2028c",
    "a [SEP] </s> <s> [UNK]",
    "太好了//@甲:真的吗\n//@乙:假的",
    "转发微博//@甲:太差了// @乙:同意",
    "回复@小店：很差 @甲@乙 a@example.com @丙",
    "#好#一起#差[超话]# #1\n很长...展开全文c\n",
    "a" * 201,
    "好差" * 100,
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_the_file_gives_our_ids_under_each_rule(vocabulary, mode):
    settings = text_settings(vocabulary, mode)
    plain = tokenizers.Tokenizer.from_str(tokenizer_json(settings).decode()).compile()
    ours = LibraryEncoder(settings)
    for text in TEXTS:
        assert plain.encode(text).ids == ours([text]).input_ids.tolist(), text


def test_the_file_gives_our_ids_for_nearly_all_messy_texts():
    settings = text_settings("uncased", "weibo")
    assert agreement(tokenizer_json(settings), settings, messy_texts(random.Random(0), 1000)) > 0.97


@pytest.mark.parametrize("truncation", ["head", "tail"])
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_the_file_frames_and_truncates_pairs(vocabulary, truncation):
    settings = text_settings(vocabulary, max_seq_length=12, pair=True, truncation=truncation)
    long = ",".join("123456789")
    first, second = ["1", long, "1,", long], ["2", "3", long, long[:-2]]
    assert agreement(tokenizer_json(settings), settings, first, second) == 1


def test_agreement_counts_the_texts_that_the_file_gets_wrong():
    settings = text_settings("uncased", "basic")
    uncleaned = tokenizer_json(text_settings("uncased"))
    assert agreement(uncleaned, settings, ["好", "<b>好", "差\ud800", "好差"]) == 0.75
    assert agreement(uncleaned, settings, []) == 1


def test_the_file_gives_our_ids_on_a_sample_of_the_public_sets(public_texts, chinese_vocabulary):
    settings, rng = text_settings(chinese_vocabulary, "basic"), random.Random(0)
    sample = [x for texts in public_texts.values() for x in rng.sample(texts, min(len(texts), 150))]
    assert agreement(tokenizer_json(settings), settings, sample) >= 0.995
