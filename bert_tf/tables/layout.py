"""Where a grid of cells has its header, and what its sound rows look like."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from bert_tf.tables.names import is_label_value, is_usual
from bert_tf.tables.table import Record, unique_names
from bert_tf.tables.values import is_code, is_number

MAX_TITLE_ROWS = 20
MAX_COLUMNS = 5000  # a wider row is a long text with commas in it
Line = tuple[int, list[str]]  # a line number and the cells that start there


@dataclass(frozen=True)
class Pattern:
    """A test for each regular column: numbers, ids, dates, labels. The other columns are prose."""

    width: int
    tests: dict[int, Callable[[str], bool]]
    prose: list[int]  # longest first

    def folded(self, cells: list[str], delimiter: str) -> list[str]:
        """Bring a row to the width: pad it, or join its surplus into the longest prose column."""
        if len(cells) > self.width:
            cells = cells[: max(self.width, len(trimmed(cells)))]
        surplus = len(cells) - self.width
        if surplus <= 0:
            return cells + [""] * -surplus
        start = self.prose[0] if self.prose else self.width - 1
        end = start + surplus + 1
        return [*cells[:start], delimiter.join(cells[start:end]), *cells[end:]]

    def fits(self, cells: list[str]) -> bool:
        if len(cells) < self.width:
            return False
        cells = self.folded(cells, "")
        return all(test(cells[column]) for column, test in self.tests.items())


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    header_line: int  # 0 without a header
    pattern: Pattern

    @property
    def column_names(self) -> list[str]:
        return unique_names(self.header or [""] * self.pattern.width)

    def records(self, lines: Iterable[Line], delimiter: str) -> Iterator[Record]:
        """The rows under the header, each brought to the table's width."""
        width, header = self.pattern.width, self.header
        last_name = header[-1] if header else None
        for number, cells in lines:
            if number <= self.header_line:
                continue
            problem = ""
            if len(cells) != width:
                cells, problem = self._mended(cells, delimiter)
            if cells[-1] == last_name and unique_names(cells) == self.column_names:
                problem = "repeats the header"
            yield number, cells, problem

    def _mended(self, cells: list[str], delimiter: str) -> tuple[list[str], str]:
        pattern = self.pattern
        folded = pattern.folded(cells, delimiter)
        if len(trimmed(cells)) <= pattern.width < len(cells):
            return folded, ""
        if delimiter in ",;" and len(pattern.prose) == 1 and pattern.fits(cells):
            # Unquoted commas have one place to go, unless the surplus may be a column of its own.
            following = pattern.prose[0] + 1
            if following not in pattern.tests or not pattern.tests[following](cells[following]):
                return folded, ""
        count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
        return folded, f"has {count} where the table has {pattern.width}"


def trimmed(cells: list[str]) -> list[str]:
    """Without the blank cells that trailing delimiters make."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def find_layout(sample: list[Line], ragged: bool = False) -> Layout:
    """`ragged` says that unquoted delimiters in the text may have widened some rows."""
    sample = [(number, cells) for number, cells in sample if 0 < len(trimmed(cells)) <= MAX_COLUMNS]
    rows = [cells for _, cells in sample]
    width = _usual_width(rows, ragged)
    index = _named_header(rows)
    if index is None:
        index = _unusual_header(rows, width)
    if index is None:
        return Layout(None, 0, learn_pattern(rows, width))
    number, header = sample[index]
    body = rows[index + 1 :]
    # A column may lack a name, as long as it holds something.
    width = max(len(trimmed(row)) for row in [header, *body] if len(row) <= len(header))
    return Layout(header[:width], number, learn_pattern(body, width))


def learn_pattern(rows: list[list[str]], width: int) -> Pattern:
    whole = [row for row in rows if len(row) >= width >= len(trimmed(row))]
    tests, lengths = {}, {}
    for column in range(width):
        cells = [cell for row in whole if (cell := row[column].strip())]
        test = _column_test(cells) if width > 1 else None
        if test is None and cells:
            lengths[column] = median(map(len, cells))
        elif test and len(cells) >= 0.5 * len(whole):
            tests[column] = test
    worded = [column for column, test in tests.items() if test not in (is_number, is_code)]
    if not lengths and worded and len(worded) < len(tests):
        # Some column holds the texts, however alike the sampled ones are.
        text = max(worded, key=lambda column: sum(len(row[column]) for row in whole))
        del tests[text]
        lengths[text] = 0
    return Pattern(width, tests, sorted(lengths, key=lambda column: -lengths[column]))


def _column_test(cells: list[str]) -> Callable[[str], bool] | None:
    if not cells:
        return None
    for test in (is_number, is_code):
        if sum(map(test, cells)) >= 0.8 * len(cells):
            return test
    values = set(cells)
    longest = max(map(len, values))
    if len(values) > len(cells) / 2 or longest > 30 or re.search("[，。！？]", "".join(values)):
        return None
    if len(cells) > 100 and len(list(groupby(cells))) == len(values):
        # Sorted by label, so other labels will follow the sample.
        ascii_only = cells[0].isascii()
        return lambda cell: 0 < len(cell) <= longest + 2 and cell.isascii() == ascii_only
    return lambda cell: cell.strip() in values


def _usual_width(rows: list[list[str]], ragged: bool) -> int:
    counts = Counter(len(row) for row in rows)
    if not counts:
        return 1
    width = counts.most_common(1)[0][0]
    if ragged:
        width = min([width, *(n for n in counts if n > 1 and counts[n] >= len(rows) / 10)])
    return max(len(trimmed(row)) for row in rows if len(row) <= width)


def _named_header(rows: list[list[str]]) -> int | None:
    """The first row with a usual column name, unless that name is only a text or a label."""
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        usual = [column for column, cell in enumerate(row) if is_usual(cell)]
        if not usual:
            continue
        width = len(trimmed(row))
        body = [other for other in rows[index + 1 :] if unique_names(other) != unique_names(row)]
        if width == 1:
            # A title may be one usual word too, but then a fuller header follows.
            if index or any(len(trimmed(r)) > 1 and any(map(is_usual, r)) for r in body[:3]):
                continue
            return index
        pattern = learn_pattern(body, width)
        if pattern.tests and sum(map(pattern.fits, rows[:index])) > index / 2 > 0.5:
            return None  # data comes first, so this header is from a file joined on
        if len(usual) > 1 or _heads(row, usual[0], body, pattern, index):
            return index
    return None


def _heads(row: list[str], usual: int, body: list[list[str]], pattern: Pattern, index: int) -> bool:
    """Whether a row with one usual name, in the column `usual`, is the header of `body`."""
    if any(other[usual : usual + 1] == [row[usual]] for other in body):
        return False
    if pattern.tests:
        return not pattern.fits(row)
    if not body:
        return index == 0
    even = sum(len(other) == len(row) for other in body) / len(body)
    return even >= (0.9 if index else 0.5)


def _unusual_header(rows: list[list[str]], width: int) -> int | None:
    """The first full row, if it reads like names and unlike the rows below it."""
    full = (i for i, row in enumerate(rows[:MAX_TITLE_ROWS]) if len(trimmed(row)) >= width)
    index = next(full, None)
    if index is None or width == 1 or not (body := rows[index + 1 :]):
        return None
    row = [cell.strip() for cell in trimmed(rows[index])]
    if len(row) != width or any(map(is_label_value, row)):
        return None
    pattern = learn_pattern(body, width)
    if row == [str(n) for n in range(width)] and pattern.prose:  # pandas' default names
        return index
    if not all(len(c) <= 40 and not is_number(c) and not re.search("[，。！!]", c) for c in row):
        return None
    if any(test is is_number for test in pattern.tests.values()) and all(row[1:]):
        # One word over numbers may be a broken label, if its text is as long as the others.
        named = any(re.search(r"\w", row[c]) for c, t in pattern.tests.items() if t is is_number)
        short = all(len(row[c]) <= 8 or row[c].isascii() for c in pattern.prose)
        return index if named and short else None
    columns = [[r[column].strip() for r in body if len(r) > column] for column in range(width)]
    if any(name in cells for name, cells in zip(row, columns, strict=True) if name):
        return None
    unlike = [_is_unlike(row[column], columns[column]) for column in pattern.prose]
    return index if any(unlike) and (pattern.tests or all(unlike)) else None


def _is_unlike(name: str, cells: list[str]) -> bool:
    if name.isascii() and name.isidentifier() and sum(map(str.isascii, cells)) < len(cells) / 5:
        return True
    return len(cells) >= 4 and len(name) < min(map(len, filter(None, cells)), default=0) * 0.75
