"""`bert-tf serve`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal
from bert_tf.options.serve import ServeOptions


@command("serve", ServeOptions)
def main(options: dict[str, Any]) -> None:
    """Answer POST /predict over HTTP, with a page for trying texts."""
    api.serve(**options, progress=Terminal())


if __name__ == "__main__":
    main()
