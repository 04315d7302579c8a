"""Options of the commands that judge a trained model."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Literal

from bert_tf.errors import UsageError
from bert_tf.options.base import PROBABILITY, Source, flag
from bert_tf.options.data import LABEL_MAP_HELP, ReaderOptions
from bert_tf.options.using import ModelOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class TestSetOptions(ReaderOptions):
    """Which labelled rows a model is judged on."""

    file: Source = flag(
        "a labelled table (default: the test split of the model's records)",
        None,
        positional=True,
        path=True,
    )
    split: Literal["train", "dev", "test"] | None = flag("a split, in place of FILE", None)
    data_dir: str | None = flag("the records, if they have moved", None, path=True)
    label_column: str | None = flag("name or number of the label column (default: detected)", None)
    label_map: str | Mapping[Any, Any] | None = flag(
        f"{LABEL_MAP_HELP} (default: the records')", None
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateOptions(TestSetOptions, ModelOptions):
    output_dir: str | None = flag(
        "folder for the results (default: RUN/evaluation; for an export, ./evaluation)",
        None,
        path=True,
    )
    slice_by: tuple[str, ...] | None = flag("columns to break the results down by: A,B", None)
    target_accuracy: float | None = flag(
        "accuracy wanted of the answers that nobody reviews (default: half as many mistakes)",
        None,
        PROBABILITY,
    )
    explain_mistakes: int = flag(
        "how many mistakes the report highlights; each costs as much as scoring 100 texts",
        8,
        (lambda value: 0 <= value <= 200, "from 0 to 200"),
    )
    language: Literal["auto", "zh", "en"] = flag("of the report (auto: the texts')", "auto")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompareOptions(TestSetOptions):
    models: tuple[str, ...] = flag("two or more runs or exports", positional=True)
    file: Source = flag("a labelled table (default: the first model's test split)", None, path=True)

    def __post_init__(self) -> None:
        if not isinstance(self.models, str):  # A Run or an Export stands for its path.
            object.__setattr__(self, "models", tuple(map(os.path.expanduser, self.models)))
        super().__post_init__()
        if len(self.models) < 2:
            raise UsageError("Give two or more models. To score one, use bert-tf evaluate.")
