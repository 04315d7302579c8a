"""Every command as a Python function. Keyword arguments are the command's flags.

    from bert_tf import api

    records = api.prepare(frame, "tfrecords/reviews")
    run = api.train(records, "checkpoints/reviews")
    api.evaluate(model=run).metrics["macro_f1"]
    api.load(api.export(run, "exports/reviews")).predict(["很好吃", "太慢了"])

Mistakes raise `UsageError`. Nothing prints unless `progress=Terminal()` is passed.
Imports are inside the functions, so that --help and a bad file need not wait for TensorFlow.
"""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING, Any

from bert_tf.cli.terminal import Terminal
from bert_tf.errors import UsageError
from bert_tf.options.base import Source
from bert_tf.options.data import AuditOptions, PrepareOptions
from bert_tf.options.training import TrainOptions
from bert_tf.progress import Progress
from bert_tf.startup import start_tensorflow

if TYPE_CHECKING:
    from bert_tf.data.audit import Audit
    from bert_tf.data.preparation import Corpus
    from bert_tf.training.run import Run

__all__ = ["Terminal", "UsageError"]

Path = str | os.PathLike[str]
QUIET = Progress()


@dataclasses.dataclass(frozen=True)
class Prepared:
    folder: str
    audit: Audit = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        return self.folder


def prepare(
    file: Source, output_dir: Path, *, progress: Progress = QUIET, **flags: Any
) -> Prepared:
    """Turn a labelled file or DataFrame into records. The result also serves as their path."""
    options = PrepareOptions(file=file, output_dir=os.fspath(output_dir), **flags)
    corpus = _read_corpus(options, progress)
    from bert_tf.data.audit import audit_corpus
    from bert_tf.data.preparation import write_corpus

    found = audit_corpus(corpus)
    write_corpus(corpus, options, progress)
    return Prepared(options.output_dir, found)


def audit(file: Source, *, progress: Progress = QUIET, **flags: Any) -> Audit:
    """What `prepare` would find, without writing anything."""
    corpus = _read_corpus(AuditOptions(file=file, **flags), progress)
    from bert_tf.data.audit import audit_corpus

    return audit_corpus(corpus)


def train(
    data_dir: Path | None = None, output_dir: Path = "", *, progress: Progress = QUIET, **flags: Any
) -> Run:
    """Fine-tune, or resume. The result also serves as the run's path."""
    options = TrainOptions(data_dir=data_dir, output_dir=output_dir, **flags)  # type: ignore[arg-type]
    start_tensorflow()
    from bert_tf.run_classifier.command import train_and_score

    return train_and_score(options, progress)


def _read_corpus(options: AuditOptions, progress: Progress) -> Corpus:
    from bert_tf.data.rows import read_labelled

    labelled = read_labelled(options, progress)
    start_tensorflow()
    from bert_tf.data.preparation import build_corpus

    return build_corpus(labelled, options, progress)
