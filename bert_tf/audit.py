"""`bert-tf audit`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.audit_text import details, summary
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show
from bert_tf.options.audit import AuditOptions


@command("audit", AuditOptions)
def main(options: dict[str, Any]) -> None:
    """Say what is wrong with a labelled table, and write no records."""
    audit = api.audit(**options, progress=Terminal())
    show(f"{summary(audit)}\n\n{details(audit)}")


if __name__ == "__main__":
    main()
