"""`bert-tf predict`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show_columns
from bert_tf.options.predict import PredictOptions

_MOST_COUNTS = 20


@command("predict", PredictOptions)
def main(options: dict[str, Any]) -> None:
    """Label texts, or every row of a file."""
    terminal = Terminal()
    if "text" in options and not {"output", "plain_csv"} & set(options):
        _show_answers(PredictOptions(**options), terminal)
        return
    scored = api.predict_file(**options, progress=terminal)
    listed = list(scored.label_counts.items())
    if len(listed) > _MOST_COUNTS:
        listed = sorted(listed, key=lambda item: -item[1])[:_MOST_COUNTS]
    counts = ", ".join(f"{label} {count:,}" for label, count in listed)
    review = f" {scored.needs_review:,} need review." if "min_confidence" in options else ""
    wrote = f" Wrote {options['output']}." if "output" in options else ""
    terminal.note(f"{scored.rows:,} rows{counts and ': '}{counts}.{review}{wrote}")


def _show_answers(options: PredictOptions, terminal: Terminal) -> None:
    """With no DataFrame: importing pandas would be a quarter of the wait."""
    predictor = api.load(options.model, precision=options.precision, progress=terminal)
    from bert_tf.inference.predictor import score_texts

    texts, outputs = score_texts(predictor, options, terminal)
    show_columns(texts | predictor.answer_columns(outputs, options.min_confidence))


if __name__ == "__main__":
    main()
