"""Options of `evaluate`, whose choice of test rows `compare` shares."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from bert_tf.options.base import PROBABILITY, ReaderOptions, Source, flag
from bert_tf.options.predict import ModelOptions
from bert_tf.options.prepare import LABEL_COLUMN_HELP, LABEL_MAP_HELP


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
    label_column: str | None = flag(LABEL_COLUMN_HELP, None)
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
    slice_by: tuple[str, ...] | None = flag(
        "columns to break the results down by: A,B", None, repeated=True
    )
    target_accuracy: float | None = flag(
        "accuracy wanted of unreviewed answers (default: half as many mistakes, at most 0.99)",
        None,
        PROBABILITY,
    )
    explain_mistakes: int = flag(
        "how many mistakes the report highlights; each costs as much as scoring 100 texts",
        8,
        (lambda value: 0 <= value <= 200, "from 0 to 200"),
    )
    language: Literal["auto", "zh", "en"] = flag("of the report (auto: the texts')", "auto")
