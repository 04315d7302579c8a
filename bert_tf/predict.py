"""`bert-tf predict`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.running import command
from bert_tf.cli.terminal import Terminal, excerpt, show, table
from bert_tf.options.using import PredictOptions


@command("predict", PredictOptions)
def main(options: dict[str, Any]) -> None:
    """Label a text, or every row of a file."""
    terminal = Terminal()
    if "text" in options and "output" not in options:
        answer = api.predict(**options, progress=terminal).iloc[0].dropna()
        cells = {name: excerpt(x) if isinstance(x, str) else str(x) for name, x in answer.items()}
        show(table(list(cells), [list(cells.values())]))
        return
    scored = api.predict_file(**options, progress=terminal)
    counts = ", ".join(f"{label} {count:,}" for label, count in scored.label_counts.items())
    review = f" {scored.needs_review:,} need review." if "min_confidence" in options else ""
    wrote = f" Wrote {options['output']}." if "output" in options else ""
    terminal.note(f"{scored.rows:,} rows: {counts}.{review}{wrote}")


if __name__ == "__main__":
    main()
