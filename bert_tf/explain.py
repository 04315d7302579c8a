"""`bert-tf explain`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.explanation_text import show_explanation
from bert_tf.cli.terminal import Terminal
from bert_tf.options.explain import ExplainOptions


@command("explain", ExplainOptions)
def main(options: dict[str, Any]) -> None:
    """Show which characters of a text drove a run's answer."""
    show_explanation(api.explain(**options, progress=Terminal()))


if __name__ == "__main__":
    main()
