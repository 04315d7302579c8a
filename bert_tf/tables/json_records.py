"""JSON Lines and JSON documents, among them doccano's and Label Studio's exports."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bert_tf.errors import UsageError
from bert_tf.tables.files import InputFile
from bert_tf.tables.header import LABEL, TEXT, best_named
from bert_tf.tables.table import Record, Table, as_cell, in_chunks, unique_names
from bert_tf.tables.typed_formats import read_grid

MAX_KEYS = 1000
Item = tuple[int, Any, str]  # a line or position, the value there, and any problem
Items = Callable[[Counter[str]], Iterator[Item]]  # one pass, which counts its repairs

_STRICT = json.JSONDecoder()
_LENIENT = json.JSONDecoder(strict=False)  # hand-made files hold raw tabs in their strings
_INVALID = (ValueError, RecursionError)
_OPENS_AN_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def read_json(file: InputFile, lines: list[str], stated: bool | None) -> Table | None:
    """None if the text is not JSON: a post may well start with `[哈哈]`."""
    by_lines = file.suffix in (".jsonl", ".ndjson")
    named = by_lines or file.suffix == ".json"
    rows = sum(_is_row(line, named) for line in lines)
    several = len(lines) > 1 or (by_lines and lines[0].startswith("{"))
    if several and rows >= len(lines) / 2 and lines[0].strip() not in ("[", "{"):
        return _table(file, "JSON Lines", lambda repairs: _lines(file, repairs), stated)
    if not named and not lines[0].lstrip().startswith(("[", "{")):
        return None
    try:
        values = _document(file)
    except _INVALID as error:
        if named or _OPENS_AN_OBJECT.match("".join(lines[:5])):
            raise UsageError(f"{file.name} is not valid JSON: {error}.") from error
        return None
    return _table(file, "JSON", lambda _: ((n, v, "") for n, v in enumerate(values, 1)), stated)


def _is_row(line: str, named: bool) -> bool:
    try:
        value = _LENIENT.decode(line.rstrip(", ") if line.startswith("{") else line)
    except _INVALID:
        return False
    if isinstance(value, list):
        return named or any(isinstance(cell, str) for cell in value)
    return isinstance(value, dict) or (named and not line[0].isspace())


def _lines(file: InputFile, repairs: Counter[str]) -> Iterator[Item]:
    for number, line in file.lines():
        try:
            value, end = _STRICT.raw_decode(line := line.strip(" \t"))  # quicker than `decode`
            value, problem = value if end == len(line) else _STRICT.decode(line), ""
        except _INVALID:
            try:
                value, problem = _LENIENT.decode(line.lstrip("\ufeff").rstrip(", ")), ""
                repairs["JSON lines read despite a stray comma, tab or BOM"] += 1
            except _INVALID:
                value, problem = line, "is not valid JSON"
        yield number, value, problem


def _document(file: InputFile) -> list[Any]:
    with file.open() as stream:
        content = stream.read().strip()
    values, position = [], 0
    while position < len(content):  # jq writes indented objects one after another
        value, end = _LENIENT.raw_decode(content, position)
        values.append(value)
        position = gap.end() if (gap := _BETWEEN_VALUES.match(content, end)) else end
    return _rows_in(values[0]) if len(values) == 1 else values


def _rows_in(value: Any) -> list[Any]:
    """The rows of an array, of an array in a wrapper, or of any of pandas' layouts."""
    if not isinstance(value, dict) or _is_task(value):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [dict(zip(value["columns"], row, strict=False)) for row in value["data"]]
    parts = list(value.values())
    if parts and all(isinstance(part, dict) for part in parts) and len(parts[0]):
        if all(key.isdigit() for key in parts[0]):
            return [{name: part.get(key) for name, part in value.items()} for key in parts[0]]
        if len(parts) > 1 or all(map(str.isdigit, value)):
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


def _table(file: InputFile, kind: str, items: Items, stated: bool | None) -> Table:
    roles: dict[str, str] = {}
    if _is_task(first := next(items(Counter()), (0, None))[1]):
        kind, (items, questions) = "Label Studio's JSON", _flattened_tasks(items)
        roles = {"label": questions[0]} if len(questions) == 1 else {}
    form = f"{kind}, {file.encoding_name}"
    keys: dict[str, Any] = {}
    for _, value, _ in items(Counter()):  # all of them, since a key may first appear late
        keys |= value if isinstance(value, dict) else {}
        if len(keys) > MAX_KEYS:
            raise UsageError(f"{file.name} has over {MAX_KEYS} keys. Give one object a row.")

    def arrays(repairs: Counter[str]) -> Iterator[Record]:
        return ((n, v if isinstance(v, list) else [v], problem) for n, v, problem in items(repairs))

    if not keys:  # a list of texts has no header
        return read_grid(file.name, form, arrays, stated if isinstance(first, list) else False)
    names = unique_names([as_cell(key) for key in keys])
    home = names.index((best_named(names, TEXT) or names)[0])

    def records(repairs: Counter[str]) -> Iterator[Record]:
        for number, value, problem in items(repairs):
            if isinstance(value, dict):
                yield number, list(map(value.get, keys)), problem
            else:
                row = [value if column == home else None for column in range(len(keys))]
                yield number, row, problem or "is not a JSON object"

    table = Table(file.name, form, names, lambda repairs: in_chunks(records(repairs), typed=True))
    return replace(table, typed=True, roles=roles)


def _is_task(value: Any) -> bool:
    """Whether this is one task of a Label Studio export."""
    shape = [type(value.get(k)) for k in ("data", "annotations")] if isinstance(value, dict) else []
    return shape == [dict, list]


def _flattened_tasks(tasks: Items) -> tuple[Items, list[str]]:
    """Each task's data beside a column for each question; and the names of those columns."""
    votes = (vote for _, task, _ in tasks(Counter()) if _is_task(task) for vote in _votes(task))
    questions = list(dict.fromkeys(name for vote in votes for name in vote))

    def items(repairs: Counter[str]) -> Iterator[Item]:
        for number, task, problem in tasks(repairs):
            if _is_task(task):
                first, *others = _votes(task) or [{}]
                agree = all(other == first for other in others)
                given = {"id": task.get("id"), **task["data"]}
                task = {f"data.{k}" if k in questions else k: v for k, v in given.items()}
                task |= {name: first.get(name) if agree else None for name in questions}
                problem = "" if agree else "has annotations that disagree"
            yield number, task, problem

    return items, questions


def _votes(task: dict[str, Any]) -> list[dict[str, Any]]:
    """For each annotation that was not cancelled, its answers about the whole text."""
    votes: list[dict[str, Any]] = []
    for annotation in task["annotations"]:
        if isinstance(annotation, dict) and not annotation.get("was_cancelled"):
            votes.append({})
            for result in (r for r in annotation.get("result") or [] if isinstance(r, dict)):
                kind, value = result.get("type"), result.get("value") or {}
                if kind in ("choices", "rating", "number", "taxonomy") and "start" not in value:
                    answer = value.get(kind)
                    if isinstance(answer, list):  # sorted, since the order of clicks means nothing
                        answer = sorted(map("##".join if kind == "taxonomy" else str, answer))
                    votes[-1][str(result.get("from_name", kind))] = answer
    return votes
