"""Write tables a chunk at a time: CSV for Excel or for programs, JSON Lines and Parquet."""

import codecs
import contextlib
import datetime
import decimal
import math
from collections.abc import Callable, Iterator
from json.encoder import encode_basestring
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bert_tf.tables.table import as_cell, as_cells, as_objects

# Excel runs a cell that starts like this. An apostrophe in front makes it text. Apostrophes that
# are there already count as part of the start, so that the guard can be taken off exactly.
_FORMULA = r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_PLAIN_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


@contextlib.contextmanager
def table_writer(
    file: BinaryIO, suffix: str, for_excel: bool = True
) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends a frame to a ".csv", ".jsonl" or ".parquet" file.

    Every frame must have the same dtypes. Parquet stores a column of dtype object as text.
    """
    with contextlib.ExitStack() as stack:
        parquet, started = None, False

        def write(frame: pd.DataFrame) -> None:
            nonlocal parquet, started
            if suffix.lower() == ".parquet":
                from pyarrow.parquet import ParquetWriter

                table = _arrow_table(frame)
                parquet = parquet or stack.enter_context(ParquetWriter(file, table.schema))
                parquet.write_table(table.cast(parquet.schema))
            elif suffix.lower() == ".jsonl":
                file.write(_json_lines(frame))
            else:
                file.write(csv_bytes(frame, not started, for_excel))
            started = True
            file.flush()

        yield write


def csv_bytes(frame: pd.DataFrame, header: bool, for_excel: bool = True) -> bytes:
    """One chunk of a CSV file. For Excel, the header has a BOM and no cell runs as a formula."""
    body = _csv_lines(frame, for_excel)
    if not header:
        return body
    names = _csv_lines(pd.DataFrame([[str(name) for name in frame.columns]]), for_excel)
    return codecs.BOM_UTF8 * for_excel + names + body


def without_formula_guards(column: pd.Series) -> pd.Series:
    guarded = column.str.match("'" + _FORMULA)
    return column.mask(guarded, column.str[1:]) if guarded.any() else column


def _csv_lines(frame: pd.DataFrame, for_excel: bool) -> bytes:
    if frame.empty:
        return b""
    # Unquoted, a lone empty cell would be a blank line, which parsers skip.
    special = '[",;|\t\r\n]|^ ' + ("|^$" if frame.shape[1] == 1 else "")
    columns = []
    for _, values in frame.items():  # In Arrow, since pandas' wrappers cost more than the work.
        cells = pa.array(as_cells(values)).cast(pa.string())
        if values.dtype.kind not in "iuf" or frame.shape[1] == 1:
            if for_excel:
                is_number = pc.match_substring_regex(cells, f"^{_PLAIN_NUMBER}$")
                guarded = pc.replace_substring_regex(cells, f"^{_FORMULA}", r"'\0")
                cells = pc.if_else(is_number, cells, guarded)
            doubled = pc.replace_substring(cells, '"', '""')
            quoted = pc.binary_join_element_wise('"', doubled, '"', "")
            cells = pc.if_else(pc.match_substring_regex(cells, special), quoted, cells)
        columns.append(cells)
    lines = pc.binary_join_element_wise(*columns, ",").cast(pa.binary()).to_pylist()
    return b"\r\n".join(lines) + b"\r\n"


def _json_lines(frame: pd.DataFrame) -> bytes:
    keys = [encode_basestring(str(name)).replace("%", "%%") for name in frame.columns]
    line = "{" + ",".join(f"{key}:%s" for key in keys) + "}\n"
    columns = [map(_json, as_objects(column)) for _, column in frame.items()]
    text = "".join(line % row for row in zip(*columns, strict=True))
    return text.encode(errors="backslashreplace")  # Half of an emoji becomes its JSON escape.


def _json(value: Any) -> str:
    """Unlike `json.dumps`, this writes a decimal as a number and never writes NaN."""
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, float | decimal.Decimal | np.floating):
        return str(value) if math.isfinite(value) else "null"
    if value is None:
        return "null"
    if isinstance(value, int | np.integer | np.bool_):
        return str(value).lower()
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(as_cell(k))}:{_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple | np.ndarray):
        return "[" + ",".join(map(_json, value)) + "]"
    return _json(value.isoformat() if isinstance(value, datetime.date) else as_cell(value))


def _arrow_table(frame: pd.DataFrame) -> pa.Table:
    arrays = [
        pa.array(as_cells(column).mask(column.isna()) if column.dtype == object else column)
        for _, column in frame.items()
    ]
    table = pa.table(arrays, names=[str(name) for name in frame.columns])
    # Without pandas' metadata, `pd.read_parquet` rounds long ids that have gaps to floats.
    ids = [n for n, d in frame.dtypes.items() if d.kind in "iu" and not isinstance(d, np.dtype)]
    nullable = frame[ids].iloc[:0].convert_dtypes(dtype_backend="numpy_nullable")
    metadata = pa.Schema.from_pandas(nullable, preserve_index=False).metadata
    return table.replace_schema_metadata(metadata)
