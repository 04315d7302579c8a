"""Options of the commands that use a trained model."""

import dataclasses
from typing import Literal

from bert_tf.errors import UsageError
from bert_tf.options.base import PROBABILITY, Options, Precision, Source, flag
from bert_tf.options.data import SEQUENCE_LENGTH, ReaderOptions

MIN_CONFIDENCE_HELP = "mark answers below this confidence as needs_review"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    model: str = flag("a run folder, or an export", path=True)
    precision: Precision = flag("for a run folder (auto: its own, if this hardware has it)", "auto")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictOptions(ReaderOptions, ModelOptions):
    file: Source = flag(
        "a table or lines of text; - is standard input", None, positional=True, path=True
    )
    text: str | None = flag("one text, in place of FILE", None)
    text_b: str | None = flag("its second text, for a pair model", None)
    output: str | None = flag(
        "a .csv, .jsonl or .parquet file (default: the screen)", None, path=True
    )
    min_confidence: float | None = flag(MIN_CONFIDENCE_HELP, None, PROBABILITY)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.file is None) == (self.text is None):
            raise UsageError("Give either a FILE or --text.")
        if self.text is not None and not self.text.strip():
            raise UsageError("--text is empty.")
        if self.text is None and self.text_b is not None:
            raise UsageError("--text_b goes with --text. For a FILE, use --text_b_column.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    model: str = flag("a run folder", path=True)
    export_dir: str = flag("the export becomes the next numbered folder in here", path=True)
    format: Literal["saved_model", "onnx", "model_garden"] = flag(
        "model_garden writes the encoder alone, as a checkpoint", "saved_model"
    )
    quantize: Literal["int8"] | None = flag("for onnx", None)
    dev_file: Source = flag(
        "labelled rows that int8 is checked on (default: the run's dev split)", None, path=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quantize and self.format != "onnx":
            raise UsageError("--quantize int8 needs --format onnx.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbedOptions(ReaderOptions):
    file: Source = flag("a table or lines of text; - is standard input", positional=True, path=True)
    output: str | None = flag("a .npy file, with a row for each of FILE's", None, path=True)
    model: str | None = flag(
        "a run, or a pretrained model as for --init_checkpoint (default: Chinese BERT)",
        None,
        path=True,
    )
    pooling: Literal["cls", "mean"] = flag("the last layer's [CLS], or its mean over tokens", "cls")
    max_seq_length: int | None = flag("(default: the run's, or 128)", None, SEQUENCE_LENGTH)
    precision: Precision = flag("(auto: a run's own, else float32)", "auto")
