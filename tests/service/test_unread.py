"""What truncation cuts off is marked. test_page.py follows the mark through the service."""

import dataclasses
import sys

import pytest

from bert_tf.analysis.alignment import Aligner
from bert_tf.analysis.answers import Span
from bert_tf.analysis.explanation import Explanation
from bert_tf.cli.explanation_text import show_explanation
from bert_tf.text.library_engine import LibraryEncoder


@pytest.mark.parametrize(
    ("changes", "texts", "expected"),
    [
        ({}, ["今天好<p>"], [""]),
        ({}, ["<p>今<b>天</b>好，服务差"], ["，服务差"]),
        ({"truncation": "tail"}, ["今天好，服务差<p>"], ["今天好，"]),
        ({"truncation": "head_tail", "max_seq_length": 6}, ["今天好，服务差<p>"], ["天好，"]),
        ({"pair": True, "max_seq_length": 8}, ["今天很好了", "Goodness"], ["好了", ""]),
        ({"pair": True, "max_seq_length": 4}, ["今天", "很好"], ["天", "很好"]),
        ({"pair": True}, ["好", ""], ["", ""]),
    ],
)
def test_only_what_truncation_cuts_off_is_unread(stand_in, changes, texts, expected):
    settings = dataclasses.replace(stand_in(max_seq_length=5).task.text, **changes)
    aligned = Aligner(LibraryEncoder(settings))(texts)
    both = zip(aligned.pieces, aligned.unread, strict=True)
    assert ["".join(pieces[i] for i in unread) for pieces, unread in both] == expected


@pytest.mark.parametrize("coloured", [False, True])
def test_the_terminal_says_what_was_not_read(monkeypatch, capsys, coloured):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: coloured)
    monkeypatch.delenv("NO_COLOR", raising=False)
    show_explanation(Explanation("a", 0.9, [[Span("好", 1.0), Span("但是差", 0.0, read=False)]]))
    shown = capsys.readouterr().out
    assert "did not read 3 characters: 但是差" in shown
    assert ("\x1b[2;9m但是差" in shown) == coloured
