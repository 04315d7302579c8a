"""CSV, TSV and plain text: find the delimiter, read valid rows exactly, and repair the others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice

import pandas as pd

from bert_tf.errors import UsageError
from bert_tf.options.base import ReaderOptions
from bert_tf.tables import header
from bert_tf.tables.dialects import LONG_STRETCH, Dialect, Stretch, judge_quoting
from bert_tf.tables.files import InputFile
from bert_tf.tables.output import without_formula_guards
from bert_tf.tables.table import Record, Rows, Table, in_chunks, unique_names

_RARE_IN_PROSE = ("\x01", "_!_", "\t")
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*(\n|$)', re.IGNORECASE)  # as Excel reads it
_NAMED = {"tab": "\t", r"\t": "\t", "space": " ", "none": "\n", r"\x01": "\x01", r"\001": "\x01"}
_FORMS = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "\n": "one text a line"}


class Sample:
    """A file's first rows as one dialect reads them, less the `skip` lines at its top."""

    def __init__(self, file: InputFile, dialect: Dialect, stated: bool | None, skip: int) -> None:
        self.file, self.dialect, self.skip = file, dialect, skip
        parsed = chain.from_iterable(map(dialect.rows, dialect.stretches(file)))
        wanted = ((n, row) for n, row in parsed if n > skip and (row[1:] or row[0].strip()))
        first = list(islice(wanted, header.SAMPLE_ROWS))
        self.rows = [row for _, row in first]
        self.header = header.find_header(self.rows, stated)
        self.body = self.rows[self.header.rows :]
        self.header_line = first[self.header.rows - 1][0] if self.header.rows else skip
        self.width = self._width(self.header.names)
        self.tests = header.column_tests(self.body, self.width)
        whole = [row for row in self.body if len(row) == self.width]
        columns = sorted(range(self.width), key=lambda c: -sum(len(row[c]) for row in whole))
        # Some column holds the texts, however alike the sampled ones are.
        self.prose = [column for column in columns if column not in self.tests] or columns[:1]
        self.has_table_suffix = file.suffix in (".csv", ".tsv")
        self.is_plain = self.width == 1 and not self.header.names and not self.has_table_suffix

    def _width(self, names: list[str]) -> int:
        counts = Counter(map(len, self.body or self.rows))
        usual = max(counts, key=counts.__getitem__, default=1)
        if names:
            return len(names) if header.filled(names[usual:]) else min(usual, len(names))
        # Unquoted commas only ever widen a row.
        common = [n for n in counts if n > 1 and counts[n] >= len(self.rows) / 10]
        return min([usual, *common]) if self.dialect.delimiter == "," else usual

    def fitted(self, cells: list[str]) -> tuple[list[str], bool]:
        """The row padded, or with its surplus joined into the text; and whether it looks usual."""
        start, surplus = self.prose[0], len(cells) - self.width
        if surplus < 0:
            return cells + [""] * -surplus, False
        end = start + surplus + 1
        row = [*cells[:start], self.dialect.delimiter.join(cells[start:end]), *cells[end:]]
        checks = [test(row[column]) for column, test in self.tests.items() if column != start]
        return row, bool(checks) and all(checks)

    def evidence(self) -> tuple[bool, ...]:
        """The signs that this is the file's dialect, strongest first. Prose shows none."""
        rare, body = self.dialect.delimiter in _RARE_IN_PROSE, self.body or self.rows
        if self.width == 1:
            return ()
        even = sum(len(row) == self.width for row in body) / len(body)
        regular = sum(self.fitted(row)[1] for row in body) >= 0.6 * len(body) > 0.6
        named = any(map(header.is_usual, self.header.names))
        named = named and (self.header.rows == 1 or even >= 0.6 or regular)
        one_column = len(self.rows[0]) == 1 and header.is_usual(self.rows[0][0])
        likely = regular or (rare and even >= 0.6) or (self.has_table_suffix and even >= 0.9)
        valid = all(len(row) == self.width for row in self.rows)
        return (valid, named, regular, rare) if named or (likely and not one_column) else ()


def find_delimiter(file: InputFile, head: str, options: ReaderOptions) -> Sample:
    declared = _DECLARATION.match(head)
    given = _NAMED.get(options.delimiter or "", options.delimiter) or (declared and declared[1])

    def sample(delimiter: str) -> Sample:
        ways: list = ["double", *["escaped", "spark"] * ("\\" in head)]
        ways += ["none"] * ('"' in head and delimiter in _RARE_IN_PROSE)
        dialects = [Dialect(delimiter, options.quoting or way) for way in ways]
        samples = (Sample(file, dialect, options.header, bool(declared)) for dialect in dialects)
        return max(samples, key=Sample.evidence)

    if given:
        return sample(given)
    found = {s: s.evidence() for s in (sample(d) for d in (*_RARE_IN_PROSE, *",;|") if d in head)}
    best = [s for s, signs in found.items() if signs and signs == max(found.values())]
    if len(best) > 1:
        best = [s for s in best if all(x.valid for x in s.dialect.stretches(file, s.width))] or best
    if len(best) > 1:
        choices = " or ".join(repr(s.dialect.delimiter) for s in best)
        raise UsageError(f"{file.name} could be split at {choices}. Choose with --delimiter.")
    return best[0] if best else sample("\n")


def read_delimited(sample: Sample, options: ReaderOptions) -> Table:
    file, delimiter = sample.file, sample.dialect.delimiter
    unquoted = sample.is_plain or options.delimiter == "none" or delimiter in ("\x01", "_!_")
    quoting = options.quoting or ("none" if unquoted else None)
    judge = partial(judge_quoting, file, delimiter, sample.width, sample.header_line)
    dialect = Dialect(delimiter, quoting) if quoting else judge()
    if dialect.quoting != sample.dialect.quoting:
        sample = Sample(file, dialect, options.header, sample.skip)
    top, width = sample.header_line, sample.width
    # The mark of the files that `csv_bytes` writes for Excel.
    guarded = file.encoding == "utf-8-sig" and delimiter in (",", "\n") and not unquoted
    names = pd.Series(sample.header.names[:width] or [""] * width, dtype="str")

    def scan(repairs: Counter[str]) -> Iterator[Rows]:
        stretches = (s for s in dialect.stretches(file, width) if s.valid or s.line > top)
        for rows in _parsed(stretches, sample, repairs):
            rows = rows.where(rows.lines > top)
            if guarded:
                rows = replace(rows, cells=pd.DataFrame(rows.cells.apply(without_formula_guards)))
            if delimiter == "\x01":
                values = rows.cells.mask(rows.cells == r"\N")
                rows = replace(rows, cells=values.fillna(""), make_values=values.copy)
            yield rows.where(~rows.blank()) if sample.is_plain else rows

    form = _FORMS.get(delimiter, f"cells between {delimiter!r}")
    form += "" if quoting or dialect.quoting == "double" else f", quoting {dialect.quoting}"
    form += f", {file.encoding_name}" + (f", header on line {top}" if top > 1 else "")
    columns = unique_names(list(without_formula_guards(names) if guarded else names))
    return Table(file.name, form, columns, sample.header.tidying(scan), bool(sample.header.rows))


def _parsed(stretches: Iterable[Stretch], sample: Sample, repairs: Counter[str]) -> Iterator[Rows]:
    def records(group: Iterable[Stretch]) -> Iterator[Record]:
        for stretch in group:
            for line, cells in sample.dialect.rows(stretch):
                if not stretch.valid:
                    yield line, *_repaired(cells, sample, repairs)
                elif len(cells) == sample.width:  # or else a blank line
                    yield line, cells, ""

    for long, group in groupby(stretches, lambda s: s.valid and len(s.text) > LONG_STRETCH):
        if not long:
            yield from in_chunks(records(group))
            continue
        for each in group:
            yield from sample.dialect.rows_in_bulk(each, sample.width) or in_chunks(records([each]))


def _repaired(cells: list[str], sample: Sample, repairs: Counter[str]) -> tuple[list[str], str]:
    """An invalid row at the table's width, and the problem that remains if it cannot be mended."""
    width, count = sample.width, len(cells)
    if count >= width and not header.filled(cells[width:]):
        fault = "trailing delimiters" if count > width else "irregular quotes"
        repairs[f"rows read despite {fault}"] += 1
        return cells[:width], ""
    row, usual = sample.fitted(cells)
    if usual and sample.dialect.delimiter in (",", ";") and len(sample.prose) == 1:
        # Unquoted commas have one place to go, unless the surplus may be a column of its own.
        following = sample.prose[0] + 1
        if following not in sample.tests or not sample.tests[following](cells[following]):
            repairs["rows with unquoted delimiters put back into the text"] += 1
            return row, ""
    return row, f"has {count} cell{'s' * (count > 1)} where the table has {width}"
