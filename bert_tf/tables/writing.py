"""CSV that Excel opens rightly."""

import codecs

import pandas as pd

# Excel runs a cell that starts like this. An apostrophe in front makes it text. Apostrophes that
# are there already count as part of the start, so that the guard can be taken off exactly.
_FORMULA = r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_PLAIN_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


def csv_bytes(frame: pd.DataFrame, header: bool) -> bytes:
    """One chunk of a CSV file. The first, with `header`, starts with the BOM that Excel needs."""
    body = _lines(frame)
    if not header:
        return body
    return codecs.BOM_UTF8 + _lines(pd.DataFrame([[str(name) for name in frame.columns]])) + body


def without_formula_guards(column: pd.Series) -> pd.Series:
    guarded = column.str.match("'" + _FORMULA)
    return column.mask(guarded, column.str[1:]) if guarded.any() else column


def _lines(frame: pd.DataFrame) -> bytes:
    if frame.empty:
        return b""
    frame = frame.reset_index(drop=True)
    columns = [_guarded(column.astype("str").fillna("")) for _, column in frame.items()]
    # With all of its cells quoted, a row that spans lines cannot be taken for stray quotes.
    spans_lines = pd.concat([c.str.contains("[\r\n]") for c in columns], axis=1).any(axis=1)
    cells = [_quoted(c, spans_lines | c.str.contains('[",;\t]|^ ')) for c in columns]
    lines = cells[0]
    for column in cells[1:]:
        lines = lines + "," + column
    return ("\r\n".join(lines.tolist()) + "\r\n").encode()


def _guarded(column: pd.Series) -> pd.Series:
    runs = column.str.match(_FORMULA) & ~column.str.fullmatch(_PLAIN_NUMBER)
    return column.mask(runs, "'" + column) if runs.any() else column


def _quoted(column: pd.Series, where: pd.Series) -> pd.Series:
    return column.mask(where, '"' + column.str.replace('"', '""') + '"') if where.any() else column
