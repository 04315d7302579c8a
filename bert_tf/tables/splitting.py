"""Split lines into cells, honouring real quoting without letting a stray quote swallow rows."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from bert_tf.tables.layout import Line, Pattern
from bert_tf.tables.values import is_number

# How far to look for the quote that closes a cell.
MAX_QUOTED_CHARACTERS = 32_000_000
_CLEANLY_QUOTED = re.compile(r' *"([^"]*)" *')


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # "\n" when a line is one cell
    quoted: bool
    escape: str | None = None
    padded: bool = False  # a space follows each delimiter


def split_lines(
    lines: Iterable[str], dialect: Dialect, pattern: Pattern | None = None
) -> Iterator[Line]:
    """Yield each row with its line number. `pattern` tells a row from a line of a quoted cell."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_QUOTED_CHARACTERS))
    delimiter, quoted, padded = dialect.delimiter, dialect.quoted, dialect.padded
    rules = csv.reader(
        [],
        delimiter="\x1f" if delimiter == "\n" else delimiter,
        escapechar=dialect.escape,
        skipinitialspace=padded,
        strict=True,
    ).dialect
    stream = iter(lines)
    unread: deque[str] = deque()
    number = 0
    while line := unread.popleft() if unread else next(stream, ""):
        number += 1
        if not quoted or '"' not in line:
            cells = line.rstrip("\r\n").split(delimiter)
            yield number, [cell.lstrip(" ") for cell in cells] if padded else cells
            continue
        taken = [line]
        parsed = _parsed([line], rules)
        if parsed is None:
            limit = pattern.width if pattern else 100
            parsed = _parsed(_continued(taken, unread, stream, limit), rules)
        if parsed is None or (pattern and _swallows(parsed, taken, delimiter, pattern)):
            unread.extendleft(reversed(taken[1:]))
            yield number, [_unwrapped(cell) for cell in line.rstrip("\r\n").split(delimiter)]
        else:
            yield number, [delimiter.join(parsed)] if delimiter == "\n" else parsed
            number += len(taken) - 1


def _parsed(lines: Iterable[str], rules: Any) -> list[str] | None:
    try:
        return next(csv.reader(lines, rules))
    except csv.Error:
        return None


def _continued(
    taken: list[str], unread: deque[str], stream: Iterator[str], width: int
) -> Iterator[str]:
    """Feed a row's lines to the parser, noting them in `taken` so that they can be put back."""
    yield taken[0]
    size = closed = 0
    # A row closes at most one cell a column. Stopping there keeps the time linear.
    while size < MAX_QUOTED_CHARACTERS and closed <= width:
        line = unread.popleft() if unread else next(stream, "")
        if not line:
            return
        taken.append(line)
        size += len(line)
        closed += '"' in line.replace('\\"', "").replace('""', "")
        yield line


def _swallows(cells: list[str], lines: list[str], delimiter: str, pattern: Pattern) -> bool:
    """Whether the quotes are part of the text, as what they enclose is rows of the table."""
    if len(lines) == 1 or pattern.width == 1:
        return False
    lines = [line.rstrip("\r\n") for line in lines if not line.isspace()]
    if len(cells) == pattern.width and lines[0].startswith('"') and lines[-1].endswith('"'):
        return False  # every cell is quoted, which is no accident
    rows = [line.split(delimiter) for line in lines]
    # The sample may lack some labels, so only a column of numbers overrules an even run of rows.
    even = len(rows) > 2 and all(len(row) == pattern.width for row in rows)
    if even and is_number not in pattern.tests.values():
        return True
    if not pattern.tests and delimiter != "\t":
        return False
    fitting = sum(map(pattern.fits, rows))
    return fitting > (0.7 * len(rows) if len(cells) == pattern.width else 0)


def _unwrapped(cell: str) -> str:
    match = _CLEANLY_QUOTED.fullmatch(cell)
    return match[1] if match else cell
