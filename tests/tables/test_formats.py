import bz2
import csv
import gzip
import io
import json
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from bert_tf.errors import UsageError
from bert_tf.options.base import ReaderOptions
from bert_tf.tables import files
from bert_tf.tables.columns import Columns, choose_columns
from bert_tf.tables.reading import open_table

HEADER = ["id", "text", "label"]
ROWS = [
    ["0010", "這家餐廳很好吃，下次還來", "1"],
    ["0011", '他說"不錯", 然後走了', "1"],
    ["0012", "第一行\n第二行;還有|\t符號", "0"],
    ["0013", "NA", "0"],
    ["0014", "", "1"],
    ["0015", "服務態度太差了，等了一個小時", "0"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)
TYPED = FRAME.astype({"label": float})
XML = """<?xml version="1.0" encoding="utf-8"?>
<SMP2019-ECISA>
<Doc ID="7">
<Sentence ID="1">远处</Sentence>
<Sentence ID="2">前一句</Sentence>
<Sentence ID="3" label="1">正文&amp;一</Sentence>
<Sentence ID="4">后一句</Sentence>
</Doc>
<Doc ID="8"><Sentence ID="1" label="0&quot;">正文二</Sentence></Doc>
</SMP2019-ECISA>"""


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def cells(path, **options):
    return open_table(path, ReaderOptions(**options)).read().cells.values.tolist()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


CSV = FRAME.to_csv(index=False).encode()
FORMS = {
    **{
        encoding: lambda encoding=encoding: CSV.decode().encode(encoding)
        for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk", "big5"]
    },
    **{
        f"{sep!r} {end!r} {quoting}": lambda sep=sep, end=end, quoting=quoting: FRAME.to_csv(
            index=False, sep=sep, lineterminator=end, quoting=quoting
        )
        for sep in ",;\t|"
        for end, quoting in [("\r\n", csv.QUOTE_MINIMAL), ("\r", csv.QUOTE_ALL)]
    },
    "no header": lambda: FRAME.to_csv(index=False, header=False, sep="\t"),
    "sep line": lambda: "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "backslashes": lambda: FRAME.to_csv(
        index=False, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL
    ),
    "gzip": lambda: gzip.compress(CSV),
    "bzip2": lambda: bz2.compress(CSV),
    "zip": lambda: zipped({"folder/data.csv": CSV}),
    "JSON Lines": lambda: TYPED.to_json(orient="records", lines=True),
    **{
        f"JSON {orient}": lambda orient=orient: TYPED.to_json(orient=orient, indent=1)
        for orient in ["records", "columns", "index", "split", "values"]
    },
    "JSON wrapper": lambda: json.dumps({"code": 0, "data": TYPED.to_dict("records")}),
    "JSON lists": lambda: json.dumps(TYPED.to_dict("list")),
    "Parquet": lambda: TYPED.to_parquet(),
    "xlsx": lambda: workbook({"Sheet1": [HEADER, *TYPED.values.tolist()]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_table_reads_alike_in_every_form_whatever_the_file_is_called(form, saved):
    table = open_table(saved(FORMS[form](), "data.txt"))
    rows = table.read()
    assert rows.cells.values.tolist() == ROWS
    assert not rows.problems
    assert all(dtype == "str" and dtype.storage == "pyarrow" for dtype in rows.cells.dtypes)
    assert choose_columns(table) == Columns(table.column_names[1], None, table.column_names[2])


def test_a_dataframe_reads_like_its_csv():
    assert cells(TYPED.set_axis(list("abcdef"))) == ROWS
    gaps = pd.DataFrame({"text": ["好", None], "n": pd.array([None, 2**62 + 1], "Int64")})
    assert cells(gaps) == [["好", ""], ["", str(2**62 + 1)]]


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV)))
    table = open_table("-")
    assert table.read().cells.values.tolist() == table.read().cells.values.tolist() == ROWS


def test_json_lines_keep_broken_lines_and_late_keys_and_drop_lone_surrogates(saved):
    lines = (
        '{"id": 1, "text": "好\\ud83d"}\n' * 600 + '\n{"text": "断\n{"text": "差", "label": 0}\n'
    )
    rows = open_table(saved(lines, "data.txt")).read()
    assert rows.cells.values.tolist()[-3:] == [
        ["1", "好", ""],
        ["", '{"text": "断', ""],
        ["", "差", "0"],
    ]
    assert rows.problems == {600: "is not valid JSON"}
    assert rows.lines[-2:].tolist() == [602, 603]


@pytest.mark.parametrize("first", ["[哈哈]真好笑", "{转发}抽奖", "[1]", "<b>太咸</b>"])
def test_text_that_only_starts_like_json_or_xml_is_plain_text(first, saved):
    assert cells(saved(f"{first}\n第二句话\n", "data.txt")) == [[first], ["第二句话"]]


def test_the_sheet_with_the_data_is_read_and_the_others_are_named(saved):
    sheets = {"说明": [["本表由系统导出"]] * 20, "数据": [[], ["汇总"], HEADER, *ROWS]}
    table = open_table(saved(workbook(sheets), "data.xlsx"))
    assert table.read().cells.values.tolist() == ROWS
    assert table.read().lines[0] == 4
    assert "not read: '说明'" in table.description


def test_ecisa_xml_gives_labelled_sentences_with_their_nearest_neighbours_first(saved):
    table = open_table(saved(XML, "data.xml"), ReaderOptions(context=True))
    assert table.read().cells.values.tolist() == [
        ["7", "3", "正文&一", "1", "前一句 后一句 远处"],
        ["8", "1", "正文二", '0"', ""],
    ]
    assert table.read().lines.tolist() == [6, 9]
    assert choose_columns(table) == Columns("text", "context", "label", "document")


def test_ecisa_xml_without_labels_gives_every_sentence(saved):
    table = open_table(saved(XML.replace("label=", "other="), "data.xml"))
    assert len(table.read()) == 5
    assert choose_columns(table, need_label=False) == Columns("text", None, None, "document")
    with pytest.raises(UsageError, match="--context"):
        choose_columns(table, need_label=False, pair=True)


def test_context_is_refused_for_other_formats(saved):
    with pytest.raises(UsageError, match="--context"):
        open_table(saved(CSV), ReaderOptions(context=True))


def test_the_encoding_is_found_when_chinese_starts_late(saved):
    content = "text,label\n" + "fine,1\n" * 30_000 + "服务态度太差了，等了一个小时,0\n"
    assert cells(saved(content.encode("gbk")))[-1] == ["服务态度太差了，等了一个小时", "0"]


def test_a_late_bad_byte_names_the_encoding_flag(saved):
    content = ("text,label\n" + "很好吃,1\n" * 30_000).encode() + "太差了,0\n".encode("gbk")
    with pytest.raises(UsageError, match=r"line 30002,.*--encoding"):
        cells(saved(content))


@pytest.mark.parametrize(
    ("actual", "claimed"),
    [("utf-8", "gbk"), ("utf-8", "latin-1"), ("gbk", "utf-8"), ("big5", "gbk"), ("gbk", "utf-16")],
)
def test_a_wrong_encoding_is_refused(actual, claimed, saved):
    with pytest.raises(UsageError, match="--encoding"):
        cells(saved(CSV.decode().encode(actual)), encoding=claimed)


@pytest.mark.parametrize("encoding", ["klingon", "zip"])
def test_an_unknown_encoding_is_refused(encoding, saved):
    with pytest.raises(UsageError, match="--encoding"):
        cells(saved(CSV), encoding=encoding)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1252", "it’s a good film and I don’t regret it"), ("shift_jis", "とても美味しかったです")],
)
def test_a_foreign_encoding_must_be_named_and_never_turns_into_chinese(encoding, text, saved):
    path = saved(("text,label\n" + f"{text},1\n" * 3).encode(encoding))
    with pytest.raises(UsageError, match="--encoding"):
        cells(path)
    assert cells(path, encoding=encoding)[0] == [text, "1"]


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
BAD_FILES = {
    "empty": (b"", "empty"),
    "blank": ("\ufeff\n \n", "empty"),
    "delimiters only": (",,\n,,\n", "empty"),
    "header only": ("text,label\n", "no rows"),
    "empty array": ("[]", "no rows"),
    "binary": (bytes(range(256)) * 20, "binary"),
    "cut gzip": (gzip.compress(CSV)[:-20], "damaged"),
    "cut Parquet": (FRAME.to_parquet()[:-20], "Parquet"),
    "cut JSON": ('[{"text": "好", "label": 1}, {"te', "not valid JSON"),
    "deep JSON": ('{"a":' * 100_000, "not valid JSON"),
    "not a workbook": (zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "workbook"),
    "several files": (zipped({"train.csv": CSV, "test.csv": CSV}), "2 files"),
    "web page": ("<!DOCTYPE html><html><body>404</body></html>", "HTML"),
    "broken XML": (XML.replace("&amp;", "&"), "line 6"),
    "entities": (f'<!DOCTYPE a [<!ENTITY e0 "哈">{ENTITIES}]><a>&e9;</a>', "entities"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gets_one_message_that_names_it(kind, saved):
    content, message = BAD_FILES[kind]
    with pytest.raises(UsageError, match=rf"data\.csv.*{message}"):
        open_table(saved(content))


def test_an_empty_folder_and_a_missing_file_are_told_apart(tmp_path):
    with pytest.raises(UsageError, match="holds no files"):
        open_table(tmp_path)
    with pytest.raises(UsageError, match="does not exist"):
        open_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"a.csv": content})])
def test_a_decompression_bomb_is_refused_against_the_limit(pack, saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(UsageError, match="over 1 MB"):
        open_table(saved(pack(b"a" * 2**22)))
