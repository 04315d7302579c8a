"""Which kind of target a file's labels are, and what each cell becomes."""

import numpy as np
import pandas as pd
import pytest

from bert_tf.artifacts.tags import Tags
from bert_tf.data.rows import read_labelled
from bert_tf.data.splits import split_rows
from bert_tf.errors import UsageError
from bert_tf.metrics.calibration import fit_thresholds
from bert_tf.options.prepare import CorpusOptions
from bert_tf.progress import Progress
from tests import support

AWKWARD = support.ROOT / "tests/fixtures/awkward"


def table(labels):
    columns = labels if isinstance(labels, dict) else {"label": labels}
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"text": [f"第{i}条" for i in range(count)], **columns})


def read(source, **flags):
    source = table(source) if isinstance(source, list | dict) else source
    return read_labelled(CorpusOptions(file=source, **flags), support.Listener())


def labels_of(rows, split="train"):
    return rows.files[split].kept()["label"].tolist()


def reasons_of(rows, split="train"):
    return rows.files[split].rejected()["reason"].tolist()


@pytest.mark.parametrize(
    ("name", "aside"),
    [
        *[(name, 0) for name in ("multiline_cells.csv", "label_studio.json", "fasttext.txt")],
        *[(name, 0) for name in ("label_then_space.txt", "bang_separated.txt")],
        ("doccano.jsonl", 2),
        ("hive_000000_0", 1),
    ],
)
def test_other_tools_files_give_twelve_examples_of_two_classes(name, aside):
    rows = read(AWKWARD / name)
    assert (rows.target.problem_type, rows.target.labels) == ("single_label", ("好评", "差评"))
    assert (len(labels_of(rows)), len(reasons_of(rows))) == (12, aside)


def test_tags_in_a_cell_and_in_columns_are_the_same_twelve_examples():
    in_a_cell = read(AWKWARD / "tags_in_a_cell.tsv")
    flags = {"label_column": "配送,口味,分量", "problem_type": "multi_label"}
    in_columns = read(AWKWARD / "tags_in_columns.csv", **flags)
    assert in_a_cell.target.labels == in_columns.target.labels == ("分量", "口味", "配送")
    assert labels_of(in_a_cell) == labels_of(in_columns)
    assert labels_of(in_a_cell)[4:6] == ["分量|口味"] * 2
    assert "separated by ','" in in_a_cell.notes[0]
    with pytest.raises(UsageError, match="--label_column"):
        read(AWKWARD / "tags_in_columns.csv")


@pytest.mark.parametrize(
    "both", ["a,b", "b|a", "a、b", "A； b", ["b", "a"], "['a', 'b']", "a,b,a,"], ids=str
)
def test_every_way_of_writing_two_tags_gives_the_same_set(both):
    assert labels_of(read(["a", "b", both] * 3 + ["a"]))[:3] == ["a", "b", "a|b"]


@pytest.mark.parametrize(
    "labels",
    [
        ["图书馆、情报与档案管理", "数学", "物理"],
        ["财经/交易", "财经", "交易"],
        ["Arts, Music", "Arts, Film", "Sport"],
    ],
)
def test_a_separator_whose_pieces_do_not_recur_is_part_of_a_class(labels):
    target = read(labels * 3).target
    assert (target.problem_type, sorted(target.labels)) == ("single_label", sorted(labels))


def test_one_slip_makes_no_tags_and_never_becomes_another_label():
    rows = read(["1", "0"] * 30 + ["1,0"])
    assert (rows.target.problem_type, len(labels_of(rows))) == ("single_label", 60)
    assert read(["1", "0", "1,0"] * 3, problem_type="single_label").target.labels == (
        "0",
        "1",
        "1,0",
    )


def test_an_empty_cell_is_unlabelled_unless_a_flag_says_no_tag_but_zeros_mean_no_tag():
    cells = ["a", "b", "a,b"] * 3 + ["", "[]"]
    assert reasons_of(read(cells)) == ["no label"] * 2
    assert not read(cells).target.may_have_none
    assert labels_of(read(cells, empty_means_no_tag=True))[-2:] == ["", ""]
    columns = {"a": [1, 0, 0, None, 1, 2], "b": [0, 1, 0, None, None, 0]}
    rows = read(columns, label_column="a,b", problem_type="multi_label")
    assert labels_of(rows) == ["a", "b", "", "a"]
    assert reasons_of(rows) == ["no label", "a tag's column holds neither 0 nor 1"]
    assert rows.target.may_have_none


def test_a_later_file_may_write_its_tags_otherwise_and_unknown_ones_are_counted():
    rows = read(["a b", "a", "b"] * 3, label_separator=" ", test_file=table(["b;A", "a z", "z"]))
    assert labels_of(rows, "test") == ["a|b", "a"]
    assert rows.files["test"].unused_labels == {"z": 1}


def test_a_path_gives_its_parents_and_no_answer_lacks_them():
    rows = read(["家电##冰箱", "家电##电视", "图书"] * 3)
    assert labels_of(rows)[0] == "家电|家电##冰箱"
    outputs = np.array([[0.1, 0.2, 0.9, 0.1], [0.1, 0.1, 0.1, 0.3]], np.float32)
    assert rows.target.columns(outputs)["predicted_label"].tolist() == [
        "家电|家电##冰箱",
        "家电|家电##电视",
    ]


def test_splits_are_stratified_by_tag():
    encoded = (np.random.default_rng(0).random((3000, 4)) < [0.5, 0.2, 0.02, 0.004]).astype(np.int8)
    strata = Tags(tuple("abcd")).strata(encoded)
    dev = split_rows(strata, np.arange(3000), {"dev": 0.1}, 0)["dev"]
    np.testing.assert_allclose(encoded[dev].sum(axis=0), encoded.sum(axis=0) / 10, 0.05, 1)


def test_a_rare_tags_threshold_stays_near_the_common_one():
    random = np.random.default_rng(0)
    true = random.random((4000, 4)) < [0.5, 0.5, 0.2, 0.001]
    # The last two tags are told apart only by a low threshold.
    probabilities = np.where(true, [0.9, 0.9, 0.2, 0.2], [0.6, 0.6, 0.1, 0.1])
    common, _, frequent, rare = fit_thresholds(probabilities, true)
    assert 0.6 < common < 0.9 and frequent < 0.25 and rare > common - 0.05


def test_ordered_labels_need_an_order_and_auto_says_that_ordinal_exists():
    assert "--problem_type ordinal" in read([1, 2, 3, 4, 5] * 3).notes[0]
    target = read(["10星", "2星", "1星"] * 3, problem_type="ordinal").target
    assert (target.labels, target.values.tolist()) == (("1星", "2星", "10星"), [1, 2, 10])
    words = ["好", "差", "中"] * 3
    with pytest.raises(UsageError, match="from the lowest to the highest with --labels"):
        read(words, problem_type="ordinal")
    assert read(words, problem_type="ordinal", labels="差,中,好").target.labels == (
        "差",
        "中",
        "好",
    )


def test_numbers_are_read_as_typed_and_what_is_not_one_is_set_aside():
    rows = read(["1.5", "-2", "３", "1e2", "inf", "1,5", ""], problem_type="regression")
    assert rows.target.encode(rows.files["train"].kept()).tolist() == [1.5, -2, 3, 100]
    assert reasons_of(rows) == ["label is not a number"] * 2 + ["no label"]
    with pytest.raises(UsageError, match="--problem_type regression"):
        read([x / 7 for x in range(1, 20)])
    with pytest.raises(UsageError, match="too rare"):
        read(list("甲乙丙丁"))


def test_with_several_columns_a_row_is_kept_for_any_label_that_it_has():
    columns = {"a": ["x", "y"] * 3 + ["", "slip", ""], "b": [0, 1] * 4 + [None]}
    rows = read(columns, label_column="a,b")
    encoded = rows.target.encode(rows.files["train"].kept())
    assert encoded[-3:].tolist() == [[1, 1], [-1, 0], [-1, 1]]
    assert (reasons_of(rows), rows.files["train"].unused_labels) == (["no label"], {"a=slip": 1})


@pytest.mark.parametrize(
    ("name", "flags", "count", "width"),
    [
        ("duee/test.csv", {}, 1498, 65),
        ("sst5/train.txt", {"problem_type": "ordinal"}, 8544, 5),
        ("shopping_8k.csv", {"label_column": "cat,label"}, 8000, 12),
    ],
)
def test_public_data_of_each_kind_is_kept_whole(public_data, name, flags, count, width):
    rows = read(public_data / name, **flags)
    assert (len(labels_of(rows)), rows.target.width) == (count, width)


def test_every_merge_is_reported_and_labels_keeps_spellings_apart():
    cells = ["C", "c", "c ", "1", "1.0", "10²", "102"] * 3
    rows = read(cells)
    assert rows.target.labels == ("1", "102", "10²", "c")
    assert rows.files["train"].merges == {"c": {"C": 3, "c": 3, "c ": 3}, "1": {"1": 3, "1.0": 3}}
    apart = read(cells, labels="C,c,1,1.0")
    assert labels_of(apart)[:5] == ["C", "c", "c", "1", "1.0"]
    assert labels_of(read(cells, label_map="C=upper,c=lower"))[:3] == ["upper", "lower", "lower"]


def test_a_column_of_scores_is_found_by_its_numbers():
    frame = pd.DataFrame({"text": [f"第{i}句话" for i in range(9)], "相似度": np.arange(9) + 0.25})
    rows = read_labelled(CorpusOptions(file=frame, problem_type="regression"), Progress())
    assert rows.target.mean == 4.25
