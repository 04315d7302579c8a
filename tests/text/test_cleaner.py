import functools

import pytest
import tensorflow as tf
from bert_tf.text.cleaner import Cleaner
from bert_tf.text.replacements import build_replacements
from bert_tf.text.tokenizer import Tokenizer
from hypothesis import given, settings
from hypothesis import strategies as st

from bert_tf.text.vocabulary import Vocabulary
from tests import support


@functools.cache
def cleaner(mode):
    vocabulary = Vocabulary((*support.TOKENS, "👍", "：", "（", "）"))
    return Cleaner(mode, build_replacements(vocabulary, lower_case=True))


def clean(text, mode="basic"):
    return " ".join(cleaner(mode)(tf.constant([text])).numpy()[0].decode().split())


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("<b>太咸</b>&amp;太油", "太咸 &太油"),
        ('<p class="a" id=x>好<br/>吃</P><img src="a.png" alt>', "好 吃"),
        ("<script>if (a<b) x()</script>好<!-- 注释 -->", "好"),
        ("&ldquo;好&rdquo;&nbsp;&#22909;&#x597D;&amp;hellip;", '"好" 好好...'),
        ("&lt;br&gt;好", "好"),
        ("见http://t.cn/A6x?b=1&c=2很差", "见 很差"),
        ("看www.example.com/a，很差", "看 ，很差"),
        ("“新鲜”得……——‘嗯’", "\"新鲜\"得......--'嗯'"),
        ("服务😡", "服务 怒火中烧"),
        ("服务&#128545;", "服务 怒火中烧"),
        ("好👍🏻", "好👍"),
        ("𝐠𝐨𝐨𝐝①", "good1"),
        ("🇨🇳", "中国"),
    ],
)
def test_basic_removes_markup_and_spells_out_what_the_vocabulary_lacks(text, cleaned):
    assert clean(text) == cleaned


@pytest.mark.parametrize(
    "text",
    [
        "3<5 但 7>2",
        "a<b 且 c>d",
        "if a<b and c>d",
        "<荐书> 喜欢<红楼>",
        "<Harry Potter> 好看",
        "AT&T 和 R&D; &nosuch; &#;",
        "hhhwww.好笑",
        "@客服 #差评# 50%//好",
        ">_< <3",
    ],
)
def test_basic_leaves_ordinary_text_alone(text):
    assert clean(text) == text


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("太好了//@甲_1:真的吗//@乙:假的", "太好了"),
        ("转发微博//@甲:太差了//@乙:同意", "转发微博 太差了 同意"),
        ("回复@小店：很差 @甲@乙 你们看", "很差 你们看"),
        ("#武汉加油#一起努力#考研[超话]#", "武汉加油 一起努力 考研"),
        ("太暖心了?展开全文c", "太暖心了"),
        ("很长...展开全文", "很长"),
        ("写信到 a@example.com [泪]", "写信到 a@example.com [泪]"),
        ("叫了半天@客服没人理，太差", "叫了半天 客服没人理，太差"),
    ],
)
def test_weibo_also_removes_names_reposts_topic_marks_and_tails(text, cleaned, capfd):
    assert clean(text, "weibo") == cleaned
    assert not capfd.readouterr().err  # RE2 complains there of a pattern that is too large.


def test_strict_also_removes_punctuation_and_digits():
    assert clean("@甲 等了2个小时，１００分？“差”😡!", "strict") == "等了 个小时 分 差 怒火中烧"


def test_none_changes_nothing_but_broken_bytes():
    assert clean("<b>“好”</b>&amp;😡", "none") == "<b>“好”</b>&amp;😡"
    assert clean(b"\xff" + "好".encode() + b"\xe5", "none") == "好"


@settings(max_examples=40)
@given(st.lists(st.text("&#x;<>/@b 09f😡🇨\x1f好") | st.binary(), min_size=1, max_size=8))
def test_any_text_is_cleaned_to_utf8_whatever_its_neighbours(texts):
    texts = [*texts, "&#9999999;&#xD800;&#0;"]
    together = cleaner("strict")(tf.constant(texts)).numpy()
    assert together[0] == cleaner("strict")(tf.constant(texts[:1])).numpy()[0]
    assert len([text.decode() for text in together]) == len(texts)


def test_angry_and_loving_faces_differ_under_the_real_vocabulary(chinese_vocabulary):
    basic = Cleaner("basic", build_replacements(chinese_vocabulary, lower_case=True))
    texts = tf.constant(["服务😡", "服务😍", "“好”……—"])
    angry, loving, marks = Tokenizer(chinese_vocabulary, True)(basic(texts)).to_list()
    assert angry != loving
    assert chinese_vocabulary.ids["[UNK]"] not in angry + loving + marks


def test_emoji_become_english_for_an_english_vocabulary():
    english = Vocabulary(tuple(token for token in support.TOKENS if token.isascii()))
    assert build_replacements(english, lower_case=True)["😡"] == " enraged face "
