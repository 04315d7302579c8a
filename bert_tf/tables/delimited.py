"""CSV, TSV and plain text: find the delimiter, read valid rows exactly, and repair the others."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bert_tf.errors import UsageError
from bert_tf.options.reading import ReaderOptions
from bert_tf.tables import header
from bert_tf.tables.dialects import LINE_END, Dialect, Stretch, count_lines, judge_quoting
from bert_tf.tables.files import TextFile
from bert_tf.tables.header import filled
from bert_tf.tables.table import CHUNK_ROWS, Record, Rows, Table, in_chunks, unique_names
from bert_tf.tables.writing import without_formula_guards

BULK_CHARACTERS = 30_000  # a shorter stretch is not worth a call to Arrow
TITLES, BLANKS = "title rows left out", "blank rows left out"
_RARE_IN_PROSE = ("\x01", "_!_", "\t")
_NAMED = {"tab": "\t", r"\t": "\t", "space": " ", "none": "\n", r"\x01": "\x01", r"\001": "\x01"}
_FORMS = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_FORMS |= {"\x01": "Hive text", "\n": "one text a line"}
_QUOTING = {"escaped": ", backslash escapes", "spark": ", Spark's quoting", "none": ", no quoting"}


@dataclass
class Sample:
    """A file's first rows as one dialect reads them."""

    dialect: Dialect
    lines: list[int]
    rows: list[list[str]]
    header_index: int | None

    @classmethod
    def read(cls, file: TextFile, dialect: Dialect, stated: bool | None, skip: int) -> "Sample":
        parsed = chain.from_iterable(map(dialect.rows, dialect.stretches(file, None)))
        wanted = ((n, row) for n, row in parsed if n > skip and (len(row) > 1 or filled(row)))
        lines, rows, size = [], [], 0
        for line, row in islice(wanted, header.SAMPLE_ROWS):
            lines.append(line)
            rows.append(row)
            if (size := size + sum(map(len, row))) > 1_000_000 and len(rows) >= 10:
                break
        return cls(dialect, lines, rows, header.find_header(rows, stated))

    @property
    def names(self) -> list[str]:
        return [] if self.header_index is None else self.rows[self.header_index]

    @property
    def body(self) -> list[list[str]]:
        return self.rows if self.header_index is None else self.rows[self.header_index + 1 :]

    @cached_property
    def width(self) -> int:
        counts = Counter(map(len, self.body or self.rows))
        usual = max(counts, key=counts.__getitem__, default=1)
        if self.names:
            return len(self.names) if filled(self.names[usual:]) else min(usual, len(self.names))
        # Unquoted commas only ever widen a row.
        common = [n for n in counts if n > 1 and counts[n] >= len(self.rows) / 10]
        return min([usual, *common]) if self.dialect.delimiter == "," else usual

    @cached_property
    def tests(self) -> dict[int, Callable[[str], bool]]:
        return header.column_tests(self.body, self.width)

    @cached_property
    def prose(self) -> list[int]:
        """The columns that may hold texts, longest first."""
        whole = [row for row in self.body if len(row) == self.width]
        columns = sorted(range(self.width), key=lambda c: -sum(len(row[c]) for row in whole))
        worded = [c for c in columns if self.tests.get(c) not in (header.is_number, header.is_code)]
        return [c for c in columns if c not in self.tests] or (worded or columns)[:1]

    def fitted(self, cells: list[str]) -> tuple[list[str], bool]:
        """The row padded, or with its surplus joined into the text; and whether it looks usual."""
        start, surplus = self.prose[0], len(cells) - self.width
        if surplus < 0:
            return cells + [""] * -surplus, False
        end = start + surplus + 1
        row = [*cells[:start], self.dialect.delimiter.join(cells[start:end]), *cells[end:]]
        checks = [test(row[c]) for c, test in self.tests.items() if c != start]
        return row, bool(checks) and all(checks)

    def evidence(self, suffix: str) -> tuple[bool, ...] | None:
        """The signs that this is the file's dialect, strongest first. None if it is just prose."""
        rare, body = self.dialect.delimiter in _RARE_IN_PROSE, self.body
        if self.width == 1:
            return None
        even = sum(len(row) == self.width for row in body) / len(body) if body else 1
        valid = even == 1 and len(self.rows[0]) == self.width
        named = any(map(header.is_usual, self.names))
        regular = sum(self.fitted(row)[1] for row in body) >= 0.6 * len(body) > 0.6
        if named and (not self.header_index or even >= 0.6 or regular):
            return valid, True, regular, rare
        if len(self.rows[0]) == 1 and header.is_usual(self.rows[0][0]):
            return None  # the header of a table with one column
        if regular or even >= (0.6 if rare else 0.9 if suffix in (".csv", ".tsv") else 2):
            return valid, False, regular, rare
        return None


def find_delimiter(file: TextFile, head: str, options: ReaderOptions) -> tuple[Sample, int]:
    """A sample read with the file's delimiter, and the count of lines that declare it."""
    declared = re.match(r'(?i)"?sep=(.)"?[,;\t ]*[\r\n]', head)
    given = _NAMED.get(options.delimiter or "", options.delimiter) or (declared and declared[1])
    skip, found = int(bool(declared)), {}
    quotings = ["double", *(["escaped", "spark"] if "\\" in head else [])]
    for delimiter in [given] if given else [d for d in (*_RARE_IN_PROSE, *",;|") if d in head]:
        literal = ["none"] if '"' in head and delimiter in _RARE_IN_PROSE else []
        ways: list = [options.quoting] if options.quoting else quotings + literal
        samples = [Sample.read(file, Dialect(delimiter, way), options.header, skip) for way in ways]
        signs = [sample.evidence(file.local.suffix) or () for sample in samples]
        if given or any(signs):
            found[delimiter] = max(signs), samples[signs.index(max(signs))]
    if not found:
        return Sample.read(file, Dialect("\n", "double"), options.header, skip), skip
    strongest = max(signs for signs, _ in found.values())
    best = [sample for signs, sample in found.values() if signs == strongest]
    if len(best) > 1:
        best = [sample for sample in best if _is_valid(file, sample)] or best
    if len(best) > 1:
        choices = " or ".join(repr(sample.dialect.delimiter) for sample in best)
        raise UsageError(
            f"{file.name} could be split at {choices}. Choose one with --delimiter, or give "
            "--delimiter none if each line is one text."
        )
    return best[0], skip


def _is_valid(file: TextFile, sample: Sample) -> bool:
    return all(stretch.valid for stretch in sample.dialect.stretches(file, sample.width))


def read_delimited(file: TextFile, sample: Sample, skip: int, options: ReaderOptions) -> Table:
    def header_line() -> int:
        return skip if sample.header_index is None else sample.lines[sample.header_index]

    delimiter = sample.dialect.delimiter
    plain = delimiter == "\n" and not sample.names and file.local.suffix not in (".csv", ".tsv")
    quoting = options.quoting or ("none" if plain or delimiter in ("\x01", "_!_") else None)
    if options.delimiter == "none" and not options.quoting:
        quoting, plain = "none", not sample.names
    dialect = Dialect(delimiter, quoting) if quoting else None
    dialect = dialect or judge_quoting(file, delimiter, sample.width, header_line())
    if dialect != sample.dialect:
        sample = Sample.read(file, dialect, options.header, skip)
    top, width = header_line(), sample.width
    # The mark of the files that `csv_bytes` writes for Excel.
    guarded = file.encoding == "utf-8-sig" and delimiter in (",", "\n") and not plain
    names = pd.Series(sample.names[:width] or [""] * width, dtype="str")
    names = unique_names(list(without_formula_guards(names) if guarded else names))

    def scan(repairs: Counter[str]) -> Iterator[Rows]:
        stretches = (s for s in dialect.stretches(file, width) if s.valid or s.line > top)
        for rows in _parsed(stretches, sample, repairs):
            if rows.lines[0] <= top:
                rows = rows.take(np.flatnonzero(rows.lines > top))
            if guarded:
                rows = replace(rows, cells=pd.DataFrame(rows.cells.apply(without_formula_guards)))
            if delimiter == "\x01":
                values = rows.cells.mask(rows.cells == r"\N")
                rows = replace(rows, cells=values.fillna(""), make_values=values.copy)
            if plain:
                yield without_blank_rows(rows, Counter())
            else:
                yield tidied(rows, sample.rows, sample.header_index, repairs)
        repairs[TITLES] += sum(map(bool, map(filled, sample.rows[: sample.header_index or 0])))

    form = _FORMS.get(delimiter, f"cells between {delimiter!r}")
    form += _QUOTING.get(dialect.quoting, "") if not quoting else ""
    form += f", {file.encoding_name}" + (f", header on line {top}" if top > 1 else "")
    return Table(file.name, form, names, scan, has_header=bool(sample.names))


def tidied(rows: Rows, top: list[list[str]], index: int | None, repairs: Counter[str]) -> Rows:
    """Mark repeats of the header, which is `top[index]`. Under titles, blank rows are spacing."""
    if index:
        rows = without_blank_rows(rows, repairs)
    if index is not None and filled(names := top[index][: rows.cells.shape[1]]) > 1:
        for row in np.flatnonzero(rows.cells.iloc[:, len(names) - 1] == names[-1]):
            if unique_names(list(rows.cells.iloc[row])) == unique_names(names):
                rows.problems[int(row)] = "repeats the header"
    return rows


def without_blank_rows(rows: Rows, repairs: Counter[str]) -> Rows:
    blank = np.logical_and.reduce([column.str.strip() == "" for _, column in rows.cells.items()])
    repairs[BLANKS] += int(blank.sum())
    return rows.take(np.flatnonzero(~blank)) if blank.any() else rows


def _parsed(stretches: Iterable[Stretch], sample: Sample, repairs: Counter[str]) -> Iterator[Rows]:
    records = partial(_records, sample=sample, repairs=repairs)
    for long, group in groupby(stretches, lambda s: s.valid and len(s.text) > BULK_CHARACTERS):
        if not long:
            yield from in_chunks(records(group))
        for stretch in group if long else ():
            yield from _in_bulk(stretch, sample) or in_chunks(records([stretch]))


def _in_bulk(stretch: Stretch, sample: Sample) -> list[Rows]:
    """Valid rows through Arrow's parser, which is many times quicker. Empty if it cannot serve."""
    text, delimiter, quoting = stretch.text, sample.dialect.delimiter, sample.dialect.quoting
    if quoting not in ("double", "none") or "\0" in text or text.startswith("\ufeff"):
        return []
    if delimiter == "\n" or len(delimiter.encode()) > 1:  # Arrow wants one byte
        if "\x1f" in text or (delimiter != "\n" and quoting != "none" and '"' in text):
            return []
        text, delimiter = text if delimiter == "\n" else text.replace(delimiter, "\x1f"), "\x1f"
    content, names = text.encode(), list(map(str, range(sample.width)))
    cells = pa.csv.read_csv(
        pa.BufferReader(content),
        pa.csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
        pa.csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if quoting == "double" else False,
            newlines_in_values=True,
            invalid_row_handler=lambda _: "skip",  # a line of spaces
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).to_pandas()
    heights, total = np.ones(len(cells), np.int64), count_lines(text)
    if len(cells) < total:
        heights += sum(column.str.count(LINE_END).to_numpy() for _, column in cells.items())
    if heights.sum() != total:  # Arrow does not say where it skipped blank lines
        return []
    lines = stretch.line + heights.cumsum() - heights
    parts = [slice(start, start + CHUNK_ROWS) for start in range(0, len(cells), CHUNK_ROWS)]
    return [Rows(cells[part].reset_index(drop=True), lines[part]) for part in parts]


def _records(
    stretches: Iterable[Stretch], sample: Sample, repairs: Counter[str]
) -> Iterator[Record]:
    width = sample.width
    for stretch in stretches:
        for line, cells in sample.dialect.rows(stretch):
            if stretch.valid:
                if len(cells) == width:  # or else a blank line
                    yield line, cells, ""
            elif not filled(cells):
                repairs[BLANKS] += 1
            else:
                cells, repair, problem = _repaired(cells, sample)
                repairs[repair] += not problem
                yield line, cells, problem


def _repaired(cells: list[str], sample: Sample) -> tuple[list[str], str, str]:
    """An invalid row at the table's width, what was done to it, and any problem that remains."""
    width, count = sample.width, len(cells)
    if count == width:
        return cells, "rows with irregular quotes read as one line", ""
    if count > width and not filled(cells[width:]):
        return cells[:width], "rows with trailing delimiters trimmed", ""
    row, usual = sample.fitted(cells)
    if usual and sample.dialect.delimiter in (",", ";") and len(sample.prose) == 1:
        # Unquoted commas have one place to go, unless the surplus may be a column of its own.
        following = sample.prose[0] + 1
        if following not in sample.tests or not sample.tests[following](cells[following]):
            return row, "rows with unquoted delimiters put back into the text", ""
    return row, "", f"has {count} cell{'s' * (count > 1)} where the table has {width}"
