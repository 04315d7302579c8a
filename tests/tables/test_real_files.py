import csv
import subprocess
import sys
from pathlib import Path

import pytest

from bert_tf.options.base import ReaderOptions
from bert_tf.tables.columns import Columns, choose_columns
from bert_tf.tables.reading import open_table
from tests import support

ROOT = Path(__file__).parents[2]
AWKWARD = ROOT / "tests/fixtures/awkward"
DATA = support.PUBLIC_DATA
USUAL = Columns("text", None, "label")
CHNSENTICORP = Columns("text_a", None, "label")
SENTENCES = Columns("sentence", None, "label")
FEW_SHOT = [f"{split}_{n}" for split in ("train", "dev") for n in range(5)]
HEADERLESS = Columns("column_1", None, "column_2")


@pytest.mark.parametrize(
    ("name", "count", "columns"),
    [
        ("ecisa/train.csv", 14_618, USUAL),
        ("ecisa/dev.csv", 3644, USUAL),
        ("ecisa/test.csv", 3648, USUAL),
        # 5,143 sound labels and 2 broken ones.
        ("ecisa/SMP2019_ECISA_Dev.xml", 5145, Columns("text", None, "label", "document")),
        ("chnsenticorp/train.tsv", 9600, CHNSENTICORP),
        ("chnsenticorp/dev.tsv", 1200, CHNSENTICORP),
        ("chnsenticorp/test.tsv", 1200, CHNSENTICORP),
        ("waimai_10k.csv", 11_987, Columns("review", None, "label")),
        ("weibo_covid.csv", 4000, USUAL),
        ("thucnews/dev.txt", 10_000, HEADERLESS),
        ("sst2/train.tsv", 6920, HEADERLESS),
        ("sst2/dev.tsv", 872, HEADERLESS),
        ("google_bert/mrpc/dev.tsv", 408, Columns("#1 String", "#2 String", "Quality")),
        ("sst5/train.txt", 8544, USUAL),
        ("sst5/dev.txt", 1101, USUAL),
        ("sst5/test.txt", 2210, USUAL),
        ("duee/train.csv", 11_958, Columns("content", None, "label")),
        ("duee/test.csv", 1498, Columns("content", None, "label")),
        ("shopping_8k.csv", 8000, Columns("review", None, "label")),
        ("asap_sample.csv", 100, Columns("reviewbody", None, "star")),
        *((f"fewclue/eprstmt/{name}.json", 32, SENTENCES) for name in FEW_SHOT),
        *((f"fewclue/tnews/{name}.json", 240, SENTENCES) for name in FEW_SHOT),
        ("fewclue/eprstmt/test_public.json", 610, SENTENCES),
        ("fewclue/tnews/test_public.json", 2010, SENTENCES),
        ("fewclue/eprstmt/unlabeled.json", 19_565, Columns("sentence")),
        ("fewclue/tnews/unlabeled.json", 20_000, Columns("sentence")),
        ("hit_stopwords.txt", 767, Columns("column_1")),
    ],
)
def test_public_data_reads_whole_with_no_flags(name, count, columns):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in BERT_TF_DATA")
    table = open_table(DATA / name)
    rows = table.read()
    assert (len(rows), rows.problems, table.repairs) == (count, {}, {})
    assert choose_columns(table, need_label=columns.label is not None) == columns
    if table.description.startswith("TSV"):
        lines = (DATA / name).read_text(encoding="utf-8").rstrip("\n").split("\n")
        assert rows.cells.values.tolist() == [line.split("\t") for line in lines[-count:]]
    elif table.description.startswith("CSV"):
        with open(DATA / name, encoding="utf-8-sig", newline="") as file:
            assert rows.cells.values.tolist() == list(csv.reader(file))[1:]


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    ("name", "labels", "extra"),
    [
        ("doccano.jsonl", ['["好评"]', '["差评"]'], 2),
        ("label_studio.json", ['["好评"]', '["差评"]'], 0),
        ("fasttext.txt", ["好评", "差评"], 0),
        ("label_then_space.txt", ["好评", "差评"], 0),
        ("bang_separated.txt", ["好评", "差评"], 0),
        ("hive_000000_0", ["好评", "差评"], 1),
    ],
)
def test_other_tools_files_hold_the_same_examples(name, labels, extra, windows, tmp_path):
    content = (AWKWARD / name).read_text(encoding="utf-8")
    saved = content.replace("\n", "\r\n").encode("gbk") if windows else content.encode()
    (tmp_path / name).write_bytes(saved)
    table = open_table(tmp_path / name)
    columns, rows = choose_columns(table), table.read()
    lines = (AWKWARD / "label_then_space.txt").read_text(encoding="utf-8").splitlines()
    assert rows.cells[columns.text].tolist()[:12] == [line[3:] for line in lines]
    assert rows.cells[columns.label].tolist()[:12] == labels * 6
    assert (len(rows), rows.problems, table.repairs) == (12 + extra, {}, {})


@pytest.mark.parametrize(
    ("name", "count", "row", "text"),
    [
        ("multiline_cells.csv", 12, 10, "总价1,200\n太贵了"),
        ("header_word.csv", 6, 2, "评论"),
        ("null_row.jsonl", 3, 1, ""),
        ("tags_in_a_cell.tsv", 12, 0, "送得快，味道也好"),
        ("tags_in_columns.csv", 12, 0, "送得快，味道也好"),
    ],
)
def test_valid_files_keep_every_row(name, count, row, text):
    table = open_table(AWKWARD / name)
    texts = table.read().cells[choose_columns(table, need_label=False).text]
    assert (len(texts), texts[row], table.repairs) == (count, text, {})


def test_a_stray_quote_is_kept_and_swallows_nothing():
    texts = open_table(AWKWARD / "stray_quote.tsv").read().cells["text_a"]
    assert len(texts) == 12
    assert (texts[1], texts[8]) == ('"五星级的早餐，品种丰富', '所谓"海景"房，地毯有霉味')


def test_a_spreadsheet_export_keeps_its_cells_as_typed():
    table = open_table(AWKWARD / "spreadsheet_export.csv")
    rows = table.read()
    assert choose_columns(table) == Columns("评论内容", None, "Label")
    assert rows.cells["订单号"].tolist() == [f"{n:04}" for n in range(10, 22)]
    assert rows.cells["评论内容"][[2, 6, 7]].tolist() == ["=比上次好多了", "NA", "None"]
    assert rows.lines[:2].tolist() == [4, 6]


@pytest.mark.parametrize("encoding", ["gb18030", "gbk"])
def test_chinese_windows_text_keeps_its_euro_sign_and_rare_characters(encoding):
    table = open_table(AWKWARD / "weibo_windows.csv", ReaderOptions(encoding=encoding))
    texts = table.read().cells[choose_columns(table).text].tolist()
    assert len(texts) == 22
    assert "5€" in texts[2] or "€5" in texts[2]
    assert texts[-1] == "𠮷野家开门了"


def test_the_reader_loads_no_slow_library():
    code = (
        "import sys, bert_tf.data.public_sets, bert_tf.tables.columns;"
        "assert not {'tensorflow', 'keras', 'sklearn', 'scipy', 'pooch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
