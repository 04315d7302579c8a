"""Options of `audit`."""

import dataclasses

from bert_tf.errors import UsageError
from bert_tf.options.base import flag
from bert_tf.options.predict import PLAIN_CSV_HELP
from bert_tf.options.prepare import CorpusOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions(CorpusOptions):
    find_label_errors: bool = flag("rank the rows whose label is probably wrong", False)
    output: str | None = flag("a .csv, .jsonl or .parquet file for all those rows", None, path=True)
    plain_csv: bool = flag(PLAIN_CSV_HELP, False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output and not self.find_label_errors:
            raise UsageError("--output is for the rows that --find_label_errors ranks. Add that.")
