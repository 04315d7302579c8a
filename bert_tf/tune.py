"""`bert-tf tune`."""

import math
import shlex
from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show, table
from bert_tf.options.tune import TuneOptions


@command("tune", TuneOptions)
def main(options: dict[str, Any]) -> None:
    """Search for the best learning rate, batch size and epochs. The same command resumes."""
    tuning = api.tune(**options, progress=Terminal())
    ranked = tuning.table.sort_values(
        f"dev_{tuning.best.task.target.selection_score}", ascending=False, kind="stable"
    )
    rows = [map(_cell, ranked.columns, row) for row in ranked.itertuples(index=False)]
    show(table(list(ranked.columns), map(list, rows)))
    show(f"\n{tuning.best.folder} holds the weights of trial {tuning.best_trial}. Next:")
    show(f"  bert-tf evaluate --model {shlex.quote(tuning.best.folder)}")


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else format(value, ".4f" if column.startswith("dev_") else "g")


if __name__ == "__main__":
    main()
