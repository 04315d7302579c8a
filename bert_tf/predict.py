"""`bert-tf predict`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show_frame
from bert_tf.options.predict import PredictOptions

_MOST_COUNTS = 20


@command("predict", PredictOptions)
def main(options: dict[str, Any]) -> None:
    """Label texts, or every row of a file."""
    terminal = Terminal()
    if "text" in options and not {"output", "plain_csv"} & set(options):
        show_frame(api.predict(**options, progress=terminal))
        return
    scored = api.predict_file(**options, progress=terminal)
    listed = list(scored.label_counts.items())
    if len(listed) > _MOST_COUNTS:
        listed = sorted(listed, key=lambda item: -item[1])[:_MOST_COUNTS]
    counts = ", ".join(f"{label} {count:,}" for label, count in listed)
    review = f" {scored.needs_review:,} need review." if "min_confidence" in options else ""
    wrote = f" Wrote {options['output']}." if "output" in options else ""
    terminal.note(f"{scored.rows:,} rows{counts and ': '}{counts}.{review}{wrote}")


if __name__ == "__main__":
    main()
