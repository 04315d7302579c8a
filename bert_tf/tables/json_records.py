"""JSON Lines and JSON documents."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from bert_tf.errors import UsageError
from bert_tf.tables.layout import find_layout
from bert_tf.tables.names import LABEL, TEXT, best_named
from bert_tf.tables.source import Text
from bert_tf.tables.table import Record, Table, in_chunks, unique_names
from bert_tf.tables.values import as_cell

MAX_KEYS = 1000
Item = tuple[int, Any, str]  # a line or position, the value there, and any problem

# Not strict, as hand-made files hold raw tabs and line breaks in their strings.
_DECODER = json.JSONDecoder(strict=False)
_INVALID = (ValueError, RecursionError)
_OPENS_AN_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def read_json(text: Text, sample: list[str]) -> Table | None:
    """None if the text is not JSON: a post may well start with `[哈哈]`."""
    lines = [line for line in sample if line.strip()][:50]
    named = text.source.suffix in (".json", ".jsonl", ".ndjson")
    rows = sum(_is_row(line, named) for line in lines)
    if len(lines) > 1 and rows >= len(lines) / 2 and lines[0].strip() not in ("[", "{"):
        return _table(text, "JSON Lines", lambda: _lines(text))
    if not named and not lines[0].lstrip().startswith(("[", "{")):
        return None
    try:
        items = _document(text)
    except _INVALID as error:
        if named or _OPENS_AN_OBJECT.match("".join(lines[:5])):
            raise UsageError(f"{text.source.name} is not valid JSON: {error}.") from error
        return None
    return _table(text, "JSON", lambda: ((n, item, "") for n, item in enumerate(items, 1)))


def _is_row(line: str, named: bool) -> bool:
    if not line.startswith(("{", "[", '"') if named else ("{", "[")) and "{" not in line[:8]:
        return False
    try:
        value = _DECODER.decode(line)
    except _INVALID:
        return False
    return named or isinstance(value, dict) or any(isinstance(cell, str) for cell in value)


def _lines(text: Text) -> Iterator[Item]:
    with text.open() as file:
        for number, line in enumerate(file, 1):
            try:
                yield number, _DECODER.decode(line.lstrip("\ufeff").rstrip(", \r\n")), ""
            except _INVALID:
                if line.strip():
                    yield number, line.rstrip("\r\n"), "is not valid JSON"


def _document(text: Text) -> list[Any]:
    with text.open() as file:
        content = file.read().lstrip("\ufeff").strip()
    values, position = [], 0
    while position < len(content):  # jq writes indented objects one after another
        value, end = _DECODER.raw_decode(content, position)
        values.append(value)
        position = gap.end() if (gap := _BETWEEN_VALUES.match(content, end)) else end
    return _rows_in(values[0]) if len(values) == 1 else values


def _rows_in(value: Any) -> list[Any]:
    """The rows of an array, of an array in a wrapper, or of any of pandas' layouts."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [dict(zip(value["columns"], row, strict=False)) for row in value["data"]]
    parts = list(value.values())
    if parts and all(isinstance(part, dict) for part in parts) and len(parts[0]):
        if all(key.isdigit() for key in parts[0]):
            return [{name: part.get(key) for name, part in value.items()} for key in parts[0]]
        if len(parts) > 1:
            return parts
    # A lone row, unless its text is only the "message" of a wrapper.
    tiers = TEXT if best_named(list(value), LABEL) else TEXT[:1]
    if any(isinstance(value[name], str) for name in best_named(list(value), tiers)):
        return [value]
    arrays = [part for part in parts if isinstance(part, list) and part]
    tables = [array for array in arrays if isinstance(array[0], dict)]
    if len(tables) > 1:
        raise ValueError("it holds several arrays of rows; save one to a file")
    if tables:
        return tables[0]
    if arrays and len(arrays) == len(parts) and len(set(map(len, arrays))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*arrays, strict=True)]
    wrapped = [_rows_in(part) for part in parts if isinstance(part, dict)]
    return next((rows for rows in wrapped if len(rows) > 1), [value])


def _table(text: Text, kind: str, items: Callable[[], Iterator[Item]]) -> Table:
    name, form = text.source.name, f"{kind}, {text.encoding_name}"
    keys: dict[str, Any] = {}
    for _, value, _ in items():  # all of them, since a key may first appear late
        if isinstance(value, dict):
            keys |= value
            if len(keys) > MAX_KEYS:
                raise UsageError(f"{name} has over {MAX_KEYS} keys. Give one object a row.")
    if not keys:
        return _table_of_arrays(name, form, items)
    names = unique_names([as_cell(key) for key in keys])
    home = names.index((best_named(names, TEXT) or names)[0])

    def records() -> Iterator[Record]:
        for number, value, problem in items():
            if isinstance(value, dict):
                yield number, [as_cell(value.get(key)) for key in keys], ""
            else:
                cells = [as_cell(value) if column == home else "" for column in range(len(keys))]
                yield number, cells, problem or "is not a JSON object"

    return Table(name, form, names, lambda: in_chunks(records(), len(names)))


def _table_of_arrays(name: str, form: str, items: Callable[[], Iterator[Item]]) -> Table:
    def cells(value: Any) -> list[str]:
        return [as_cell(cell) for cell in (value if isinstance(value, list) else [value])]

    layout = find_layout([(n, cells(v)) for _, (n, v, _) in zip(range(500), items(), strict=False)])

    def records() -> Iterator[Record]:
        for number, value, problem in items():
            for _, row, misfit in layout.records([(number, cells(value))], "\t"):
                yield number, row, problem or misfit

    width, has_header = layout.pattern.width, layout.header is not None
    return Table(name, form, layout.column_names, lambda: in_chunks(records(), width), has_header)
