"""A table, whatever format it came from: its cells as strings, and its values with their types."""

import datetime
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

CHUNK_ROWS = 10_000
CHUNK_CHARACTERS = 4_000_000

# The line where a row starts, its cells, and why it is malformed ("" for a sound row).
Record = tuple[int, list[Any], str]


@dataclass
class Rows:
    """Consecutive rows. Malformed ones stay in `cells`; `problems` maps position to reason."""

    cells: pd.DataFrame
    lines: np.ndarray
    problems: dict[int, str] = field(default_factory=dict)
    files: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    make_values: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def values(self) -> pd.DataFrame:
        """Like `cells`, with the source's own types. A column of mixed types has dtype object."""
        values = self.make_values() if self.make_values else self.cells
        return values.set_axis(self.cells.columns, axis=1)

    def take(self, positions: np.ndarray) -> "Rows":
        """The rows at these positions, which must ascend."""
        kept = positions.tolist() if self.problems else []
        return Rows(
            self.cells.iloc[positions].reset_index(drop=True),
            self.lines[positions],
            {new: self.problems[old] for new, old in enumerate(kept) if old in self.problems},
            self.files[positions] if len(self.files) else self.files,
            lambda: self.values.iloc[positions].reset_index(drop=True),
        )


@dataclass
class Table:
    name: str
    form: str  # such as "CSV, UTF-8"
    column_names: list[str]
    scan: Callable[[Counter[str]], Iterator[Rows]] = field(repr=False)  # counts its repairs
    has_header: bool = True
    typed: bool = False
    # Columns whose meaning the format fixes, keyed by the fields of `Columns`.
    roles: dict[str, str] = field(default_factory=dict)
    repairs: dict[str, int] = field(default_factory=dict)  # of the last complete pass
    may_adopt_header: bool = True
    _adopted: list[str] | None = field(default=None, repr=False)

    @property
    def description(self) -> str:
        return self.form if self.has_header else f"{self.form}, no header"

    def chunks(self) -> Iterator[Rows]:
        """Stream the rows from the start. No chunk is empty."""
        repairs: Counter[str] = Counter()
        for rows in self.scanned(repairs):
            yield replace(rows, make_values=partial(self._values, rows)) if self.typed else rows
        self.repairs = dict(+repairs)

    def scanned(self, repairs: Counter[str]) -> Iterator[Rows]:
        """The chunks, before their values are brought to the whole table's types."""
        file = None
        for rows in filter(len, self.scan(repairs)):
            if not len(rows.files):
                rows.files = np.broadcast_to(np.array(self.name, object), len(rows))
            opens_file, file = rows.files[0] != file, rows.files[0]
            if self._adopted and opens_file and list(rows.cells.iloc[0]) == self._adopted:
                rows = rows.take(np.arange(1, len(rows)))
            if len(rows):
                yield replace(rows, cells=rows.cells.set_axis(self.column_names, axis=1))

    def read(self) -> Rows:
        chunks = list(self.chunks())
        if not chunks:
            return Rows(pd.DataFrame(columns=self.column_names, dtype="str"), np.empty(0, np.int64))
        problems: dict[int, str] = {}
        start = 0
        for rows in chunks:
            problems.update({start + row: why for row, why in rows.problems.items()})
            start += len(rows)
        return Rows(
            pd.concat([rows.cells for rows in chunks], ignore_index=True),
            np.concatenate([rows.lines for rows in chunks]),
            problems,
            np.concatenate([rows.files for rows in chunks]),
            # Scanned again on demand, so that nothing keeps the parsed objects alive.
            lambda: pd.concat([rows.values for rows in self.chunks()], ignore_index=True),
        )

    def adopt_header(self, wanted: Iterable[str]) -> None:
        """Take the first row as the header after all, if it holds one of the wanted names."""
        names = set(wanted)
        if names and self.may_adopt_header and not self.has_header:
            first = list(next(self.chunks()).cells.iloc[0])
            if names.intersection(unique_names(first)):
                self.column_names, self.has_header, self._adopted = unique_names(first), True, first

    def _values(self, rows: Rows) -> pd.DataFrame:
        values = rows.values.copy(deep=False)
        for name, kind in self._arrow_types.items():
            items = as_objects(values[name])
            values[name] = (
                pd.Series(items, dtype=object)
                if kind is None
                else pd.arrays.ArrowExtensionArray(pa.array(items, kind))
            )
        return values

    @cached_property
    def _arrow_types(self) -> dict[str, pa.DataType | None]:
        """For each column without one dtype, a type that holds all of it exactly, or None."""
        dtypes: dict[str, set[Any]] = {name: set() for name in self.column_names}
        kinds: dict[str, pa.DataType | None] = dict.fromkeys(self.column_names, pa.null())
        for rows in self.scanned(Counter()):
            for name in self.column_names:
                dtypes[name].add(rows.values[name].dtype)
        loose = [n for n, seen in dtypes.items() if len(seen) > 1 or np.dtype(object) in seen]
        # Twice, since a type that a late chunk widens must hold the early chunks too.
        for _ in range(2 if loose else 0):
            for rows in self.scanned(Counter()):
                kinds = {n: _widened(kinds[n], as_objects(rows.values[n])) for n in loose}
        return {name: pa.string() if kinds[name] == pa.null() else kinds[name] for name in loose}


def _widened(kind: pa.DataType | None, items: list[Any]) -> pa.DataType | None:
    if kind is None or {bool} < set(map(type, items)) - {type(None)}:  # Arrow makes True 1.0
        return None
    try:
        schemas = [pa.schema({"": either}) for either in (kind, pa.array(items).type)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        exact = pa.array(items, kind).to_pylist() == items
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None
    return kind if exact and "struct<>" not in str(kind) else None  # Parquet has no empty struct


def unique_names(cells: Sequence[str]) -> list[str]:
    """Column names from a header: blanks become `column_N`, and repeats gain `_2`, `_3`."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = stem = cell.strip(" \ufeff").strip() or f"column_{number}"
        repeat = 1
        while name in names:
            repeat += 1
            name = f"{stem}_{repeat}"
        names[name] = None
    return list(names)


def in_chunks(records: Iterable[Record], typed: bool = False) -> Iterator[Rows]:
    """Gather records of one width into chunks. Unless `typed`, every cell is a string."""
    stream = iter(records)
    while True:
        values: list[Any] = []
        cells: list[str] = []
        lines: list[int] = []
        problems: dict[int, str] = {}
        size = 0
        for line, row, problem in stream:
            if problem:
                problems[len(lines)] = problem
            if typed:
                values += row
                row = list(map(as_cell, row))
            cells += row
            lines.append(line)
            size += len("".join(row))
            if len(lines) >= CHUNK_ROWS or size >= CHUNK_CHARACTERS:
                break
        if not lines:
            return
        width = len(cells) // len(lines)
        make_values = partial(_frame, values, width, object) if typed else None
        yield Rows(_frame(cells, width, "str"), np.array(lines), problems, make_values=make_values)


def _frame(cells: list[Any], width: int, dtype: Any) -> pd.DataFrame:
    return pd.DataFrame({i: pd.Series(cells[i::width], dtype=dtype) for i in range(width)})


def as_objects(column: pd.Series) -> list[Any]:
    """Python's own objects, with None for every kind of gap."""
    if column.dtype == object:
        items = column.where(column.notna(), None)
        return [item.tolist() if isinstance(item, np.ndarray) else item for item in items]
    array = pa.array(column)
    if array.type == pa.float32():  # through its shortest digits, or 0.1 would be 0.10000000149
        array = array.cast(pa.string()).cast(pa.float64())
    return array.to_pylist()


def as_cells(column: pd.Series) -> pd.Series:
    """`as_cell` of each value, left to Arrow wherever it writes the same."""
    if column.dtype != object and column.dtype.kind in "iuf":
        cells = pd.Series(pa.array(column).cast(pa.string()), column.index, "str").fillna("")
        if column.dtype.kind == "f":  # Arrow and Python start to write exponents at other sizes
            odd = cells.str.contains(r"[en]|0\.0000|^-0$")
            cells[odd] = [as_cell(float(cell)) for cell in cells[odd].tolist()]
        return cells
    if column.dtype != object and column.dtype.type is str:
        return column.astype("str").fillna("")
    return pd.Series(map(as_cell, as_objects(column)), column.index, "str")


def as_cell(value: Any) -> str:
    """The string that a CSV file would hold."""
    if isinstance(value, str):
        # Half of an emoji, cut off upstream, can be written in JSON but not in UTF-8.
        return value if value.isprintable() else value.encode(errors="ignore").decode()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float | np.floating):
        whole = value.is_integer() and abs(float(value)) < 1e21
        return "" if value != value else str(int(value) if whole else value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | tuple | dict):
        return as_cell(_JSON.encode(value))
    return "" if value is None else str(value)


_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
