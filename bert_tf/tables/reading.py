"""Open files, folders and DataFrames as tables. A format is told by its contents, not its name."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bert_tf.errors import UsageError
from bert_tf.options.reading import ReaderOptions
from bert_tf.tables import header
from bert_tf.tables.columns import MAX_LABELS
from bert_tf.tables.delimited import find_delimiter, read_delimited
from bert_tf.tables.files import LocalFile, TextFile, find_encoding, open_file
from bert_tf.tables.json_records import read_json
from bert_tf.tables.table import Record, Rows, Table, as_cell, in_chunks
from bert_tf.tables.typed_formats import read_frame, read_parquet, read_workbook

Paths = str | os.PathLike | Sequence[str | os.PathLike]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_XML = re.compile(r"\s*<(\?xml|!DOCTYPE|SMP2019|Doc[ >]|[\w-]+>\s*<Doc[ >])", re.IGNORECASE)
_FASTTEXT_LINE = re.compile(r"(__label__[^\s,]+\s+)+[^\t]*|[^\t]*\s__label__\S+")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_PART_FILE = re.compile(r"part-.*|\d{6}_\d+|.*\.(csv|tsv|jsonl?|parquet|xlsx|gz)", re.IGNORECASE)


def open_table(
    source: Paths | pd.DataFrame,
    options: ReaderOptions = ReaderOptions(),  # noqa: B008 (it is frozen)
) -> Table:
    """Open a file, a folder, several of them, `"-"` for standard input, or a DataFrame."""
    sources = source if isinstance(source, list | tuple) else [source]
    tables = [table for each in sources for table in _tables(each, options)]
    if not tables:
        raise UsageError("No file is named. Give at least one.")
    # Spark and Hive leave empty parts beside the full ones.
    full = [table for table in tables if next(table.chunks(), None)]
    if not full:
        raise UsageError(f"{tables[0].name} is empty: it has no rows of data.")
    table = full[0]
    if len(tables) > 1:
        more = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        table = _joined(f"{tables[0].name if more else sources[0]}{more}", full)
    if options.context and "text_b" not in table.roles:
        raise UsageError(
            f"--context is for SMP2019-ECISA XML, and {table.name} is not that "
            f"({table.description}). Name a second text with --text_b_column instead."
        )
    return replace(table, may_adopt_header=options.header is None)


def _tables(source: str | os.PathLike | pd.DataFrame, options: ReaderOptions) -> list[Table]:
    if isinstance(source, pd.DataFrame):
        return [read_frame(source)]
    if source == "-" or not (folder := Path(source).expanduser()).is_dir():
        return [_read_file(open_file(os.fspath(source)), options)]
    if not (entries := _entries(folder)):
        raise UsageError(f"{source} is an empty folder. Check the path.")
    # Hive names a partition's folder as in dt=2024-01-05.
    if classes := [entry for entry in entries if entry.is_dir() and "=" not in entry.name]:
        return [_read_class_folders(folder, classes, len(entries) - len(classes), options)]
    return [table for entry in entries for table in _tables(entry, options)]


def _entries(folder: Path) -> list[Path]:
    """Less hidden files and markers such as _SUCCESS, with part-2 before part-10."""
    try:
        names = [name for name in os.listdir(folder) if not name.startswith((".", "~$"))]
    except OSError as error:
        raise UsageError(f"Cannot read {folder}: {error.strerror}.") from error
    markers = re.compile(r"_(?!_label__).*|Thumbs\.db|desktop\.ini")
    names.sort(key=lambda name: (re.sub(r"\d+", lambda number: number[0].zfill(20), name), name))
    return [folder / name for name in names if not markers.fullmatch(name)]


def _joined(name: str, tables: list[Table]) -> Table:
    first, names = tables[0], tables[0].column_names
    for other in tables:
        if set(other.column_names) != set(names):
            raise UsageError(
                f"{other.name} has the columns {', '.join(other.column_names)}, but {first.name} "
                f"has {', '.join(names)}. Name files whose columns agree. If they do, "
                "give --delimiter and --header."
            )

    def scan(repairs: Counter[str]) -> Iterator[Rows]:
        for table in tables:
            for rows in table.scanned(repairs):
                values = lambda rows=rows: rows.values[names]  # noqa: E731
                yield replace(rows, cells=rows.cells[names], make_values=values)

    form = f"{len(tables):,} files, {first.form}" if len(tables) > 1 else first.form
    return replace(first, name=name, form=form, scan=scan, typed=any(t.typed for t in tables))


def _read_class_folders(
    top: Path, classes: list[Path], loose: int, options: ReaderOptions
) -> Table:
    paths = [path for folder in classes for path in _entries(folder)]
    odd = next((p for p in paths if _PART_FILE.fullmatch(p.name) or not p.is_file()), None)
    if odd or (loose and len(classes) == 1):
        raise UsageError(
            f"{top} is neither a folder of tables nor a folder for each class with a text file "
            f"for each example: it holds {odd or classes[0]}. Name the files or the folder to read."
        )
    files = [LocalFile(str(path), path, ".txt") for path in paths]

    def records() -> Iterator[Record]:
        for file in files:
            try:
                with TextFile(file, encoding).open() as stream:
                    text = stream.read().rstrip("\r\n")
            except OSError as error:
                raise UsageError(f"Cannot read {file.name}: {error.strerror}.") from error
            yield 1, [file.name, text, file.path.parent.name], ""

    def scan(repairs: Counter[str]) -> Iterator[Rows]:
        repairs["files beside the class folders left out"] += loose
        for rows in in_chunks(records()):
            yield replace(rows, files=np.array(rows.cells[0], object))

    encoding = find_encoding(str(top), files, options.encoding)
    roles = {"text": "text", "label": "label"}
    return Table(str(top), "a folder for each class", ["file", *roles], scan, roles=roles)


def _read_file(local: LocalFile, options: ReaderOptions) -> Table:
    magic = local.head()
    if magic.startswith(b"PAR1\x15"):
        return read_parquet(local)
    if magic.startswith(_WORKBOOKS):
        return read_workbook(local, options.header)
    file = TextFile(local, find_encoding(local.name, [local], options.encoding))
    with file.open() as stream:
        lines = list(islice((line for line in stream if not line.isspace()), 50))
    if not lines or not any(line.strip(",; \t\r\n") for line in lines):
        return Table(file.name, "empty", [], lambda _: iter(()))
    head = "".join(lines)
    if not options.delimiter:
        if local.suffix == ".xml" or _XML.match(head):
            from bert_tf.tables.ecisa_xml import read_ecisa_xml

            return read_ecisa_xml(file, options.context)
        if table := read_json(file, lines, options.header):
            return table
        labelled = [bool(_FASTTEXT_LINE.fullmatch(line.strip())) for line in lines]
        if labelled[0] and sum(labelled) >= len(lines) / 2:
            return _read_labelled_lines(file, fasttext=True)
    sample, skip = find_delimiter(file, head, options)
    if sample.dialect.delimiter == " " and len(set(map(len, sample.rows))) > 1:
        return _read_labelled_lines(file, fasttext=False)
    prose = sample.width == 1 and not sample.names and local.suffix not in (".csv", ".tsv")
    if prose and not options.delimiter and _has_leading_labels(file):
        return _read_labelled_lines(file, fasttext=False)
    return read_delimited(file, sample, skip, options)


def _read_labelled_lines(file: TextFile, fasttext: bool) -> Table:
    """`__label__X text` with its labels anywhere, or else `X text`."""

    def records() -> Iterator[Record]:
        for number, line in _lines(file):
            if fasttext:
                pieces = _FASTTEXT_LABEL.split(line)
                labels, text = pieces[1::2], "".join(pieces[::2]).strip()
                yield number, [as_cell(labels) if len(labels) > 1 else "".join(labels), text], ""
            else:
                yield number, [*line.split(None, 1), ""][:2], ""

    form = f"{'fastText' if fasttext else 'a label, a space and a text'}, {file.encoding_name}"
    roles = {"label": "label", "text": "text"}
    return Table(file.name, form, list(roles), lambda _: in_chunks(records()), roles=roles)


def _lines(file: TextFile) -> Iterator[tuple[int, str]]:
    with file.open() as stream:
        lines = ((n, line.rstrip("\r\n")) for n, line in enumerate(stream, 1) if not line.isspace())
        for index, (number, line) in enumerate(lines):
            if index or line.lower().split() != ["label", "text"]:
                yield number, line


def _has_leading_labels(file: TextFile) -> bool:
    """Whether a few words, each used often, open all of the lines. They may be sorted."""
    words: Counter[str] = Counter()
    bare = spaced = 0
    for count, (_, line) in enumerate(_lines(file), 1):
        word, _, rest = line.lstrip().partition(" ")
        words[word] += 1
        bare += not rest or rest.isdigit()
        spaced += " " in rest
        if len(words) > MAX_LABELS or len(word) > 30 or bare > 10 + count / 20:
            return False
    total = words.total()
    if bare > total / 10 or total < 2:
        return False
    if all(map(header.is_label_value, words)):
        return True
    if not 1 < len(words) <= total / 3:
        return False
    known = sum(n for w, n in words.items() if header.is_number(w) or header.is_label_value(w))
    if known < 0.9 * total and spaced > total / 2:
        raise UsageError(
            f"The lines of {file.name} start with a few words, such as {next(iter(words))!r}. Give "
            "--delimiter space if those are labels, or --delimiter none if they are text."
        )
    return True
