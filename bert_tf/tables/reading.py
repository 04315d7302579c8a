"""Open any supported file as a table. The format comes from the contents, not from the name."""

import os
import re

import pandas as pd

from bert_tf.errors import UsageError
from bert_tf.tables.delimited import read_delimited
from bert_tf.tables.ecisa_xml import read_ecisa_xml
from bert_tf.tables.frames import read_frame, read_parquet
from bert_tf.tables.json_records import read_json
from bert_tf.tables.source import Source, Text, as_text, open_source
from bert_tf.tables.spreadsheet import read_spreadsheet
from bert_tf.tables.table import Table

SAMPLE_LINES = 500
SAMPLE_CHARACTERS = 1_000_000
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_XML = re.compile(r"\s*<(\?xml|!DOCTYPE|SMP2019|Doc[ >]|[\w-]+>\s*<Doc[ >])", re.IGNORECASE)


def open_table(
    source: str | os.PathLike | pd.DataFrame, encoding: str | None = None, context: bool = False
) -> Table:
    """Open a local file, `"-"` for standard input, or a DataFrame.

    `context` adds each sentence's neighbours to SMP2019-ECISA XML as a column.
    """
    if isinstance(source, pd.DataFrame):
        table = read_frame(source)
    else:
        table = _read_file(open_source(os.fspath(source)), encoding, context)
    if context and "text_b" not in table.roles:
        raise UsageError(
            f"--context is for SMP2019-ECISA XML, and {table.name} is not that "
            f"({table.description}). Name a second text with --text_b_column instead."
        )
    if next(table.chunks(), None) is None:
        raise UsageError(f"{table.name} is empty: it has no rows of data.")
    return table


def _read_file(source: Source, encoding: str | None, context: bool) -> Table:
    head = source.head()
    if head.startswith(b"PAR1\x15"):
        return read_parquet(source)
    if head.startswith(_WORKBOOKS):
        return read_spreadsheet(source)
    text = as_text(source, encoding)
    sample = _first_lines(text)
    if not any(line.strip() for line in sample):
        raise UsageError(f"{source.name} is empty.")
    if source.suffix == ".xml" or _XML.match("".join(line[:100] for line in sample[:10])):
        return read_ecisa_xml(text, context)
    return read_json(text, sample) or read_delimited(text, sample)


def _first_lines(text: Text) -> list[str]:
    lines: list[str] = []
    filled = size = 0
    with text.open() as file:
        for line in file:
            lines.append(line if lines else line.lstrip("\ufeff") or "\n")
            filled += not line.isspace()
            size += len(line)
            if filled >= SAMPLE_LINES or (size >= SAMPLE_CHARACTERS and filled >= 10):
                break
    return lines
