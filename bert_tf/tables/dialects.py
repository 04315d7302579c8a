"""The grammars of delimited text: which rows are valid in a dialect, and what their cells are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from bert_tf.errors import UsageError
from bert_tf.options.reading import Quoting
from bert_tf.tables.files import TextFile

MAX_COLUMNS = 5000  # a wider row is a long text with commas in it
MAX_QUOTED_CHARACTERS = 32_000_000  # how far to look for the quote that closes a cell
LINE_END = r"(?:\r?\r?\n|\r)"  # Python's csv module writes CR CR LF to a text file on Windows
_LINE = re.compile(rf"[^\r\n]*+{LINE_END}")
_INSIDE_QUOTES = {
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


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # "\n" when a line is one cell
    quoting: Quoting

    def stretches(
        self, file: TextFile, width: int | None, strict: bool = False
    ) -> Iterator[Stretch]:
        """Judge a file a block at a time. Unless `strict`, an unquoted cell may hold a quote."""
        cell, delimiter = self._cell(strict), re.escape(self.delimiter)
        most = 0 if self.delimiter == "\n" else (width or MAX_COLUMNS) - 1
        blank = f"(?:{' *+' if most and self.delimiter != ' ' else ''}{LINE_END})*+"
        row = f"{cell}(?:{delimiter}{cell}){{{most if width else 0},{most}}}{LINE_END}"
        valid = re.compile(f"(?:{blank}{row})*+")
        opened = f'"{_INSIDE_QUOTES[self.quoting]}'
        unfinished = re.compile(rf"{blank}(?:{cell}{delimiter}){{0,{most}}}+(?:{opened}|{cell})\Z")
        misfit = re.compile(f"{cell}(?:{delimiter}{cell}){{0,{2 * most}}}+{LINE_END}")
        text, line, size = "", 1, 2**15
        with file.open() as stream:
            while True:
                more = stream.read(max(size, len(text))) + stream.readline()
                more += stream.readline() if more.endswith("\r") else ""
                text += more if not more or more[-1] in "\r\n" else more + "\n"
                start, size = 0, min(2 * size, 2**20)
                while start < len(text):
                    found = valid.match(text, start)[0]  # type: ignore[index]
                    if not (is_valid := bool(found)):
                        waits = more and len(text) - start < MAX_QUOTED_CHARACTERS
                        if waits and unfinished.match(text, start):
                            break
                        found = self._invalid_row(text, start, misfit, most)
                    if is_valid or not found.isspace():
                        yield Stretch(line, found, is_valid)
                    line, start = line + count_lines(found), start + len(found)
                if not more:
                    return
                text = text[start:]

    def _invalid_row(self, text: str, start: int, misfit: re.Pattern[str], most: int) -> str:
        """One line, or a well-quoted row of the wrong width whose lines are not rows themselves."""
        first = _LINE.match(text, start)[0]  # type: ignore[index]
        row = misfit.match(text, start) if '"' in first else None
        if row and any(line.count(self.delimiter) < most for line in _LINE.findall(row[0])):
            return row[0]
        return first

    def rows(self, stretch: Stretch) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. An empty line has one empty cell."""
        line, text, valid = stretch
        for row in self._row.findall(text) if valid else [text.rstrip("\r\n")]:
            if '"' not in row and (self.quoting != "escaped" or "\\" not in row):
                yield line, row.split(self.delimiter)
            else:
                cells = self._cell_splitters[valid].findall(row + self.delimiter)
                yield line, [self._unescaped(quoted, bare) for quoted, bare in cells]
                line += count_lines(row)
            line += 1

    def _cell(self, strict: bool) -> str:
        """A cell that opens a quote has to close it."""
        if self.quoting == "none":
            return self._bare("")
        bare = self._bare('"' if strict else "")
        return f'(?>"{_INSIDE_QUOTES[self.quoting]}"|(?!"){bare})'

    def _bare(self, barred: str) -> str:
        first, others = re.escape(self.delimiter[0]), []
        if len(self.delimiter) > 1:
            others.append(f"(?!{re.escape(self.delimiter)}){first}")
        if self.quoting == "escaped":
            barred += r"\\"
            others.append(rf'\\[{first}"\\\r\n]')
        plain = rf"[^{first}{barred}\r\n]"
        return f"(?:{'|'.join([f'{plain}++', *others])})*+" if others else f"{plain}*+"

    @cached_property
    def _row(self) -> re.Pattern[str]:
        cell, more = self._cell(False), "{0}" if self.delimiter == "\n" else "*+"
        return re.compile(f"({cell}(?:{re.escape(self.delimiter)}{cell}){more}){LINE_END}")

    @cached_property
    def _cell_splitters(self) -> dict[bool, re.Pattern[str]]:
        """By validity. In an invalid row, spaces may pad a quoted cell and a quote may be text."""
        end, quoted = re.escape(self.delimiter), f'"({_INSIDE_QUOTES[self.quoting]})"'
        return {
            True: re.compile(f"(?:{quoted}|({self._bare('')})){end}"),
            False: re.compile(f"(?s)(?: *+{quoted} *|(.*?)){end}"),
        }

    def _unescaped(self, quoted: str, bare: str) -> str:
        if self.quoting == "escaped":
            return re.sub(r'(?s)\\(.)|"(")', r"\1\2", quoted) or re.sub(r"(?s)\\(.)", r"\1", bare)
        if self.quoting == "spark":  # any other backslash is text, as in \(^o^)/
            return re.sub(r'\\(["\\])', r"\1", quoted) or bare
        return quoted.replace('""', '"') or bare


def count_lines(text: str) -> int:
    if "\r" not in text:
        return text.count("\n")
    return text.count("\n") + text.count("\r") - text.count("\r\n") - text.count("\r\r\n")


def judge_quoting(file: TextFile, delimiter: str, width: int, first_line: int) -> Dialect:
    """The dialect that the whole file is valid in, or else the one that breaks the fewest rows."""

    def faults(dialect: Dialect, limit: int) -> int:
        count = 0
        for line, _, valid in dialect.stretches(file, width, strict=True):
            if (count := count + (not valid and line >= first_line)) >= limit:
                break
        return count

    best = Dialect(delimiter, "double")
    fewest, marks = 0, set()
    for line, text, valid in best.stretches(file, width, strict=True):
        if not valid and line >= first_line:
            fewest += 1
            marks |= {mark for mark in '"\\' if mark in text}
    for quoting in ("escaped", "spark") if "\\" in marks else ():
        other = Dialect(delimiter, quoting)  # type: ignore[arg-type]
        # Backslashes alone are kaomoji, so escapes have to explain every fault, or some quotes.
        limit = fewest if quoting == "spark" else min(fewest, 1)
        if (count := faults(other, limit)) < limit:
            best, fewest = other, count
    literal = replace(best, quoting="none")
    if '"' not in marks or (literal_faults := faults(literal, fewest)) >= fewest:
        return best

    edge = re.escape(delimiter[-1]) + r"\r\n"
    quoted_cell = re.compile(f'(?<![^{edge}])"{_INSIDE_QUOTES[best.quoting]}"')
    quoted = spanning = 0
    for _, text, valid in best.stretches(file, width, strict=True):
        for cell in quoted_cell.findall(text) if valid else ():
            quoted, spanning = quoted + 1, spanning + bool(count_lines(cell))
    # Comma-separated files quote, as a rule. Many others do not, and their quotes are text.
    often_literal = delimiter not in (",", ";")
    if quoted < fewest + often_literal and (often_literal or spanning):
        return literal
    if not literal_faults and (spanning or delimiter == "\t"):
        raise UsageError(
            f"{file.name} has {quoted:,} quoted cells, and {fewest:,} rows with stray quotes. Give "
            "--quoting double if quotes enclose cells, or --quoting none if they are all text."
        )
    return best
