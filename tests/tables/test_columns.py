import pandas as pd
import pytest

from bert_tf.errors import UsageError
from bert_tf.tables.columns import Columns, choose_columns
from bert_tf.tables.reading import open_table

COUNT = 40
TEXTS = [f"第{n}次来这家店，味道和服务都还可以" for n in range(COUNT)]
OTHERS = [f"这是第{n}条回复，感谢您一直以来的支持" for n in range(COUNT)]
LABELS = [n % 2 for n in range(COUNT)]


def table(**columns):
    return open_table(pd.DataFrame(columns))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Comment Text", "Sentiment"),
        ("评论", "标签"),
        ("微博中文内容", "情感倾向"),
        ("内容", "类别"),
    ],
)
def test_usual_names_win_over_contents(text, label):
    found = table(reply=OTHERS, flag=LABELS, **{text: TEXTS, label: LABELS})
    assert choose_columns(found) == Columns(text, None, label)


def test_a_count_of_comments_is_not_the_text():
    assert choose_columns(table(评论=range(COUNT), 正文=TEXTS, 标签=LABELS)).text == "正文"


def test_ids_dates_users_and_links_are_neither_text_nor_label():
    found = table(
        a=range(COUNT),
        b=["2024-01-05", "2024-01-06"] * (COUNT // 2),
        c=[f"小明爱吃{chr(0x4E00 + n)}" for n in range(COUNT)],
        d=[f"https://example.com/a/very/long/address/of/a/review/{n}" for n in range(COUNT)],
        e=TEXTS,
        f=["好评", "差评"] * (COUNT // 2),
    )
    assert choose_columns(found) == Columns("e", None, "f")


def test_the_label_is_found_in_a_long_file_sorted_by_it():
    found = table(a=TEXTS * 600, b=["外卖"] * 24_000, c=[0] * 21_000 + [1] * 3000)
    assert choose_columns(found) == Columns("a", None, "c")


@pytest.mark.parametrize(
    ("columns", "flag"),
    [
        ({"a": TEXTS, "b": OTHERS, "c": LABELS}, "--text_column"),
        ({"review": TEXTS, "content": OTHERS, "c": LABELS}, "--text_column"),
        ({"a": TEXTS, "b": LABELS, "c": LABELS}, "--label_column"),
        ({"a": TEXTS, "b": range(COUNT)}, "--label_column"),
    ],
)
def test_doubt_lists_the_columns_with_a_sample_and_the_flag(columns, flag):
    with pytest.raises(UsageError, match=rf"{flag}.*\n  1\. \w+: '第0次来"):
        choose_columns(table(**columns))


def test_flags_win_by_name_or_number_and_then_the_preferred_columns():
    found = table(text=TEXTS, reply=OTHERS, label=LABELS, shop=LABELS)
    prefer = Columns("reply", None, "absent", None)
    assert choose_columns(found, prefer=prefer) == Columns("reply", None, "label")
    chosen = choose_columns(found, text_column="1", group_column="Shop", prefer=prefer)
    assert chosen == Columns("text", None, "label", "shop")


@pytest.mark.parametrize("flag", ["text_column", "text_b_column", "label_column", "group_column"])
def test_a_missing_column_names_its_flag(flag):
    with pytest.raises(UsageError, match=f"no column 'absent'.*--{flag}"):
        choose_columns(table(text=TEXTS, label=LABELS), **{flag: "absent"})


def test_generated_names_are_not_preferred():
    found = open_table(pd.DataFrame(zip(LABELS, TEXTS, strict=True)))
    prefer = Columns("column_1", None, "column_2", None)
    assert choose_columns(found, prefer=prefer) == Columns("column_2", None, "column_1")


def test_a_second_text_is_found_by_paired_names_or_on_demand():
    named = table(premise=TEXTS, hypothesis=OTHERS, label=LABELS)
    assert choose_columns(named).text_b == "hypothesis"
    assert choose_columns(named, pair=False) == Columns("premise", None, "label")
    assert choose_columns(table(text=TEXTS, reply=OTHERS, label=LABELS)).text_b is None
    assert choose_columns(table(a=TEXTS, b=OTHERS, c=LABELS), pair=True) == Columns("a", "b", "c")
    with pytest.raises(UsageError, match="--text_b_column"):
        choose_columns(table(text=TEXTS, label=LABELS), pair=True)


def test_no_label_is_chosen_where_none_is_needed():
    assert choose_columns(table(text=TEXTS, label=LABELS), need_label=False) == Columns("text")


@pytest.mark.parametrize("options", [{"text_column": "顾客说"}, {"prefer": Columns("顾客说")}])
def test_a_known_name_in_the_first_row_makes_it_the_header(options, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("顾客说\n好吃\n太慢了\n", encoding="utf-8")
    found = open_table(path)
    assert "no header" in found.description
    assert choose_columns(found, need_label=False, **options).text == "顾客说"
    assert found.read().cells.to_dict("list") == {"顾客说": ["好吃", "太慢了"]}
    assert found.read().lines.tolist() == [2, 3]
