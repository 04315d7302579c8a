"""Tables whose cells have types: DataFrames, Parquet files and workbooks."""

import datetime
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bert_tf.errors import UsageError, explained
from bert_tf.tables import header, table
from bert_tf.tables.files import InputFile
from bert_tf.tables.table import Record, Rows, Table, as_cell, as_cells, in_chunks, unique_names


def read_frame(frame: pd.DataFrame) -> Table:
    unnamed = isinstance(frame.columns, pd.RangeIndex)
    names = unique_names(["" if unnamed else as_cell(name) for name in frame.columns])
    parts = [frame.iloc[n : n + table.CHUNK_ROWS] for n in range(0, len(frame), table.CHUNK_ROWS)]
    return Table("the DataFrame", "DataFrame", names, lambda _: _as_rows(parts), typed=True)


def read_parquet(file: InputFile) -> Table:
    import pyarrow.parquet as pq

    with explained("read", f"{file.name} as Parquet", pa.ArrowException):
        stored = [n for n in pq.read_schema(file.path).names if not n.startswith("__index_level")]
        metadata = pq.read_metadata(file.path)
    size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    batch_size = max(1, min(table.CHUNK_ROWS, 2**24 * metadata.num_rows // max(size, 1)))

    def frames() -> Iterator[pd.DataFrame]:
        with explained("read", f"{file.name} as Parquet", pa.ArrowException):
            for batch in pq.ParquetFile(file.path).iter_batches(batch_size, columns=stored):
                # Arrow's types keep a long id exact in a column that has gaps.
                yield batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)

    names = unique_names(stored)
    return Table(file.name, "Parquet", names, lambda _: _as_rows(frames()), typed=True)


def _as_rows(frames: Iterable[pd.DataFrame]) -> Iterator[Rows]:
    first = 1
    for frame in frames:
        values = frame.reset_index(drop=True)
        cells = pd.DataFrame(dict(enumerate(as_cells(column) for _, column in values.items())))
        yield Rows(cells, first + np.arange(len(cells)), make_values=values.copy)
        first += len(cells)


def read_grid(
    name: str, form: str, grid: Callable[[Counter[str]], Iterable[Record]], stated: bool | None
) -> Table:
    """Rows of values, perhaps under titles and a header. `stated` is the value of --header."""
    first = list(islice(grid(Counter()), header.SAMPLE_ROWS))
    top = [list(map(as_cell, row)) for _, row, _ in first]
    found = header.find_header(top, stated)
    width = len(found.names) or mode(map(len, top or [[""]]))

    def records(repairs: Counter[str]) -> Iterator[Record]:
        for line, row, problem in islice(grid(repairs), found.rows, None):
            if len(row) != width:
                problem = problem or f"has a width of {len(row)} where the table has {width}"
                row = [*row[: width - 1], row[width - 1 :]] if row[width:] else row + [None] * width
            yield line, row[:width], problem

    form += f", header in row {first[found.rows - 1][0]}" if found.rows > 1 else ""
    scan = found.tidying(lambda repairs: in_chunks(records(repairs), typed=True))
    names = unique_names(found.names or [""] * width)
    return Table(name, form, names, scan, has_header=bool(found.rows), typed=True)


def read_workbook(file: InputFile, stated: bool | None) -> Table:
    sheets = _visible_sheets(file)

    def read(title: str) -> Table:
        others = ", ".join(repr(other) for other in sheets if other != title)
        form = f"workbook, sheet {title!r}" + (f" (not read: {others})" if others else "")
        return read_grid(file.name, form, lambda _: sheets.get(title, []), stated)

    with_text = [t for t in sheets if header.best_named(read(t).column_names, header.TEXT)]
    # Notes and summaries are shorter than the data that they describe.
    return read(max(with_text or sheets, key=lambda title: len(sheets[title]), default=""))


def _visible_sheets(file: InputFile) -> dict[str, list[Record]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets, wanted = {}, (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    try:
        # Given a path, calamine would trust its extension.
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            for about in workbook.sheets_metadata:
                if (about.typ, about.visible) != wanted:
                    continue
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                rows = zip(*map(_sheet_column, zip(*sheet.to_python(), strict=True)), strict=True)
                top = sheet.start[0] + 1 if sheet.start else 1
                if records := [(n, list(row), "") for n, row in enumerate(rows, top)]:
                    sheets[about.name] = records
    except CalamineError as error:
        advice = "Save it as xlsx or CSV, with no password."
        raise UsageError(f"Cannot read {file.name} as a workbook: {error}. {advice}") from error
    return sheets


def _sheet_column(values: tuple[Any, ...]) -> Iterator[Any]:
    """A sheet stores 3 as 3.0, and calamine gives a time of midnight as a date."""
    has_times = datetime.datetime in set(map(type, values))
    for value in values:
        if type(value) is float and value.is_integer() and abs(value) < 2**63:
            value = int(value)
        elif has_times and type(value) is datetime.date:
            value = datetime.datetime.combine(value, datetime.time())
        yield None if value == "" else value
