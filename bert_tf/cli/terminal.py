"""Messages, tables and progress bars. Results go to standard output, the rest to standard error."""

import contextlib
import numbers
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from bert_tf.errors import explained
from bert_tf.progress import Advance, Progress

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_LOG_LINES = 30
_PAGE_ROWS = 1000
_MOST_COLUMNS = 16  # A table with more, and few rows, is shown on its side.


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub("�", text)


def show(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"  # A GBK terminal has no emoji.
    with explained("write", "standard output"):
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def excerpt(text: str, limit: int = 40) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    import tabulate

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    # Labels such as 007 are not to be reformatted as numbers.
    return tabulate.tabulate(cells, list(map(printable, header)), disable_numparse=True)


def show_columns(columns: Mapping[str, Iterable[object]]) -> None:
    def cell(value: object) -> str:
        if value is None or value != value:
            return ""
        is_fraction = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
        return f"{value:.4f}" if is_fraction else excerpt(str(value))

    lines = [[name, *map(cell, column)] for name, column in columns.items()]
    if len(lines) <= _MOST_COLUMNS or len(lines[0]) > _MOST_COLUMNS:
        lines = list(map(list, zip(*lines, strict=True)))
    show(table(lines[0], lines[1:]))


@contextlib.contextmanager
def table_in_pages() -> Iterator[Callable[["pd.DataFrame"], None]]:
    """Yields a function that adds rows. Each page has its own header and widths."""
    page: dict[str, list[object]] = {}

    def add(frame: "pd.DataFrame") -> None:
        for name, column in frame.astype(object).where(frame.notna(), None).items():
            page.setdefault(str(name), []).extend(column)
        if max(map(len, page.values())) >= _PAGE_ROWS:
            show_columns(page)
            page.clear()

    yield add
    if page:
        show_columns(page)


class Terminal(Progress):
    def note(self, message: str) -> None:
        from tqdm import tqdm

        tqdm.write(printable(message), sys.stderr)

    def warn(self, message: str) -> None:
        self.note(f"Warning: {message}")

    @contextlib.contextmanager
    def bar(self, title: str, total: int | None, unit: str, done: int = 0) -> Iterator[Advance]:
        from tqdm import tqdm

        layout = "{desc}: {n_fmt} {unit} [{elapsed}{postfix}]"
        if total:
            layout = (
                "{l_bar}{bar}| {n_fmt}/{total_fmt} {unit} [{elapsed}, {remaining} left{postfix}]"
            )
        with tqdm(
            desc=title,
            total=total,
            initial=done,
            unit=unit,
            bar_format=layout,
            dynamic_ncols=True,
            smoothing=0.02,
            leave=not sys.stderr.isatty(),
            delay=0.5,
            mininterval=0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
            maxinterval=2 * _SECONDS_BETWEEN_LOG_LINES,
        ) as shown:

            def advance(count: int, status: str) -> None:
                if status:
                    shown.set_postfix_str(status, refresh=False)
                shown.update(count)

            yield advance
