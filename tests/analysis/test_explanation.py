import dataclasses
import sys

import numpy as np
import pytest
from scipy import special

from bert_tf import api, explain
from bert_tf.analysis.alignment import NOWHERE, Aligner
from bert_tf.analysis.explanation import Explainer, Explanation, Span
from bert_tf.cli.explanation_text import show_explanation
from bert_tf.errors import UsageError
from bert_tf.text.graph_engine import GraphEncoder, pad
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.training.run import Run
from tests import support

REVIEWS = support.reviews(30, seed=5)


@pytest.fixture(scope="module")
def run(tiny_run):
    return Run.open(str(tiny_run))


@pytest.fixture(scope="module")
def explainer(run):
    return Explainer(run)


@pytest.fixture(scope="module")
def explained(explainer):
    return {text: explainer.explain(text) for text in REVIEWS["text"]}


def seen(settings, *texts):
    """Each text, with a dot for every character that no token came from."""
    import tensorflow as tf

    encoder = GraphEncoder(settings)
    aligned = Aligner(LibraryEncoder(settings))(texts)
    for name, expected in pad(encoder(*(tf.constant([text]) for text in texts))).items():
        np.testing.assert_array_equal(aligned.inputs[name], expected)
    assert (aligned.sources[[0, -1]] == NOWHERE).all()
    counts = aligned.by_piece(np.ones(len(aligned.sources)))
    return [
        "".join(piece if n else "·" * len(piece) for piece, n in zip(pieces, part, strict=True))
        for pieces, part in zip(aligned.pieces, counts, strict=True)
    ]


def test_the_answer_is_the_predictors(explainer, tiny_predictor):
    text = "今天的菜很<b>好</b>，WiFi 也棒😍"
    found, expected = explainer.explain(text), tiny_predictor.predict(text).iloc[0]
    assert found.label == expected["predicted_label"]
    assert found.confidence == pytest.approx(expected["confidence"], abs=1e-5)


def test_bfloat16_gives_nearly_the_same_scores(explained, run):
    rounding, errors = Explainer(run, "bfloat16"), []
    for text, found in explained.items():
        exact, rounded = (
            np.array([span.score for span in one.segments[0]])
            for one in (found, rounding.explain(text))
        )
        errors.append(np.abs(rounded - exact).max() / exact.max())
    assert 0 < max(errors) <= 0.05


def test_the_characters_that_decide_the_label_score_highest(explained):
    hits = 0
    for found, label in zip(explained.values(), REVIEWS["label"], strict=True):
        top = max(found.segments[0], key=lambda span: span.score)
        hits += top.text in support.CUES[label]
    assert hits >= 25


def test_scores_add_up_to_the_gain_in_log_odds_over_masked_text(explainer, run):
    found = explainer.explain("今天好棒", steps=300)
    rows = [["[CLS]", *middle, "[SEP]"] for middle in ("今天好棒", ["[MASK]"] * 4)]
    ids = np.array([[support.TOKENS.index(token) for token in row] for row in rows], np.int32)
    inputs = {"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": 0 * ids}
    logits = np.array(run.load_model()(inputs), float) / run.record["temperature"]
    odds = special.logit(special.softmax(logits, axis=1)[:, run.task.labels.index(found.label)])
    total = sum(span.score for span in found.segments[0])
    assert total == pytest.approx(odds[0] - odds[1], abs=0.02)


@pytest.mark.parametrize(
    "text",
    [" 好\r\n\t差 ", "<br>好", "\x00\ud800好", "e\u0301&amp;lt;👨‍👩‍👧🇨🇳", "好 <i>差</i>" * 3000],
    ids=["spaces", "markup", "unreadable", "clusters", "long"],
)
def test_spans_join_into_what_was_typed(explainer, text):
    (spans,) = explainer.explain(text).segments
    assert "".join(span.text for span in spans) == text
    assert np.isfinite([span.score for span in spans]).all()


@pytest.mark.parametrize(
    ("changes", "texts", "expected"),
    [
        ({}, ['<a title="好">好</a>😡&lt;'], ["·············好····😡&lt;"]),
        ({"clean": "weibo"}, ["@好菜:好菜//@我:好菜"], ["····好菜·······"]),
        ({"max_seq_length": 5}, ["好好好好好<p>"], ["好好好·····"]),
        ({"max_seq_length": 5, "truncation": "tail"}, ["<p>好好好好好"], ["·····好好好"]),
        (
            {"max_seq_length": 6, "truncation": "head_tail"},
            ["好" * 9 + "<p>"],
            ["好·····好好好···"],
        ),
        ({"max_seq_length": 8, "pair": True}, ["今天很好了", "Goodness"], ["今天很··", "Goodness"]),
        ({"pair": True}, ["好", ""], ["好", ""]),
    ],
)
def test_removed_and_truncated_text_has_no_token(run, changes, texts, expected):
    assert seen(dataclasses.replace(run.task.text, **changes), *texts) == expected


def test_attention_maps_are_the_encoders(explainer, run):
    found = explainer.attention("很好", layer=2, head=1)
    assert list(found.index) == ["[CLS]", "很", "好", "[SEP]"]
    ids = np.array([[support.TOKENS.index(token) for token in found.index]], np.int32)
    inputs = {"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": 0 * ids}
    expected = run.load_model().encoder(inputs, output_attentions=True)["attentions"][1][0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_explaining_refuses_what_the_model_cannot_take(explainer):
    with pytest.raises(UsageError, match=r"--layer is 3\. For this model, give 1 to 2"):
        explainer.attention("好", layer=3)
    with pytest.raises(UsageError, match="no second text"):
        explainer.explain("好", "差")
    with pytest.raises(UsageError, match="empty"):
        explainer.explain(" ")


def test_the_command_shows_scores_pooling_and_attention(tiny_records, tmp_path, capsys):
    api.train(
        tiny_records, tmp_path, **support.QUICK, head="bilstm_attention", num_train_epochs=0.1
    )
    explain.main(support.flags(model=tmp_path, text="菜很好", layer=1, attention_head=2))
    shown = capsys.readouterr().out
    assert all(word in shown for word in ("confidence", "score", "weight", "attention map", "菜"))


def test_typed_escapes_do_not_reach_a_colour_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    show_explanation(Explanation("a", 0.9, [[Span("好", 1.0), Span("\x1b[2J", 0.0)]]))
    assert "m好\x1b[0m�[2J" in capsys.readouterr().out
