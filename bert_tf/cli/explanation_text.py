"""An explanation as the terminal shows it."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from bert_tf.cli.terminal import excerpt, printable, show, table

if TYPE_CHECKING:
    import pandas as pd

    from bert_tf.analysis.answers import Span
    from bert_tf.analysis.explanation import Explanation

# Backgrounds in the 256-colour palette, weakest first. Blue and orange suit colour-blind readers.
_FOR, _AGAINST = (195, 153, 117, 75), (230, 223, 216, 209)
_SHADES = " ·░▒▓█"
_LISTED_SPANS, _LISTED_TOKENS, _WIDEST_MAP = 10, 3, 64


def show_explanation(explanation: Explanation) -> None:
    if explanation.confidence is None:
        show(explanation.label)
        legend = "Blue raises the number and orange lowers it"
    else:
        show(f"{explanation.label} (confidence {explanation.confidence:.3f})")
        legend = "Blue supports the label and orange opposes it"
    for span in (span for part in explanation.segments for span in part if not span.read):
        size = f"{len(span.text):,} character{'s' * (len(span.text) > 1)}"
        show(f"The text is too long, so the model did not read {size}: {excerpt(span.text)}")
    _show_spans(legend, "score", explanation.segments)
    if explanation.pooling:
        _show_spans("What the head's attention pools", "weight", explanation.pooling)
    if explanation.attention is not None:
        show(f"\n{_attention_table(explanation.attention)}")


def _show_spans(legend: str, measure: str, segments: list[list[Span]]) -> None:
    spans = sorted((s for part in segments for s in part if s.score), key=lambda s: -abs(s.score))
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        show(f"\n{legend}:")
        for part in segments:
            print("".join(_coloured(span, abs(spans[0].score) if spans else 1) for span in part))
    rows = [(excerpt(span.text), f"{span.score:+.3f}") for span in spans[:_LISTED_SPANS]]
    show(f"\n{table(['text', measure], rows)}")


def _coloured(span: Span, strongest: float) -> str:
    palette, text = _FOR if span.score > 0 else _AGAINST, printable(span.text)
    if not span.read:
        return f"\x1b[2;9m{text}\x1b[0m"  # Faint, and struck through.
    level = round(abs(span.score) / strongest * len(palette))
    return f"\x1b[30;48;5;{palette[level - 1]}m{text}\x1b[0m" if level else text


def _attention_table(attention: pd.DataFrame) -> str:
    """A row a token. Its map has a cell for each token, shaded against the row's greatest."""
    tokens, fits = list(attention.index), len(attention) <= _WIDEST_MAP
    rows = []
    for token, weights in zip(tokens, attention.to_numpy(), strict=True):
        most = (-weights).argsort()[:_LISTED_TOKENS]
        levels = (weights / weights.max() * (len(_SHADES) - 1)).round().astype(int)
        shades = [f"|{''.join(_SHADES[level] for level in levels)}|"] if fits else []
        rows.append([token, *shades, ", ".join(f"{tokens[i]} {weights[i]:.2f}" for i in most)])
    return table(["token", *["attention map"] * fits, "attends most to"], rows)
