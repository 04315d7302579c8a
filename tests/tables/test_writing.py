import codecs
import csv
import io

import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bert_tf.tables.reading import open_table
from bert_tf.tables.writing import csv_bytes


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


CELLS = st.lists(st.sampled_from([*"好a1 ,;\t\"'\r\n=-@\\", ",1\n"]), max_size=8).map("".join)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(CELLS, st.sampled_from(["-1", "0", "1"])), min_size=2, max_size=8))
@example(rows=[(" \\", "-1"), (",\r,1\n\\", "-1"), (",1\n", "-1")])
def test_the_reader_gets_back_exactly_what_was_written(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=["text", "label"])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(csv_bytes(frame[:1], header=True) + csv_bytes(frame[1:], header=False))
    assert open_table(path).read().cells.values.tolist() == frame.values.tolist()
