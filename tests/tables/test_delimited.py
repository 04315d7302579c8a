import csv
import io
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bert_tf.tables.reading import open_table
from bert_tf.tables.table import CHUNK_ROWS

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delimited")

    def open_text(content, name="data.csv"):
        (folder / name).write_bytes(content.encode())
        return open_table(folder / name)

    return open_text


def cells(table):
    return table.read().cells.values.tolist()


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("labels", [("1", "0"), ("好评", "差评")])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("before", [0, 600])
def test_two_stray_quotes_lines_apart_do_not_merge_rows(delimiter, labels, order, before, opened):
    texts = [f"第{n}条评论" for n in range(before)]
    texts += [
        "很干净",
        '"五星级的早餐',
        "位置好",
        "隔音差",
        '屏幕只有15"',
        "床很舒服",
        "没热水",
        "太吵",
    ]
    rows = [[text, labels[n % 2]][::order] for n, text in enumerate(texts)]
    lines = [delimiter.join(row) for row in [["text", "label"][::order], *rows]]
    assert cells(opened("\n".join(lines))) == rows


def test_stray_quotes_do_not_merge_rows_whose_labels_never_repeat(opened):
    rows = [['"太好了', "pos"], ["很差", "neg"], ['还行"', "neu"]]
    assert cells(opened("text,label\n" + "\n".join(map(",".join, rows)))) == rows


def test_a_tsv_that_does_not_quote_keeps_every_quote(opened):
    texts = ['"整句引用"', '所谓"海景"房', '" 开头 " 结尾', "没有引号"]
    table = opened("".join(f"1\t{text}\n" for text in texts), "data.tsv")
    assert cells(table) == [["1", text] for text in texts]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_unquoted_commas_go_back_into_the_text(header, order, opened):
    texts = ["好吃", "量大,便宜", "太慢了", "咸,油,凉", "还行吧", "不错,再来"]
    rows = [[text, str(n % 2)][::order] for n, text in enumerate(texts)]
    lines = [["text", "label"][::order]] * header + rows
    read = opened("\n".join(",".join(line) for line in lines)).read()
    assert (read.cells.values.tolist(), read.problems) == (rows, {})


def test_commas_in_texts_do_not_hide_the_semicolons_of_a_headerless_file(opened):
    rows = [[f"第{n}条" + ",还不错" * (n % 4), str(n % 2)] for n in range(40)]
    rows[5][0] = "分量足;味道正"
    csv.writer(file := io.StringIO(), delimiter=";").writerows(rows)
    assert cells(opened(file.getvalue())) == rows


def test_malformed_rows_keep_their_content_and_get_a_line_and_a_reason(opened):
    content = 'text,label\n"两\n行",1\n\n没有标签\n多一列,1,0\n\ufefftext,label\n好,0,,\n差,1\n'
    rows = opened(content).read()
    assert rows.lines.tolist() == [2, 5, 6, 7, 8, 9]
    assert rows.cells["text"].tolist() == [
        "两\n行",
        "没有标签",
        "多一列,1",
        "\ufefftext",
        "好",
        "差",
    ]
    assert rows.problems == {
        1: "has 1 cell where the table has 2",
        2: "has 3 cells where the table has 2",
        3: "repeats the header",
    }


def test_only_cr_and_lf_end_a_line(opened):
    text = "这家店的菜很好吃\u2028服务也很好\x85下次还会再来\x0c推荐给大家\0真的不错"
    assert cells(opened(f"text,label\n{text},1\n")) == [[text, "1"]]


@pytest.mark.parametrize(
    "lines",
    [
        ["好吃,下次还来", "太慢了,差评", "一般般,没什么特别"],
        ["good, cheap food", "slow, cold, salty", "fine"],
        ['"开头的引号', "中间", '结尾的引号"'],
        ["花了1,200元", "很好; 真的", "a|b"],
        ["很好吃", "评论", "内容,很丰富"],
        ["nice, good content", "content, at last, with this", "bad"],
        ["只有一句,带逗号"],
    ],
)
def test_plain_text_is_one_text_a_line(lines, opened):
    assert cells(opened("\n".join(lines), "data.txt")) == [[line] for line in lines]


def test_a_one_column_csv_has_its_header_and_its_quoting(opened):
    table = opened('评论\n"好吃,便宜"\n量大,管饱\n"两\n行"\n')
    assert table.column_names == ["评论"]
    assert cells(table) == [["好吃,便宜"], ["量大,管饱"], ["两\n行"]]


@pytest.mark.parametrize(
    ("first", "names"),
    [
        ("顾客原话,满意与否", ["顾客原话", "满意与否"]),
        ("0,1", ["0", "1"]),
        ("text,text", ["text", "text_2"]),
        ("还行,neutral", ["column_1", "column_2"]),
        ("内容,1", ["column_1", "column_2"]),
        ("这一条的标签写坏了所以不是表头,-", ["column_1", "column_2"]),
    ],
)
def test_the_first_row_is_a_header_only_if_it_reads_like_one(first, names, opened):
    assert opened(f"{first}\n味道很好,1\n送得太慢,0\n分量很足,1\n").column_names == names


def test_chunks_are_bounded_and_positions_carry_across_them(opened):
    table = opened("text,label\n" + "好吃,1\n" * (CHUNK_ROWS + 5) + "断了\n")
    assert [len(rows) for rows in table.chunks()] == [CHUNK_ROWS, 6]
    assert list(table.read().problems) == [CHUNK_ROWS + 5]


@pytest.mark.parametrize("piece", ["very long ", 'a ""quoted"", long line ' * 9 + "\n"])
def test_a_ten_megabyte_cell_is_read_whole_and_quickly(piece, opened):
    text = piece * (10_000_000 // len(piece))
    start = time.process_time()
    rows = cells(opened(f'text,label\n"{text}",1\n好,0\n'))
    assert time.process_time() - start < 5
    assert rows == [[text.replace('""', '"'), "1"], ["好", "0"]]


def test_a_quote_left_open_on_every_line_takes_linear_time(opened):
    start = time.process_time()
    assert len(opened("text,label\n" + 'a","1\n' * 20_000).read()) == 20_000
    assert time.process_time() - start < 5


TEXTS = st.text('好差吃ab ,;|\t"\n\\\u2028', max_size=12).map("文{}".format)


@seeded
@given(
    st.lists(st.tuples(TEXTS, st.sampled_from("01")).map(list), min_size=1, max_size=10),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@example(rows=[['文\\"', "0"]], delimiter="\t", quoting=csv.QUOTE_MINIMAL)
def test_whatever_pythons_csv_writer_writes_is_read_back(opened, rows, delimiter, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["text", "label"], *rows])
    assert cells(opened(file.getvalue())) == rows


@seeded
@given(st.lists(st.text('好差 ,"', max_size=6), min_size=1, max_size=12), st.sampled_from(",\t"))
@example(texts=['"', "", '"', '"'], delimiter=",")
def test_unquoted_lines_are_one_row_each_wherever_their_quotes_fall(opened, texts, delimiter):
    lines = [f"label{delimiter}text", f"1{delimiter}正常", *(f"0{delimiter}{t}" for t in texts)]
    assert opened("\n".join(lines)).read().lines.tolist() == list(range(2, len(lines) + 1))
