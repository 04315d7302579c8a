"""The two engines, held to each other."""

import random
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bert_tf.text import library_engine
from bert_tf.text.library_engine import LibraryEncoder
from tests import support
from tests.text.engines import (
    ENGINES,
    MODES,
    TRICKY_TEXT,
    VOCABULARIES,
    Graph,
    messy_texts,
    rows,
    text_settings,
)


def differences(texts, ours, theirs):
    return [text for text, a, b in zip(texts, ours, theirs, strict=True) if a != b][:5]


def assert_same_tokens(graph, library, texts):
    ours, theirs = graph.tokenize(texts), library.tokenize(texts)
    if not all(map(np.array_equal, ours, theirs)):
        pytest.fail(f"Other ids for {differences(texts, rows(*ours), rows(*theirs))}")


def assert_same_sequences(ours, theirs):
    for left, right in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(left, right, strict=True)


def test_the_engines_agree_on_every_public_text_in_each_mode(public_texts, chinese_vocabulary):
    texts = list({text for texts in public_texts.values() for text in texts})
    assert len(texts) > 100_000
    cleaned = set()
    for mode in MODES:
        graph, library = (x(text_settings(chinese_vocabulary, mode)) for x in ENGINES.values())
        ours = library.clean(texts)
        assert not differences(texts, ours, graph.clean(texts)), mode
        cleaned.update(ours)
    # The ids follow from the cleaned text, which is often the same in several modes.
    graph, library = (x(text_settings(chinese_vocabulary)) for x in ENGINES.values())
    texts = list(cleaned)
    for start in range(0, len(texts), 2000):
        assert_same_tokens(graph, library, texts[start : start + 2000])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_the_engines_agree_on_messy_texts(vocabulary, mode):
    graph, library = (engine(text_settings(vocabulary, mode)) for engine in ENGINES.values())
    texts = messy_texts(random.Random(f"{vocabulary} {mode}"), 1500)
    assert not differences(texts, library.clean(texts), graph.clean(texts))
    assert_same_tokens(graph, library, texts)


@pytest.fixture(scope="module", params=VOCABULARIES)
def both_engines(request):
    return [engine(text_settings(request.param, "weibo")) for engine in ENGINES.values()]


@settings(max_examples=40)
@given(st.lists(TRICKY_TEXT, max_size=8))
def test_the_engines_agree_on_any_strings_or_none(both_engines, texts):
    graph, library = both_engines
    assert_same_sequences(graph(texts), library(texts))


@pytest.mark.parametrize("truncation", ["head", "tail", "head_tail"])
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_the_engines_agree_on_truncated_texts_and_pairs(vocabulary, truncation):
    chosen = text_settings(vocabulary, max_seq_length=14, truncation=truncation)
    graph, library = Graph(chosen), LibraryEncoder(chosen)
    texts = messy_texts(random.Random(0), 300)
    for segments in ([texts], [texts, texts[::-1]]):
        assert_same_sequences(graph(*segments), library(*segments))


def test_long_runs_of_combining_marks_are_broken_up_and_leave_the_ids_alone(monkeypatch):
    sorted_runs, normalize = [], unicodedata.normalize

    def recording(form, text):
        sorted_runs.extend(text.split("\u034f"))
        return normalize(form, text)

    graph, library = (engine(text_settings("uncased")) for engine in ENGINES.values())
    monkeypatch.setattr(unicodedata, "normalize", recording)
    for engine in (graph, library):
        ids, _ = engine.tokenize(["go" + "\u0301\u0323" * 1000 + "od"])
        assert ids.tolist() == [VOCABULARIES["uncased"].ids["good"]]
    assert max(map(len, sorted_runs)) < 300


def test_the_engines_decode_every_kind_of_numbered_entity_alike():
    edges = [0, 0x80, 0xD800, 0xE000, 0xFDD0, 0xFDF0, 0x10000, 0x20000, 0x110000, 9_999_990]
    points = [max(edge + step, 0) for edge in edges for step in range(-3, 40)]
    texts = [f"&#{point};&#x{point:x};&#X{point:X};" for point in points]
    graph, library = (engine(text_settings("byte_pairs", "basic")) for engine in ENGINES.values())
    assert library.clean(texts) == graph.clean(texts)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_a_text_with_nothing_to_see_has_no_tokens(vocabulary, engine):
    texts = ["", " \n\u3000", "<br>", "&nbsp;", "\u200b\ufeff\x00", "\ud800", " a", "\u200ba"]
    _, lengths = ENGINES[engine](text_settings(vocabulary, "basic")).tokenize(texts)
    assert (lengths > 0).tolist() == [False] * 6 + [True] * 2


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_a_typed_separator_is_text(vocabulary, engine):
    chosen = text_settings(vocabulary)
    ids, _ = ENGINES[engine](chosen).tokenize([f"a {chosen.vocabulary.separator} b"])
    assert len(ids) > 3
    assert chosen.vocabulary.separator_id not in ids


@pytest.mark.parametrize(("vocabulary", "expected"), [("uncased", 10), ("byte_pairs", 11)])
def test_full_lengths_count_special_tokens_and_ignore_truncation(vocabulary, expected):
    encoder = LibraryEncoder(text_settings(vocabulary, max_seq_length=6))
    assert encoder.full_lengths(["1,2,3", "1"]).tolist() == [7, 3]
    assert encoder.full_lengths(["1,2,3", "1"], ["4,", ""]).tolist() == [expected, 3]


def test_threads_can_share_the_library_engine(monkeypatch):
    batches = [messy_texts(random.Random(seed), 100) for seed in range(16)]
    expected = list(map(LibraryEncoder(text_settings("uncased", "strict")), batches))
    # The tables of characters are the one thing that changes. Make them change all the time.
    monkeypatch.setattr(library_engine, "_MOST_CACHED_CHARACTERS", 5)
    with ThreadPoolExecutor(8) as pool:
        shared = pool.map(LibraryEncoder(text_settings("uncased", "strict")), batches)
    for ours, theirs in zip(shared, expected, strict=True):
        assert_same_sequences(ours, theirs)


def test_the_library_engine_starts_without_heavy_imports_or_a_scan_of_unicode():
    script = """
import sys
from bert_tf.text import characters, library_engine, settings, tokenizer_json, vocabulary
tiny = vocabulary.WordPieceVocabulary(("[UNK]", "[CLS]", "[SEP]"))
library_engine.LibraryEncoder(settings.TextSettings(tiny, True, clean="strict"))(["<b>好！"])
assert not {"tensorflow", "keras", "pandas", "emoji"} & set(sys.modules)
assert not characters._all_categories.cache_info().misses
"""
    subprocess.run([sys.executable, "-c", script], cwd=support.ROOT, check=True)
