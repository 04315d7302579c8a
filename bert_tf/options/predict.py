"""Options of `predict`, and those of every command that opens a model."""

import dataclasses

from bert_tf.errors import UsageError
from bert_tf.options.base import PROBABILITY, Options, Precision, ReaderOptions, Source, flag

MIN_CONFIDENCE_HELP = "mark answers below this confidence as needs_review"
PLAIN_CSV_HELP = "CSV for programs: no BOM, and no apostrophe before what Excel would run"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    model: str = flag("a run folder, or an export", path=True)
    precision: Precision = flag("for a run folder (auto: its own, if this hardware has it)", "auto")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictOptions(ReaderOptions, ModelOptions):
    file: Source = flag(
        "tables, lines of text or folders; - is standard input", None, positional=True, path=True
    )
    text: tuple[str, ...] | None = flag(
        "a text, in place of FILE; repeat the flag for more", None, repeated=True, verbatim=True
    )
    text_b: tuple[str, ...] | None = flag(
        "each text's second text, for a pair model", None, repeated=True, verbatim=True
    )
    output: str | None = flag(
        "a .csv, .jsonl or .parquet file (default: the screen)", None, path=True
    )
    plain_csv: bool = flag(PLAIN_CSV_HELP, False)
    min_confidence: float | None = flag(MIN_CONFIDENCE_HELP, None, PROBABILITY)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.file is None) == (self.text is None):
            raise UsageError("Give either a FILE or --text.")
        if self.text is not None and not (self.text and all(map(str.strip, self.text))):
            raise UsageError("--text is empty.")
        if self.text is None and self.text_b is not None:
            raise UsageError("--text_b goes with --text. For a FILE, use --text_b_column.")
