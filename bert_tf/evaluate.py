"""`bert-tf evaluate`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.evaluation_text import evaluation_text
from bert_tf.cli.terminal import Terminal, show
from bert_tf.options.evaluate import EvaluateOptions


@command("evaluate", EvaluateOptions)
def main(options: dict[str, Any]) -> None:
    """Score a model on labelled rows, and write a report."""
    terminal = Terminal()
    evaluation = api.evaluate(**options, progress=terminal)
    show(evaluation_text(evaluation))
    others = "metrics.json, errors.csv" + ", slices.csv" * bool(evaluation.slices)
    terminal.note(f"Wrote {evaluation.report}, with {others} and eval_results.txt.")


if __name__ == "__main__":
    main()
