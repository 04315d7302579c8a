"""`bert-tf train`."""

import shlex
from typing import Any

from bert_tf import api
from bert_tf.cli.command import command
from bert_tf.cli.terminal import Terminal, show
from bert_tf.options.train import TrainOptions
from bert_tf.progress import SCORE_TITLES


@command("train", TrainOptions)
def main(options: dict[str, Any]) -> None:
    """Fine-tune BERT on records. The same command resumes a stopped run."""
    run = api.train(**options, progress=Terminal())
    best, name = run.metadata.best, run.task.target.selection_score
    assert best is not None
    score = f", with dev {SCORE_TITLES[name]} {best.dev[name]:.4f}" if best.dev else ""
    show(f"{run.folder} holds the weights of step {best.step}{score}. Next:")
    show(f"  bert-tf evaluate --model {shlex.quote(run.folder)}")
    show(f"  bert-tf export --model {shlex.quote(run.folder)} --export_dir DIR")


if __name__ == "__main__":
    main()
