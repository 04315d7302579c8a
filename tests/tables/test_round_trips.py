"""Whatever a standard writer saves comes back cell for cell and row for row."""

import csv
import io
import json
import random
import re

import openpyxl
import pandas as pd
import pytest

from bert_tf.errors import UsageError
from bert_tf.options.base import ReaderOptions
from bert_tf.tables.columns import choose_columns
from bert_tf.tables.output import table_writer
from bert_tf.tables.reading import open_table
from tests import support

CASES = 10
PIECES = [
    *"好吃太慢ab1 ,;|\t\"'\\=\n\u2028😡",
    *["\r\n", '""', '\\"', ",1\n", "\t0\n", ",好评\n", "_!_", "\\N", "NA", "0010", "1,200"],
    *["text", "评论", "text,label", "[1]", '{"a": 1}', "__label__a ", "sep=;"],
]
HEADERS = [["text", "label"], ["评论", "标签"], ["顾客原话", "满意与否"], None]


def awkward_cell(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 2, 3, 5, 8])))


def awkward_rows(rng, count):
    labels = rng.choice([["0", "1"], ["好评", "差评"]])
    return [[awkward_cell(rng), rng.choice(labels)] for _ in range(count)]


def as_csv(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


def read(path, content, **options):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = open_table(path, ReaderOptions(**options))
    rows = table.read()
    assert (rows.problems, table.repairs) == ({}, {})
    return rows.cells.values.tolist()


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("names", HEADERS, ids=str)
def test_every_standard_dialect(delimiter, names, tmp_path):
    rng = random.Random(f"{delimiter}{names}")
    for _ in range(CASES):
        order = rng.choice([1, -1])
        # With no usual name to go by, a header shows only against some ordinary rows.
        usual = names in HEADERS[:2]
        ordinary = (
            [] if usual else [[f"第{n}次来了，味道还是很不错", "01"[n % 2]] for n in range(4)]
        )
        rows = awkward_rows(rng, rng.randint(1, 12))
        rows = rows if usual else ordinary + [[text, rng.choice("01")] for text, _ in rows]
        rows = [row[::order] for row in rows]
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        dialect = {"quoting": quoting, "lineterminator": rng.choice(["\n", "\r\n"])}
        top = [names[::order]] if names else []
        if rng.random() < 0.5:
            content = as_csv(top + rows, delimiter=delimiter, **dialect)
        else:
            frame = pd.DataFrame(rows, columns=top[0] if top else None)
            content = frame.to_csv(index=False, header=bool(top), sep=delimiter, **dialect)
        assert read(tmp_path / "data.csv", content) == rows, content


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_columns_that_are_all_awkward(delimiter, tmp_path):
    rng = random.Random(delimiter)
    for _ in range(CASES):
        names = rng.choice([["text"], ["评论"], ["用户", "评论"], ["id", "text", "note"]])
        rows = [[awkward_cell(rng) for _ in names] for _ in range(rng.randint(1, 10))]
        content = as_csv([names, *rows], delimiter=delimiter)
        assert read(tmp_path / "data.csv", content) == rows, content


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE])
def test_backslash_escapes(quoting, tmp_path):
    rng = random.Random(quoting)
    for count in [*[8] * CASES, 10_000]:
        rows = [*awkward_rows(rng, count), ['他说"好"吃', "1"]]
        dialect = {"quoting": quoting, "doublequote": False, "escapechar": "\\"}
        content = as_csv([HEADERS[0], *rows], **dialect)
        assert read(tmp_path / "data.csv", content) == rows, content


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("names", [["text"], ["text", "label"]], ids=str)
def test_a_long_file_has_the_cells_and_lines_that_pythons_parser_finds(ending, names, tmp_path):
    rows = [row[: len(names)] for row in awkward_rows(random.Random(0), 25_000)]
    content = as_csv([names, *rows], lineterminator=ending, quoting=csv.QUOTE_ALL)
    assert read(tmp_path / "data.csv", content) == rows
    parser = csv.reader(io.StringIO(content, newline=""))
    starts = [parser.line_num + 1 for _ in parser][:-1]
    assert open_table(tmp_path / "data.csv").read().lines.tolist() == starts


def as_workbook(frame):
    book = openpyxl.Workbook()
    for row in [frame.columns, *frame.values]:
        book.active.append([cell or None for cell in row])
    for cell in (cell for row in book.active for cell in row if cell.value):
        cell.data_type = "s"  # not a formula
    book.save(file := io.BytesIO())
    return file.getvalue()


def as_ours(frame, suffix, for_excel=True):
    with table_writer(file := io.BytesIO(), suffix, for_excel) as write:
        write(frame[:1])
        write(frame[1:])
    return file.getvalue()


WRITERS = {
    "a.parquet": lambda frame: frame.to_parquet(),
    "a.jsonl": lambda frame: frame.mask(frame == "").to_json(orient="records", lines=True),
    "a.json": lambda frame: json.dumps(frame.to_dict("records"), ensure_ascii=False, indent=1),
    "a.xlsx": as_workbook,
    "ours.csv": lambda frame: as_ours(frame, ".csv"),
    "plain.csv": lambda frame: as_ours(frame, ".csv", for_excel=False),
    "ours.jsonl": lambda frame: as_ours(frame, ".jsonl"),
    "ours.parquet": lambda frame: as_ours(frame, ".parquet"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_other_formats_and_our_own_output(name, tmp_path):
    rng = random.Random(name)
    for _ in range(CASES):
        names = rng.choice([["text"], ["用户", "评论"], ["id", "text", "note"]])
        rows = [[awkward_cell(rng) for _ in names] for _ in range(rng.randint(0, 8))]
        rows.append(["末行"] * len(names))  # a sheet does not store empty rows at its end
        if name == "a.xlsx":  # nor can its XML hold a carriage return
            rows = [[cell.replace("\r", "") for cell in row] for row in rows]
        assert read(tmp_path / name, WRITERS[name](pd.DataFrame(rows, columns=names))) == rows


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("header", [True, False])
def test_real_reviews_with_line_breaks_put_in(delimiter, header, tmp_path):
    if not (source := support.PUBLIC_DATA / "chnsenticorp/train.tsv").exists():
        pytest.skip("ChnSentiCorp is not in BERT_TF_DATA")
    rng = random.Random(0)
    frame = pd.read_csv(source, sep="\t", quoting=csv.QUOTE_NONE, dtype=str)[["text_a", "label"]]
    frame["text_a"] = [text.replace(rng.choice("，。 "), "\n", 3) for text in frame["text_a"]]
    content = frame.to_csv(index=False, sep=delimiter, header=header)
    assert read(tmp_path / "data.csv", content) == frame.values.tolist()
    table = open_table(tmp_path / "data.csv")
    assert choose_columns(table).text == table.column_names[0]


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_file_written_with_no_quoting_loses_no_line(delimiter, tmp_path):
    rng = random.Random(delimiter)
    for _ in range(3 * CASES):
        texts = [f"<{n}>".join(rng.choices(["", "好", " ", ",", '"', "\\"], k=2)) for n in range(8)]
        lines = [f"label{delimiter}text", *(f"{rng.choice('01')}{delimiter}{t}" for t in texts)]
        (path := tmp_path / "data.csv").write_text("\n".join(lines), encoding="utf-8")
        try:
            found = "".join(open_table(path).read().cells.values.ravel())
        except UsageError as error:
            assert "--quoting" in str(error)
        else:
            assert re.findall(r"<(\d)>", found) == list("01234567")
