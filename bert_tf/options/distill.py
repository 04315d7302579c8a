"""Options of `distill`."""

import dataclasses
from typing import Any

from bert_tf.errors import UsageError
from bert_tf.options.base import POSITIVE, PROBABILITY, ReaderOptions, Source, flag
from bert_tf.options.train import HARDWARE_OPTIONS, TrainOptions, borrowed

_SHARED = ("train_batch_size", "seed", *HARDWARE_OPTIONS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillOptions(ReaderOptions, borrowed(_SHARED)):  # type: ignore[misc]
    model: str = flag("the teacher: a run folder", path=True)
    output_dir: str = flag("the student's run folder; the same command resumes it", path=True)
    data_dir: str | None = flag("records to learn on (default: the teacher's)", None, path=True)
    unlabelled_file: Source = flag("more texts to learn on: a table, or lines", None, path=True)
    max_loss: float | None = flag(
        "of the dev score, that the fastest student may lose (default: 0.01)", None, PROBABILITY
    )
    layers: int | None = flag(
        "a student of just this many, with the teacher's head and no early exit", None, POSITIVE
    )
    ask_teacher: bool = flag(
        "let a copy of the teacher answer the hardest texts; false keeps the model small", True
    )
    learning_rate: float = flag("peak learning rate", 1e-4, POSITIVE)
    num_train_epochs: float | None = flag(
        "passes over the texts (default: 2, or more for few texts)", None, POSITIVE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layers and self.max_loss is not None:
            raise UsageError("--max_loss chooses the layers. Leave out that or --layers.")

    @property
    def allowed_loss(self) -> float:
        return 0.01 if self.max_loss is None else self.max_loss

    def for_training(self, **fixed: Any) -> TrainOptions:
        names = (*_SHARED, "output_dir", "learning_rate", "num_train_epochs")
        return TrainOptions(**{name: getattr(self, name) for name in names} | fixed)
