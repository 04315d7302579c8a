"""The grammars of delimited text: which rows are valid in a dialect, and what their cells are."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bert_tf.errors import UsageError
from bert_tf.options.base import Quoting
from bert_tf.tables.files import InputFile
from bert_tf.tables.table import CHUNK_ROWS, Rows

MAX_COLUMNS = 5000  # a wider row is a long text with commas in it
MAX_QUOTED_CHARACTERS = 32_000_000  # how far to look for the quote that closes a cell
LONG_STRETCH = 30_000  # characters; a shorter one is not worth a call to Arrow
LINE_END = r"(?:\r?\r?\n|\r)"  # Python's csv module writes CR CR LF to a text file on Windows
_LINE = re.compile(rf"[^\r\n]*+{LINE_END}")
_INSIDE_QUOTES: dict[Quoting, str] = {
    "double": r'(?:[^"]++|"")*+',
    "escaped": r'(?:[^"\\]++|""|\\["\\])*+',
    "spark": r'(?:[^"\\]++|\\[\s\S])*+',
    "none": "(?!)",
}


class Stretch(NamedTuple):
    """Whole lines of a file: a series of valid rows, or one row that is not valid."""

    line: int
    text: str
    valid: bool


class Dialect:
    def __init__(self, delimiter: str, quoting: Quoting) -> None:
        """The delimiter is a line break when a line is one cell."""
        self.delimiter, self.quoting = delimiter, quoting
        # By width and line, the length of long stretches known to be valid: one for each block.
        self._judged: dict[tuple[int, int], int] = {}
        self._edge, self._inside = re.escape(delimiter), _INSIDE_QUOTES[quoting]
        cell, more = self._cell(strict=False), "{0}" if delimiter == "\n" else "*+"
        self._row = re.compile(f"({cell}(?:{self._edge}{cell}){more}){LINE_END}")
        self._cells = re.compile(f'(?:"({self._inside})"|({self._bare("")})){self._edge}')
        # In an invalid row, spaces may pad a quoted cell, and a quote may be text.
        self._loose_cells = re.compile(f'(?s)(?: *+"({self._inside})" *|(.*?)){self._edge}')

    def _cell(self, strict: bool) -> str:
        """A cell that opens a quote has to close it. Unless `strict`, others may hold quotes."""
        bare = self._bare('"' if strict else "")
        quoted = f'(?>"{self._inside}"|(?!{"" if self.delimiter == " " else " *+"}"){bare})'
        return self._bare("") if self.quoting == "none" else quoted

    def _bare(self, barred: str) -> str:
        first = re.escape(self.delimiter[0])
        others = f"|(?!{self._edge}){first}" if self.delimiter[1:] else ""
        if self.quoting == "escaped":
            barred, others = barred + r"\\", others + rf'|\\[{first}"\\\r\n]'
        plain = rf"[^{first}{barred}\r\n]"
        return f"(?:{plain}++{others})*+" if others else f"{plain}*+"

    def stretches(self, file: InputFile, width: int = 0, strict: bool = False) -> Iterator[Stretch]:
        """Judge a file a block at a time. Without a width, a row of any width is valid."""
        cell, edge = self._cell(strict), self._edge
        most = 0 if self.delimiter == "\n" else (width or MAX_COLUMNS) - 1
        blank = f"(?:{' *+' if most and self.delimiter != ' ' else ''}{LINE_END})*+"
        row = f"{cell}(?:{edge}{cell}){{{most if width else 0},{most}}}{LINE_END}"
        valid = re.compile(f"(?:{blank}{row})*+")
        open_row = re.compile(rf'{blank}(?:{cell}{edge}){{0,{most}}}+(?:"{self._inside}|{cell})\Z')
        misfit = re.compile(f"{cell}(?:{edge}{cell}){{0,{2 * most}}}+{LINE_END}")
        text, line, size, more = "", 1, 2**15, "at least one block"
        with file.open() as stream:
            while more:
                more = stream.read(max(size, len(text))) + stream.readline()
                more += stream.readline() if more.endswith("\r") else ""
                text += more if not more or more[-1] in "\r\n" else more + "\n"
                start, size = 0, min(2 * size, 2**20)
                while first := _LINE.match(text, start):
                    end = start + self._judged.get((width, line), 0)
                    if strict or not start < end <= len(text):
                        end = valid.match(text, start).end()  # type: ignore[union-attr]
                    if end - start > LONG_STRETCH:
                        self._judged[width, line] = end - start
                    if not (found := text[start:end]):
                        may_wait = more and len(text) - start < MAX_QUOTED_CHARACTERS
                        if may_wait and open_row.match(text, start):
                            break
                        whole = misfit.match(text, start) if '"' in first[0] else None
                        found = self._invalid_row(first[0], whole, most)
                    if end > start or not found.isspace():
                        yield Stretch(line, found, end > start)
                    line, start = line + _count_lines(found), start + len(found)
                text = text[start:]

    def _invalid_row(self, first_line: str, whole: re.Match[str] | None, delimiters: int) -> str:
        """A quoted row of the wrong width stays whole, unless its lines are rows themselves."""
        lines = _LINE.findall(whole[0]) if whole else []
        short = any(line.count(self.delimiter) < delimiters for line in lines)
        return "".join(lines) if short else first_line

    def rows(self, stretch: Stretch) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. An empty line has one empty cell."""
        line, text, valid = stretch
        for row in self._row.findall(text) if valid else [text.rstrip("\r\n")]:
            if '"' not in row and (self.quoting != "escaped" or "\\" not in row):
                yield line, row.split(self.delimiter)
            else:
                cells = (self._cells if valid else self._loose_cells).findall(row + self.delimiter)
                yield line, [self._unescaped(quoted, bare) for quoted, bare in cells]
                line += _count_lines(row)
            line += 1

    def _unescaped(self, quoted: str, bare: str) -> str:
        if self.quoting == "escaped" and not quoted:
            return re.sub(r"(?s)\\(.)", r"\1", bare)
        # Any other backslash is text, as in \(^o^)/.
        escape = '"(")' if self.quoting == "double" else r'(?:\\|"(?="))(["\\])'
        return re.sub(escape, r"\1", quoted) if '"' in quoted or "\\" in quoted else quoted or bare

    def rows_in_bulk(self, stretch: Stretch, width: int) -> list[Rows]:
        """Valid rows through Arrow's parser, which is many times quicker; none if it differs."""
        text, delimiter = stretch.text, "\x1f" if width == 1 else self.delimiter
        unusual = any(character in text for character in "\0\x1f\ufeff")
        if unusual or self.quoting == "spark" or len(delimiter.encode()) > 1:
            return []
        names = list(map(str, range(width)))
        marks = {"quote_char": self.quoting != "none" and '"'}
        marks["escape_char"] = self.quoting == "escaped" and "\\"
        cells = csv.read_csv(
            pa.BufferReader(text.encode()),
            csv.ReadOptions(column_names=names, block_size=4 * len(text), use_threads=False),
            csv.ParseOptions(delimiter=delimiter, invalid_row_handler=lambda _: "skip", **marks),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).to_pandas()
        heights, total = np.ones(len(cells), np.int64), _count_lines(text)
        if len(cells) < total:
            heights += sum(column.str.count(LINE_END).to_numpy() for _, column in cells.items())
        if heights.sum() != total:  # Arrow does not say where it skipped blank lines
            return []
        lines = stretch.line + heights.cumsum() - heights
        parts = [slice(start, start + CHUNK_ROWS) for start in range(0, len(cells), CHUNK_ROWS)]
        return [Rows(cells[part].reset_index(drop=True), lines[part]) for part in parts]


def _count_lines(text: str) -> int:
    lone = text.count("\r") - text.count("\r\n") - text.count("\r\r\n") if "\r" in text else 0
    return text.count("\n") + lone


def judge_quoting(file: InputFile, delimiter: str, width: int, first_line: int) -> Dialect:
    """The dialect that the whole file is valid in, or else the one that breaks the fewest rows."""

    def faults(dialect: Dialect) -> Iterator[str]:
        stretches = dialect.stretches(file, width, strict=True)
        return (text for line, text, valid in stretches if not valid and line >= first_line)

    best, escaped, spark, literal = (Dialect(delimiter, way) for way in _INSIDE_QUOTES)
    marks = Counter(m for text in faults(best) for m in ("", '"', "\\", '\\"') if m in text)
    stray = marks[""]  # which every invalid row holds
    if marks["\\"] and next(faults(escaped), None) is None:
        return escaped
    if marks['\\"'] and (count := sum(1 for _ in faults(spark))) < stray:
        best, stray = spark, count
    if not stray or not marks['"']:
        return best
    quoted_cell = re.compile(rf'(?<![^{re.escape(delimiter)}\r\n])"{_INSIDE_QUOTES[best.quoting]}"')
    texts = (text for _, text, valid in best.stretches(file, width, True) if valid and '"' in text)
    spans = Counter(_count_lines(cell) > 0 for text in texts for cell in quoted_cell.findall(text))
    # Comma-separated files quote, as a rule. Many others do not, and their quotes are text.
    often_literal = delimiter not in (",", ";")
    if not (often_literal or spans[True]) or (count := sum(1 for _ in faults(literal))) >= stray:
        return best
    if spans.total() < stray + often_literal:
        return literal
    if count == 0 and width > 1:
        raise UsageError(
            f"{file.name} has both quoted cells ({spans.total():,}) and stray quotes ({stray:,}). "
            f"Give --quoting {best.quoting} if quotes enclose cells, or --quoting none if not."
        )
    return best
