"""Options of the commands that judge a trained model."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from bert_tf.options.base import Source, flag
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
        "folder for the results (default: the run's own)", None, path=True
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompareOptions(TestSetOptions):
    models: tuple[str, ...] = flag("two or more runs or exports", positional=True)
    file: Source = flag("a labelled table (default: the first model's test split)", None, path=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExplainOptions(ModelOptions):
    text: str = flag("the text to explain")
