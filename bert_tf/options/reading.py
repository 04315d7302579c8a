"""Options of every command that reads a user's file."""

import dataclasses
from typing import Literal

from bert_tf.options.base import Options, flag

Quoting = Literal["double", "escaped", "spark", "none"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReaderOptions(Options):
    encoding: str | None = flag("the file's encoding, such as gb18030 (default: detected)", None)
    delimiter: str | None = flag(
        r"what separates cells: any string, tab, space, \x01, or none (default: detected)",
        None,
        (lambda value: bool(value) and not set(value) & set('"\r\n'), "free of quotes and breaks"),
    )
    quoting: Quoting | None = flag("how a delimited file writes quotes (default: detected)", None)
    header: bool | None = flag("whether the first row names the columns (default: detected)", None)
    text_column: str | None = flag("name or number of the text column (default: detected)", None)
    text_b_column: str | None = flag("column of the second text of a pair", None)
    context: bool = flag("for ECISA XML: the surrounding sentences are the second text", False)
