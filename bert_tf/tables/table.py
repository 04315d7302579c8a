"""A table of strings, whatever format it came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

CHUNK_ROWS = 10_000
CHUNK_CHARACTERS = 4_000_000

# The line where a row starts, its cells, and why it is malformed ("" for a sound row).
Record = tuple[int, list[str], str]


@dataclass
class Rows:
    """Consecutive rows. Malformed ones stay in `cells`; `problems` maps position to reason."""

    cells: pd.DataFrame
    lines: np.ndarray
    problems: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells)


@dataclass
class Table:
    name: str
    form: str  # such as "CSV, UTF-8"
    column_names: list[str]
    scan: Callable[[], Iterator[Rows]] = field(repr=False)
    has_header: bool = True
    # Columns whose meaning the format fixes, keyed by the fields of `Columns`.
    roles: dict[str, str] = field(default_factory=dict)
    _skips_first_row: bool = field(default=False, repr=False)

    @property
    def description(self) -> str:
        return self.form if self.has_header else f"{self.form}, no header"

    def chunks(self) -> Iterator[Rows]:
        """Stream the rows from the start. No chunk is empty."""
        skip = self._skips_first_row
        for rows in self.scan():
            if skip:
                problems = {row - 1: why for row, why in rows.problems.items() if row}
                rows = Rows(rows.cells.iloc[1:].reset_index(drop=True), rows.lines[1:], problems)
                skip = False
            if len(rows):
                yield Rows(
                    rows.cells.set_axis(self.column_names, axis=1), rows.lines, rows.problems
                )

    def read(self) -> Rows:
        chunks = list(self.chunks())
        if not chunks:
            return Rows(pd.DataFrame(columns=self.column_names, dtype="str"), np.empty(0, np.int64))
        problems: dict[int, str] = {}
        start = 0
        for rows in chunks:
            problems.update({start + row: why for row, why in rows.problems.items()})
            start += len(rows)
        cells = pd.concat([rows.cells for rows in chunks], ignore_index=True)
        return Rows(cells, np.concatenate([rows.lines for rows in chunks]), problems)

    def adopt_header(self, wanted: Iterable[str]) -> None:
        """Take the first row as the header after all, if it holds one of the wanted names."""
        names = set(wanted)
        if self.has_header or not names or (first := next(self.chunks(), None)) is None:
            return
        header = unique_names(list(first.cells.iloc[0]))
        if names.intersection(header):
            self.column_names, self.has_header, self._skips_first_row = header, True, True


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


def in_chunks(records: Iterable[Record], width: int) -> Iterator[Rows]:
    """Gather records of `width` cells into chunks, leaving out blank ones."""
    cells: list[str] = []
    lines: list[int] = []
    problems: dict[int, str] = {}
    size = 0
    for line, row, problem in records:
        joined = "".join(row)
        if not joined or joined.isspace():
            continue
        if problem:
            problems[len(lines)] = problem
        cells += row
        lines.append(line)
        size += len(joined)
        if len(lines) >= CHUNK_ROWS or size >= CHUNK_CHARACTERS:
            yield Rows(_frame(cells, width), np.array(lines), problems)
            cells, lines, problems, size = [], [], {}, 0
    if lines:
        yield Rows(_frame(cells, width), np.array(lines), problems)


def _frame(cells: list[str], width: int) -> pd.DataFrame:
    columns = (pa.array(cells[start::width], pa.large_string()) for start in range(width))
    return pd.DataFrame({i: pd.array(column, dtype="str") for i, column in enumerate(columns)})
