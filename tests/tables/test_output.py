import codecs
import csv
import datetime
import io
import json
import time
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bert_tf.tables.output import csv_bytes, table_writer
from bert_tf.tables.reading import open_table
from bert_tf.tables.table import CHUNK_ROWS

TYPED = pa.table(
    {
        "text": ["好", None],
        "id": [2**62 + 1, None],
        "score": [0.1 + 0.2, 1e-7],
        "whole": [1.0, 1e15],
        "day": [datetime.date(2024, 1, 5), None],
        "at": [datetime.datetime(2024, 1, 5, 8, 30, 0, 1), None],
        "price": [Decimal("12345678901234567890.10"), None],
        "tags": [[["a"], []], None],
        "user": [{"age": 3}, None],
        "ok": [True, None],
    }
)


def parsed(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_no_cell_or_header_runs_as_a_formula():
    risky = ["=1+1", "+1 同样", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    written = parsed(csv_bytes(pd.DataFrame({"=name": risky}), header=True))
    assert written == [["'" + cell] for cell in ["=name", *risky]]


def test_numbers_and_ids_stay_as_they_are():
    frame = pd.DataFrame({"id": ["0010", None], "label": ["-1", "+2"], "p": [-1e-07, 0.25]})
    assert csv_bytes(frame, header=False) == b"0010,-1,-1e-07\r\n,+2,0.25\r\n"


def test_only_the_header_chunk_has_a_bom_even_when_it_is_empty():
    frame = pd.DataFrame({"text": [], "label": []})
    assert csv_bytes(frame, header=True) == codecs.BOM_UTF8 + b"text,label\r\n"
    assert csv_bytes(frame, header=False) == b""


def copied(source, suffix):
    with table_writer(file := io.BytesIO(), suffix, for_excel=False) as write:
        for rows in open_table(source).chunks():
            write(rows.values)
    return file.getvalue()


@pytest.fixture(params=["Parquet", "DataFrame"])
def typed(request, tmp_path):
    if request.param == "DataFrame":
        return TYPED.to_pandas(integer_object_nulls=True)
    pq.write_table(TYPED, tmp_path / "typed.parquet")
    return tmp_path / "typed.parquet"


def test_csv_for_programs_has_no_bom_and_no_apostrophes():
    assert csv_bytes(pd.DataFrame({"=a": ["=1", ""]}), True, False) == b'=a\r\n=1\r\n""\r\n'


def test_types_survive_parquet(typed):
    content = copied(typed, ".parquet")
    written = pq.read_table(io.BytesIO(content))
    assert written.to_pylist() == TYPED.to_pylist()
    assert written.schema.types[1:] == TYPED.schema.types[1:]
    assert pd.read_parquet(io.BytesIO(content))["id"].tolist()[0] == 2**62 + 1


def test_types_survive_json_lines(typed):
    first, second = copied(typed, ".jsonl").splitlines()
    dates = {"day": "2024-01-05", "at": "2024-01-05T08:30:00.000001"}
    assert json.loads(first, parse_float=Decimal) == TYPED.to_pylist()[0] | dates | {
        "score": Decimal("0.30000000000000004")
    }
    assert json.loads(second) == TYPED.to_pylist()[1]


def test_typed_values_are_written_to_csv_as_their_cells(typed):
    cells = open_table(typed).read().cells.values.tolist()
    assert parsed(copied(typed, ".csv"))[1:] == cells
    assert cells[1][:4] == ["", "", "1e-07", "1000000000000000"]


def test_a_type_that_changes_late_is_the_same_in_every_chunk(tmp_path):
    early = {"text": "好", "n": 1, "mixed": 1, "late": None, "id": 2**60 + 1, "flag": 1.5, "o": {}}
    late = {"text": "差", "n": 0.5, "mixed": "a", "late": ["x"], "id": 0.5, "flag": True, "o": {}}
    rows = [early] * CHUNK_ROWS + [late]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert list(map(json.loads, copied(path, ".jsonl").splitlines())) == rows
    written = pq.read_table(io.BytesIO(copied(path, ".parquet"))).to_pylist()
    assert written[0]["id"] == str(2**60 + 1)
    assert written[-1] == late | {"id": "0.5", "flag": "True", "o": "{}"}


def test_a_workbook_keeps_its_numbers_and_times(tmp_path):
    times = [datetime.datetime(2024, 1, 5), datetime.datetime(2024, 1, 5, 8, 30)]
    book = openpyxl.Workbook()
    for row in [["text", "n", "at"], ["好", 3, times[0]], ["差", None, times[1]]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    written = pq.read_table(io.BytesIO(copied(tmp_path / "a.xlsx", ".parquet")))
    assert written.to_pydict() == {"text": ["好", "差"], "n": [3, None], "at": times}
    assert written["n"].type == pa.int64()


def test_a_probability_has_its_shortest_digits():
    frame = pd.DataFrame({"p": np.array([0.1, 3e-8, np.nan], np.float32), "n": 0})
    assert copied(frame, ".csv").split() == [b"p,n", b"0.1,0", b"3e-08,0", b",0"]
    lines = copied(frame, ".jsonl").splitlines()
    assert [json.loads(line)["p"] for line in lines] == [0.1, 3e-8, None]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_hundred_thousand_rows_are_written_quickly(suffix):
    frame = pd.DataFrame({"text": "好吃,便宜", "p": np.linspace(0, 1, 100_000, dtype=np.float32)})
    start = time.process_time()
    with table_writer(io.BytesIO(), suffix) as write:
        write(frame)
    assert time.process_time() - start < 3
