"""CSV, TSV and plain text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import clevercsv
import pandas as pd

from bert_tf.tables.layout import MAX_TITLE_ROWS, Layout, find_layout, learn_pattern
from bert_tf.tables.names import is_usual
from bert_tf.tables.source import Text
from bert_tf.tables.splitting import Dialect, split_lines
from bert_tf.tables.table import Rows, Table, in_chunks
from bert_tf.tables.writing import without_formula_guards

_FORMS = {
    "\t": "TSV",
    ",": "CSV",
    ";": "CSV with semicolons",
    "|": "CSV with bars",
    "\n": "one text a line",
}
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def read_delimited(text: Text, sample: list[str]) -> Table:
    declared = _DECLARATION.fullmatch(sample[0])
    if declared:
        sample = ["\n", *sample[1:]]
    dialect = _dialect(sample, declared[1] if declared else None)
    layout = _layout(sample, dialect)
    if not declared and not _is_table(sample, dialect, layout, text.source.suffix):
        dialect, layout = _one_column(sample, text.source.suffix)
    # The mark of the files that `csv_bytes` writes for Excel.
    guarded = text.encoding == "utf-8-sig" and dialect.delimiter in ",\n"

    def scan() -> Iterator[Rows]:
        with text.open() as file:
            first = file.readline().lstrip("\ufeff")
            lines = chain(["\n" if declared else first], file)
            split = split_lines(lines, dialect, layout.pattern)
            for rows in in_chunks(layout.records(split, dialect.delimiter), layout.pattern.width):
                if guarded:
                    rows.cells = pd.DataFrame(rows.cells.apply(without_formula_guards))
                yield rows

    form = f"{_FORMS.get(dialect.delimiter, 'CSV')}, {text.encoding_name}"
    if layout.header_line > 1:
        form += f", header on line {layout.header_line}"
    return Table(text.source.name, form, layout.column_names, scan, layout.header is not None)


def _dialect(sample: list[str], declared: str | None) -> Dialect:
    # The sniffer's time grows fast with length, and a long line's ends say all that it needs.
    lines = [line if len(line) < 400 else line[:200] + line[-200:] for line in sample[:60]]
    known = declared or _header_delimiter(lines) or _rare_delimiter(lines)
    sniffed = "".join(lines).replace("\0", "")
    found = clevercsv.Sniffer().sniff(sniffed, delimiters=list(known or "\t,;|"))
    delimiter = known or (found.delimiter if found else "") or ","
    # A backslash is text, as in kaomoji, unless only as an escape does it make the quotes add up.
    as_escape, as_text = (_loose_quotes(sample, delimiter, way)[0] for way in (True, False))
    escape = "\\" if found and found.escapechar == "\\" and as_escape < as_text else None
    top = [line for line in lines if delimiter in line][:5]
    padded = delimiter != "\t" and all(
        line.count(delimiter) == line.count(f"{delimiter} ") for line in top[:1]
    )
    padded = padded and len(top) > 1 and all(f"{delimiter} " in line for line in top)
    quoted = delimiter != "\t" or not _has_bare_quotes(sample, delimiter, bool(escape))
    return Dialect(delimiter, quoted, escape, padded)


def _header_delimiter(lines: list[str]) -> str | None:
    """The delimiter between usual column names, whatever punctuation the texts hold."""
    for line in lines[:MAX_TITLE_ROWS]:
        for delimiter in "\t" if "\t" in line.strip() else ",;|":
            if delimiter in line and any(map(is_usual, line.split(delimiter))):
                return delimiter
    return None


def _rare_delimiter(lines: list[str]) -> str | None:
    """Prose is full of commas, which mislead the sniffer, but seldom has these on every line."""
    share = {mark: sum(mark in line.strip() for line in lines) / len(lines) for mark in "\t;|,"}
    if share["\t"] > 0.8:
        return "\t"
    return next((mark for mark in ";|" if share[mark] > max(0.8, share[","])), None)


def _has_bare_quotes(sample: list[str], delimiter: str, escaped: bool = False) -> bool:
    """Whether the file has quotes that a program which quotes its cells would have doubled."""
    loose, quoted_cells = _loose_quotes(sample, delimiter, escaped)
    return loose > max(quoted_cells, 1)


def _loose_quotes(sample: list[str], delimiter: str, escaped: bool) -> tuple[int, int]:
    """The number of quotes outside well-quoted cells, and the number of those cells."""
    edge = re.escape(delimiter) + r"\r\n"
    inside = r'[^"\\]++|""|\\.' if escaped else r'[^"]++|""'
    quoted_cell = rf'(?s)(?<![^{edge}])"(?:{inside})*+"(?![^{edge}])'
    rest, quoted_cells = re.subn(quoted_cell, "", "".join(sample))
    return rest.count('"'), quoted_cells


def _layout(sample: list[str], dialect: Dialect) -> Layout:
    ragged = dialect.delimiter == ","
    layout = find_layout(list(split_lines(sample, dialect)), ragged)
    if not layout.pattern.tests:
        # Two stray quotes may have hidden most of the sample.
        unquoted = [line for line in sample[layout.header_line :] if '"' not in line]
        rows = [cells for _, cells in split_lines(unquoted, dialect)]
        pattern = learn_pattern(rows, layout.pattern.width)
        if pattern.tests:
            layout = replace(layout, pattern=pattern)
    # Again, now that rows can be told from the lines of a quoted cell.
    return find_layout(list(split_lines(sample, dialect, layout.pattern)), ragged)


def _is_table(sample: list[str], dialect: Dialect, layout: Layout, suffix: str) -> bool:
    """Tell a table from lines of prose that happen to hold the delimiter."""
    pattern = layout.pattern
    rows = [cells for _, cells in split_lines(sample, dialect, pattern) if "".join(cells).strip()]
    if pattern.width == 1:
        # Kept as a table only for the sake of its trailing delimiters.
        return len(rows) != 1 and all(len(row) > 1 and not any(row[1:]) for row in rows)
    if layout.header and (any(map(is_usual, layout.header)) or suffix in (".csv", ".tsv")):
        return True
    if pattern.tests and sum(map(pattern.fits, rows)) >= 0.6 * len(rows):
        return len(rows) > 1 or dialect.delimiter == "\t" or suffix == ".csv"
    even = sum(len(row) == pattern.width for row in rows) / len(rows)
    return even >= 0.6 if dialect.delimiter == "\t" else even >= 0.9 and suffix == ".csv"


def _one_column(sample: list[str], suffix: str) -> tuple[Dialect, Layout]:
    first = next((line for line in sample if line.strip()), "")
    from_a_table = suffix in (".csv", ".tsv") or is_usual(first)
    dialect = Dialect("\n", quoted=from_a_table and not _has_bare_quotes(sample, "\n"))
    return dialect, find_layout(list(split_lines(sample, dialect)))
