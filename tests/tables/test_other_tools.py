"""Exports of labelling tools, fastText, Hive and Spark, and corpora kept in folders."""

import json

import pandas as pd
import pytest

from bert_tf.errors import UsageError
from bert_tf.options.base import ReaderOptions
from bert_tf.tables.columns import Columns, choose_columns
from bert_tf.tables.reading import open_table


@pytest.fixture
def folder(tmp_path):
    def save(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return save


def cells(source, **options):
    return open_table(source, ReaderOptions(**options)).read().cells.values.tolist()


def annotation(cancelled=False, **answers):
    result = [
        {"from_name": name, "type": "choices", "value": {"choices": choices}}
        for name, choices in answers.items()
    ]
    return {"was_cancelled": cancelled, "result": result}


def test_label_studio_gives_a_column_a_question_and_sets_disagreement_aside(folder):
    annotations = [
        [annotation(True, label=["差"]), annotation(label=["好"], topic=["a", "b"])],
        [annotation(label=["好"]), annotation(label=["差"])],
        [annotation(topic=["a", "b"]), annotation(topic=["b", "a"])],
        [],
    ]
    data = {"text": "文", "label": "旧"}
    tasks = [{"id": n, "data": data, "annotations": a} for n, a in enumerate(annotations)]
    table = open_table(folder({"a.json": json.dumps(tasks)}))
    rows = table.read()
    assert table.column_names == ["id", "text", "data.label", "label", "topic"]
    assert rows.cells["label"].tolist() == ['["好"]', "", "", ""]
    assert rows.cells["topic"].tolist() == ['["a", "b"]', "", '["a", "b"]', ""]
    assert rows.problems == {1: "has annotations that disagree"}


def test_columns_are_found_through_lists():
    texts = [f"第{n}次来这家店了" for n in range(12)]
    frame = pd.DataFrame({"Comments": [[]] * 12, "data": texts, "cats": [["好"], ["差"], []] * 4})
    assert choose_columns(open_table(frame)) == Columns("data", None, "cats")


def test_fasttext_labels_come_first_or_last_and_may_repeat(folder):
    lines = "__label__a 好吃, 便宜\n太慢 了\t__label__b\n__label__a __label__b 两个\n\n没有标签\n"
    expected = [["a", "好吃, 便宜"], ["b", "太慢 了"], ['["a", "b"]', "两个"], ["", "没有标签"]]
    assert cells(folder({"a.txt": lines})) == expected


def test_labels_before_a_space_are_found_in_a_sorted_file(folder):
    rows = [[label, f"第{n}条 新闻"[: 3 + n % 9]] for label in ("3", "7") for n in range(600)]
    assert cells(folder({"a.txt": "\n".join(map(" ".join, rows))})) == rows


def test_lines_that_may_or_may_not_start_with_labels_name_the_flag(folder):
    lines = ["I like it", "We did not like it", "I hate it", "We left early"] * 3
    path = folder({"a.txt": "\n".join(lines)})
    with pytest.raises(UsageError, match=r"--delimiter space.*--delimiter none"):
        cells(path)
    assert cells(path, delimiter="none") == [[line] for line in lines]
    assert cells(path, delimiter="space") == [line.split(" ", 1) for line in lines]


@pytest.mark.parametrize(("flag", "mark"), [("::", "::"), ("，", "，"), (r"\t", "\t"), ("^", "^")])
def test_any_delimiter_can_be_named(flag, mark, folder):
    path = folder({"a.txt": f'text{mark}label\n"好{mark}吃"{mark}1\n太:慢,了{mark}0\n'})
    assert cells(path, delimiter=flag) == [[f"好{mark}吃", "1"], ["太:慢,了", "0"]]


def test_hives_null_is_an_empty_cell_and_a_null_value(folder):
    rows = open_table(folder({"000000_0": '1\x01"好"\x01a\n2\x01\\N\x01b\n'})).read()
    assert rows.cells["column_2"].tolist() == ['"好"', ""]
    assert rows.values["column_2"].isna().tolist() == [False, True]


def test_a_folder_of_parts_is_one_table_less_markers_and_empty_parts(folder):
    path = folder(
        {
            "_SUCCESS": "",
            ".part-1.crc": b"\0\1",
            "part-1.csv": "",
            "part-2.csv": "text,label\n好,1,\n",
            "part-10.csv": "label,text\n0,差\n断\n",
            "part-11.csv": "text,label\n",
        }
    )
    table = open_table(path)
    for _ in range(2):
        rows = table.read()
        assert table.repairs == {"rows read despite trailing delimiters": 1}
    assert rows.cells.values.tolist()[:2] == rows.values.values.tolist()[:2]
    assert rows.cells.values.tolist()[:2] == [["好", "1"], ["差", "0"]]
    assert rows.files.tolist() == [str(path / f"part-{n}.csv") for n in (2, 10, 10)]
    assert (rows.lines.tolist(), list(rows.problems)) == ([2, 2, 3], [2])


def test_several_files_must_agree_on_their_columns(folder):
    path = folder({"a.csv": "text,label\n好,1\n", "b.csv": "text,score\n差,0\n"})
    with pytest.raises(UsageError, match=r"b\.csv has the columns.*score.*a\.csv"):
        open_table((path / "a.csv", path / "b.csv"))


def test_files_of_different_types_share_dtypes(folder):
    parquet = pd.DataFrame({"text": ["好"], "n": [1]}).to_parquet()
    path = folder({"dt=1/a.parquet": parquet, "dt=2/b.jsonl": '{"n": 0.5, "text": "差"}'})
    first, second = (rows.values for rows in open_table(path).chunks())
    assert first.dtypes.tolist() == second.dtypes.tolist()
    assert (first["n"][0], second["n"][0]) == (1, 0.5)


def test_a_header_named_by_a_flag_is_taken_from_every_file(folder):
    table = open_table(folder({"a.csv": "顾客说\n好吃\n", "b.csv": "顾客说\n太慢\n"}))
    choose_columns(table, text_column="顾客说", need_label=False)
    assert table.read().cells.to_dict("list") == {"顾客说": ["好吃", "太慢"]}


def test_a_folder_for_each_class(folder):
    texts = {"差评/1.txt": "等了一个半小时才到，\n菜全凉了\n", "好评/1.txt": "好", "好评/2": ""}
    files = {name: text.encode("gbk") for name, text in texts.items()}
    path = folder(files | {"README.md": "", "好评/.DS_Store": b"\0"})
    table = open_table(path)
    rows = table.read()
    assert choose_columns(table) == Columns("text", None, "label")
    assert rows.cells[["label", "text"]].values.tolist() == [
        ["好评", "好"],
        ["好评", ""],
        ["差评", "等了一个半小时才到，\n菜全凉了"],
    ]
    assert rows.files[2] == str(path / "差评/1.txt")


@pytest.mark.parametrize("names", [["train/a.csv", "test/a.csv"], ["a.csv", "old/1.txt"]])
def test_folders_of_tables_are_not_taken_for_classes(names, folder):
    with pytest.raises(UsageError, match="neither"):
        open_table(folder(dict.fromkeys(names, "text,label\n好,1\n")))
