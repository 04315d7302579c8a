"""The mistakes that the report quotes, with the characters that drove them."""

import dataclasses

import pandas as pd

from bert_tf.analysis.answers import Span
from bert_tf.artifacts.stored_model import StoredModel
from bert_tf.progress import Progress

_QUOTED = 12
_LONGEST_STRETCH = 400  # Characters. errors.csv has the whole text.


@dataclasses.dataclass(frozen=True)
class Quote:
    line: int
    label: str
    predicted_label: str
    confidence: float
    segments: list[list[Span]]  # Scores are from -1 to 1, and all 0 where nothing is highlighted.

    @property
    def is_highlighted(self) -> bool:
        return any(span.score for spans in self.segments for span in spans)


def quote_mistakes(
    mistakes: pd.DataFrame,
    model: StoredModel,
    explained: int,
    progress: Progress,
) -> list[Quote]:
    """The first different texts of `mistakes`. A run highlights the first `explained` of them."""
    text_names = model.task.text_names
    rows = mistakes.drop_duplicates(list(text_names))[: max(_QUOTED, explained)].to_dict("records")
    segments = [[[Span(row[name], 0.0)] for name in text_names] for row in rows]
    if not model.export and (chosen := rows[:explained]):
        from bert_tf.analysis.explanation import Explainer  # Gradients need TensorFlow.

        explainer = Explainer(model)
        with progress.bar("Explaining", len(chosen), "mistakes") as advance:
            for i, row in enumerate(chosen):
                explanation = explainer.explain(*(row[name] for name in text_names))
                # On a near tie, rounding can make this pass explain another answer.
                if explanation.label == row["predicted_label"]:
                    segments[i] = explanation.segments
                advance(1, "")
    return [
        Quote(row["line"], row["label"], row["predicted_label"], row["confidence"], _fitted(parts))
        for row, parts in zip(rows, segments, strict=True)
    ]


def _fitted(segments: list[list[Span]]) -> list[list[Span]]:
    top = max((abs(span.score) for spans in segments for span in spans), default=0) or 1
    return [[Span(_shortened(s.text), s.score / top) for s in spans] for spans in segments]


def _shortened(text: str) -> str:
    half = _LONGEST_STRETCH // 2
    return text if len(text) <= _LONGEST_STRETCH else f"{text[:half]} […] {text[-half:]}"
