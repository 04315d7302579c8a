"""`bert-tf train`."""

import shlex
from typing import Any

from bert_tf import api
from bert_tf.cli.running import command
from bert_tf.cli.terminal import Terminal, show
from bert_tf.options.training import TrainOptions


@command("train", TrainOptions)
def main(options: dict[str, Any]) -> None:
    """Fine-tune BERT on records. The same command resumes a stopped run."""
    run = api.train(**options, progress=Terminal())
    best = run.record["best"]
    score = f", with dev macro-F1 {best['dev_macro_f1']:.4f}" if "dev_macro_f1" in best else ""
    show(f"{run.folder} holds the weights of step {best['step']}{score}. Next:")
    show(f"  bert-tf evaluate --model {shlex.quote(run.folder)}")
    show(f"  bert-tf export --model {shlex.quote(run.folder)} --export_dir DIR")


if __name__ == "__main__":
    main()
