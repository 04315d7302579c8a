"""`bert-tf embed`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show
from bert_tf.errors import UsageError
from bert_tf.options.embed import EmbedOptions


@command("embed", EmbedOptions)
def main(options: dict[str, Any]) -> None:
    """Write a vector for each row of a file."""
    if "output" not in options:
        raise UsageError("--output is missing: the .npy file for the vectors.")
    rows, size = api.embed(**options, progress=Terminal()).shape
    show(f"Wrote {rows:,} vectors of {size} numbers to {options['output']}.")


if __name__ == "__main__":
    main()
