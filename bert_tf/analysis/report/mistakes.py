"""Lists a model's mistakes, and quotes the worst with the characters that drove them."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from bert_tf.analysis.alignment import Aligner, Alignment
from bert_tf.analysis.answers import Answers, Span
from bert_tf.analysis.slices import SOURCE
from bert_tf.inference.predictor import Predictor
from bert_tf.progress import Progress

_QUOTED = 12
_LONGEST_STRETCH = 400  # Characters. errors.csv has the whole text.


@dataclasses.dataclass(frozen=True)
class Quote:
    line: int
    column: str | None
    label: str
    answer: str
    confidence: float | None
    tag: str | None  # Of a set of tags, the one that is most at fault.
    sign: int  # -1 for a missed tag or too low a number, whose evidence works the other way.
    segments: list[list[Span]]  # Scores are from -1 to 1, and all 0 where nothing is highlighted.

    @property
    def explained(self) -> str | None:
        """As --label names it."""
        label = None if self.confidence is None else self.tag or self.answer
        return "=".join(filter(None, [self.column, label])) or None

    @property
    def is_highlighted(self) -> bool:
        return any(span.score for spans in self.segments for span in spans)

    @property
    def is_truncated(self) -> bool:
        return not all(span.read for spans in self.segments for span in spans)


def list_mistakes(rows: pd.DataFrame, answers: Answers) -> pd.DataFrame:
    """A row for each wrong answer, indexed as in `rows`, followed by the file's other columns.

    The largest errors come first where they have a size, and then the most confident.
    """
    found = pd.concat([_described(own).set_axis(at)[~own.right] for at, own in answers.by_column()])
    order = found.columns.intersection(["confidence"]).insert(0, "size").tolist()
    found = found.sort_values(order, ascending=False, kind="stable").drop(columns="size")
    wrong = rows.iloc[found.index]
    ours = pd.concat([wrong.filter(["file", "line", "text", "text_b"]), found], axis=1)
    for column in wrong:
        name = column.removeprefix(SOURCE)
        if name != column and not (name in ours and ours[name].equals(wrong[column])):
            ours[column if name in ours else name] = wrong[column]
    return ours


def quote_mistakes(
    mistakes: pd.DataFrame,
    answers: Answers,
    predictor: Predictor,
    explained: int,
    progress: Progress,
) -> list[Quote]:
    """The first different texts of `mistakes`. A run highlights the first `explained` of them."""
    text_names = list(predictor.task.text_names)
    chosen = mistakes.drop_duplicates(text_names)[: max(_QUOTED, explained)]
    align = Aligner(predictor.encoder)
    quotes = [
        _quote(row, align(row[text_names].tolist()), answers.take(np.array([at])))
        for at, row in chosen.iterrows()
    ]
    if not predictor.model.export and (highlighted := quotes[:explained]):
        from bert_tf.analysis.explanation import Explainer  # Gradients need TensorFlow.

        explainer = Explainer(predictor.model)
        with progress.bar("Explaining", len(highlighted), "mistakes") as advance:
            for i, quote in enumerate(highlighted):
                row = chosen.iloc[i]
                text_b = row["text_b"] if predictor.task.text.pair else None
                found = explainer.explain(row["text"], text_b, label=quote.explained)
                quotes[i] = dataclasses.replace(quote, segments=found.segments)
                advance(1, "")
    return [dataclasses.replace(x, segments=_fitted(x.segments, x.sign)) for x in quotes]


def _described(answers: Answers) -> pd.DataFrame:
    """The answers of one label column. `size` makes errors in different units comparable."""
    target, true, predicted = answers.target, answers.label_ids, answers.predicted
    found: dict[str, Any] = {"column": target.column} if target.column else {}
    if target.has_confidence:
        found |= {"label": target.names(true), "predicted_label": target.names(predicted)}
        found["confidence"] = answers.confidence
    else:
        found |= {"label": true, "predicted_value": predicted}
    if target.label_shape:
        found["missed_tags"] = target.names(true > predicted)
        found["extra_tags"] = target.names(true < predicted)
    size = 0
    if values := answers.values:
        found["error"] = (values[1] - values[0]).astype(np.float32)
        size = np.abs(found["error"]) / (answers.step or target.units)
    frame = pd.DataFrame(found | {"size": size})
    return frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "object"], "str"))


def _quote(mistake: pd.Series, aligned: Alignment, row: Answers) -> Quote:
    columns = {own.target.column: own for _, own in row.by_column()}
    own = columns.get(None) or columns[mistake["column"]]
    target, true, predicted = own.target, own.label_ids[0], own.predicted[0]
    tag, is_too_low = None, not target.has_confidence and predicted < true
    if target.label_shape:  # Of the wrong tags, the one whose probability is furthest out.
        worst = np.argmax((predicted != true) + np.abs(own.probabilities[0] - true))
        tag, is_too_low = target.labels[worst], true[worst]
    return Quote(
        mistake["line"],
        target.column,
        target.names(own.label_ids)[0],
        target.names(own.predicted)[0],
        float(own.confidence[0]) if target.has_confidence else None,
        tag,
        -1 if is_too_low else 1,
        list(map(_plain_spans, aligned.pieces, aligned.unread)),
    )


def _plain_spans(pieces: list[str], unread: range) -> list[Span]:
    head, cut, tail = (
        pieces[: unread.start],
        pieces[unread.start : unread.stop],
        pieces[unread.stop :],
    )
    return [Span("".join(x), 0.0, x is not cut) for x in (head, cut, tail) if x]


def _fitted(segments: list[list[Span]], sign: int) -> list[list[Span]]:
    """Scaled so that 1 drove the mistake most."""
    top = max((abs(span.score) for spans in segments for span in spans), default=0) or 1
    return [
        [dataclasses.replace(x, text=_shortened(x.text), score=sign * x.score / top) for x in spans]
        for spans in segments
    ]


def _shortened(text: str) -> str:
    half = _LONGEST_STRETCH // 2
    return text if len(text) <= _LONGEST_STRETCH else f"{text[:half]} […] {text[-half:]}"
