import dataclasses
import functools
import random
import re

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from bert_tf.text import cleaning
from bert_tf.text.graph_engine import TEXTS, GraphCleaner, GraphEncoder
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.vocabulary import WordPieceVocabulary
from tests import support
from tests.text.engines import ENGINES, FRAGMENTS, rows, text_settings


@pytest.fixture(scope="module", params=ENGINES)
def encoder(request):
    return functools.cache(lambda mode: ENGINES[request.param](text_settings("uncased", mode)))


@pytest.fixture
def clean(encoder):
    return lambda text, mode="basic": " ".join(encoder(mode).clean([text])[0].split())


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
def test_basic_removes_markup_and_spells_out_what_the_vocabulary_lacks(clean, text, cleaned):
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
def test_basic_leaves_ordinary_text_alone(clean, text):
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
def test_weibo_also_removes_names_reposts_topic_marks_and_tails(clean, text, cleaned, capfd):
    assert clean(text, "weibo") == cleaned
    assert not capfd.readouterr().err  # RE2 complains there of a pattern that is too large.


def test_strict_also_removes_punctuation_and_digits(clean):
    assert clean("@甲 等了2个小时，１００分？“差”😡!", "strict") == "等了 个小时 分 差 怒火中烧"


def test_none_changes_nothing_but_lone_surrogates(clean):
    assert clean("<b>“好”</b>&amp;😡", "none") == "<b>“好”</b>&amp;😡"
    assert clean("\udcff好\ud83d", "none") == "好"


def test_the_graph_drops_bytes_that_are_not_utf8():
    broken = tf.constant([b"\xff" + "好".encode() + b"\xe5"])
    assert GraphCleaner("none", {})(broken).numpy()[0].decode() == "好"


def test_hiding_unclosed_openers_does_not_change_what_is_removed(encoder):
    rng = random.Random(0)
    texts = ["".join(rng.choices(FRAGMENTS[0], k=rng.randrange(20))) for _ in range(3000)]
    in_one_pass = re.compile(cleaning._MARKUP.pattern, re.ASCII)
    assert encoder("basic").clean(texts) == [in_one_pass.sub(" ", text) for text in texts]


@pytest.mark.parametrize("opener", ["<!--", "<script ", "<STYLE "])
def test_the_search_for_markup_meets_no_unclosed_opener(opener, monkeypatch):
    """From each one it would read on to the end of the text, which takes quadratic time."""
    (branch,) = (x for x in cleaning._BASIC if cleaning._MARKUP in getattr(x, "then", ()))
    before = branch.then[: branch.then.index(cleaning._MARKUP)]
    up_to_the_search = [dataclasses.replace(branch, then=before)]
    monkeypatch.setattr(cleaning, "cleaning_rules", lambda *_: up_to_the_search)
    closed = f"{opener}--></script></style>"
    for engine in ENGINES.values():
        (hidden,) = engine(text_settings("uncased")).clean([closed + f"{opener}<b>" * 50])
        assert hidden.startswith(closed)
        assert hidden.count(opener) == 1


@pytest.fixture(scope="module")
def strict_graph():
    cleaner = GraphEncoder(text_settings("uncased", "strict")).cleaner
    return tf.function(cleaner.__call__, input_signature=[TEXTS], autograph=False)


@settings(max_examples=40)
@given(st.lists(st.text("&#x;<>/@b 09f😡🇨\x1f好") | st.binary(), min_size=1, max_size=8))
def test_any_text_is_cleaned_to_utf8_whatever_its_neighbours(strict_graph, texts):
    texts = [*texts, "&#9999999;&#xD800;&#0;"]
    together = strict_graph(tf.constant(texts)).numpy()
    assert together[0] == strict_graph(tf.constant(texts[:1])).numpy()[0]
    assert len([text.decode() for text in together]) == len(texts)


def test_angry_and_loving_faces_differ_under_the_real_vocabulary(chinese_vocabulary):
    basic = LibraryEncoder(text_settings(chinese_vocabulary, "basic"))
    angry, loving, marks = rows(*basic.tokenize(["服务😡", "服务😍", "“好”……—"]))
    assert angry != loving
    assert chinese_vocabulary.ids["[UNK]"] not in angry + loving + marks


def test_emoji_become_english_for_an_english_vocabulary():
    english = WordPieceVocabulary(tuple(token for token in support.TOKENS if token.isascii()))
    assert cleaning.build_replacements(english, lower_case=True)["😡"] == " enraged face "
