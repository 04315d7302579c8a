import csv
import io
import time

import pytest

from bert_tf.errors import UsageError
from bert_tf.options.base import ReaderOptions
from bert_tf.tables.reading import open_table
from bert_tf.tables.table import CHUNK_ROWS


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delimited")

    def open_text(content, name="data.csv", **options):
        (folder / name).write_bytes(content.encode())
        return open_table(folder / name, ReaderOptions(**options))

    return open_text


def cells(table):
    return table.read().cells.values.tolist()


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("before", [0, 5000])
def test_stray_quotes_in_an_invalid_file_merge_no_rows(delimiter, order, before, opened):
    texts = [f"第{n}条评论" for n in range(before)]
    texts += ["很干净", '"五星级的早餐', "位置好", '屏幕只有15"', '所谓"海景"', '"没热水', "太吵"]
    rows = [[text, str(n % 2)][::order] for n, text in enumerate(texts)]
    lines = [delimiter.join(row) for row in [["text", "label"][::order], *rows]]
    assert cells(opened("\n".join(lines))) == rows


def test_valid_quotes_enclose_a_cell_unless_a_flag_says_that_they_are_text(opened):
    content = 'text,label\n"总价1,200\n太贵了",0\n好,1\n'
    assert cells(opened(content)) == [["总价1,200\n太贵了", "0"], ["好", "1"]]
    assert len(cells(opened(content, quoting="none"))) == 3


def test_a_fault_elsewhere_does_not_split_a_quoted_cell(opened):
    table = opened('text,label\n"总价1,200\n太贵了",0\n断了\n"两\n行",1,多\n')
    rows = table.read()
    assert (rows.lines.tolist(), list(rows.problems)) == ([2, 4, 5], [1, 2])


def test_quotes_that_could_be_either_name_the_flag(opened):
    content = 'text,label\n"总价1,200\n太贵了",0\n所谓"海景",1\n'
    with pytest.raises(UsageError, match=r"--quoting double.*--quoting none"):
        opened(content)
    assert cells(opened(content, quoting="double"))[0] == ["总价1,200\n太贵了", "0"]


def test_two_delimiters_that_fit_alike_name_the_flag(opened):
    content = "好吃,便宜;再来\n太慢,凉了;生气\n"
    with pytest.raises(UsageError, match="--delimiter"):
        opened(content)
    assert cells(opened(content, delimiter=";"))[0] == ["好吃,便宜", "再来"]


def test_sparks_escape_is_honoured_however_late_and_other_backslashes_are_text(opened):
    table = opened("text,label\n" + "开心\\(^o^)/,1\n" * 20_000 + '"他说\\"好,\\"",0\n')
    assert cells(table)[-2:] == [["开心\\(^o^)/", "1"], ['他说"好,"', "0"]]
    assert not table.repairs


def test_each_repair_is_counted_once_however_many_passes_are_made(opened):
    rows = '好,1\n差,0\n"没关,1\n量大,便宜,1\n慢,0,,\n,\n'
    table = opened(f"十二月汇总\ntext,label\n{rows}")
    for _ in range(2):
        assert [row[0] for row in cells(table)] == ["好", "差", '"没关', "量大,便宜", "慢"]
        assert table.repairs == {
            "title rows left out": 1,
            "blank rows left out": 1,
            "rows read despite irregular quotes": 1,
            "rows read despite trailing delimiters": 1,
            "rows with unquoted delimiters put back into the text": 1,
        }


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
def test_an_empty_cell_of_one_column_is_a_row_but_a_blank_line_of_plain_text_is_not(ending, opened):
    content = '好\n\n""\n差\n\n'.replace("\n", ending)
    assert cells(opened(f"text{ending}{content}")) == [["好"], [""], [""], ["差"]]
    assert cells(opened(content, "data.txt")) == [["好"], ['""'], ["差"]]


def test_a_trailing_delimiter_on_every_line_is_an_empty_column(opened):
    table = opened("text,label,\n好,1,\n差,0,\n")
    assert (table.column_names, table.repairs) == (["text", "label", "column_3"], {})


def test_spaces_before_quoted_cells_are_a_counted_repair(opened):
    table = opened('label, text\n1, "好吃, 便宜"\n0, "太慢"\n')
    assert cells(table) == [["1", "好吃, 便宜"], ["0", "太慢"]]
    assert table.repairs == {"rows read despite irregular quotes": 2}


def test_the_header_flag_overrules_the_guess(opened):
    assert cells(opened("评论\n好吃\n", header=False)) == [["评论"], ["好吃"]]
    assert opened("2023,2024\n好吃,1\n", header=True).column_names == ["2023", "2024"]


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
    assert max(map(len, table.chunks())) <= CHUNK_ROWS
    assert list(table.read().problems) == [CHUNK_ROWS + 5]


@pytest.mark.parametrize("piece", ["very long ", 'a ""quoted"", long line ' * 9 + "\n"])
def test_a_five_megabyte_cell_is_read_whole_and_quickly(piece, opened):
    text = piece * (5_000_000 // len(piece))
    start = time.process_time()
    rows = cells(opened(f'text,label\n"{text}",1\n好,0\n'))
    assert time.process_time() - start < 5
    assert rows == [[text.replace('""', '"'), "1"], ["好", "0"]]


def test_a_quote_left_open_on_every_line_takes_linear_time(opened):
    start = time.process_time()
    assert len(opened("text,label\n" + 'a","1\n' * 10_000).read()) == 10_000
    assert time.process_time() - start < 5
