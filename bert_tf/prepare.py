"""`bert-tf prepare`."""

import shlex
from typing import Any

from bert_tf import api
from bert_tf.cli.audit_text import summary
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show
from bert_tf.options.prepare import PrepareOptions


@command("prepare", PrepareOptions)
def main(options: dict[str, Any]) -> None:
    """Turn a labelled table into TFRecords."""
    prepared = api.prepare(**options, progress=Terminal())
    show(summary(prepared.audit))
    show(f"\nWrote {prepared.folder}. Rows set aside are in its rejected.csv. Next:")
    show(f"  bert-tf train --data_dir {shlex.quote(prepared.folder)} --output_dir RUN")


if __name__ == "__main__":
    main()
