"""`bert-tf distill`."""

import shlex
from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show, table
from bert_tf.options.distill import DistillOptions

_NOTABLE_LOSS = 0.01  # Of macro-F1.


@command("distill", DistillOptions)
def main(options: dict[str, Any]) -> None:
    """Train a smaller, faster run to answer as a run does. The same command resumes."""
    distilled = api.distill(**options, progress=Terminal())
    rows = [
        (
            x.Index,
            x.layers,
            f"{x.texts_per_second:,.0f}",
            f"{x.dev_macro_f1:.4f}",
            f"{x.dev_accuracy:.4f}",
        )
        for x in distilled.table.itertuples()
    ]
    show(table(["", "Layers", "Texts a second", "Dev macro-F1", "Dev accuracy"], rows))
    teacher, student = distilled.table.itertuples()
    change = student.dev_macro_f1 - teacher.dev_macro_f1
    if change < -_NOTABLE_LOSS:
        show("\nTo lose less, give more texts with --unlabelled_file, or raise --layers.")
    show(
        f"\nThe student is {student.texts_per_second / teacher.texts_per_second:.1f}× as fast, its "
        f"macro-F1 differs by {change:+.4f}, and it gives the "
        f"teacher's label to {distilled.agreement:.1%} of dev. Next:"
    )
    folder = shlex.quote(distilled.run.folder)
    show(f"  bert-tf export --model {folder} --export_dir DIR --format onnx --quantize int8")


if __name__ == "__main__":
    main()
