"""`bert-tf baseline`."""

from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show, table
from bert_tf.options.baseline import BaselineOptions
from bert_tf.progress import SCORE_TITLES


@command("baseline", BaselineOptions)
def main(options: dict[str, Any]) -> None:
    """Score cheaper models on the same splits, to see whether BERT pays."""
    found = api.baseline(**options, progress=Terminal())
    marks = dict.fromkeys(found.on_other_records, " *")
    rows = [
        [name + marks.get(name, ""), *(f"{score:.4f}" for score in scores), f"{speed:,.0f}"]
        for name, *scores, speed in found.table.itertuples(index=False)
    ]
    titles = [SCORE_TITLES[name] for name in found.table.columns[1:-1]]
    show(f"On the {found.rows:,} rows of the {found.split} split:\n")
    show(table(["model", *titles, "texts a second"], rows))
    if found.voters:
        show(f"\nvote is the mean of the outputs of {', '.join(found.voters)}.")
    if marks:
        show("* Trained on other records, which may have held these rows.")


if __name__ == "__main__":
    main()
