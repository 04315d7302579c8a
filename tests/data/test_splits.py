import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_tf import api
from bert_tf.data.dataset import open_dataset
from bert_tf.data.records import read_examples
from bert_tf.data.splits import linked_groups, split_rows
from bert_tf.errors import UsageError

FRACTIONS = {"dev": 0.1, "test": 0.2}


def test_splits_are_stratified_and_follow_the_seed():
    labels = np.repeat([0, 1, 2], [1000, 100, 10])
    first, again, other = (split_rows(labels, np.arange(1110), FRACTIONS, s) for s in (1, 1, 2))
    assert np.bincount(labels[first["dev"]]).tolist() == [100, 10, 1]
    assert np.bincount(labels[first["test"]]).tolist() == [200, 20, 2]
    assert first["dev"].tolist() == again["dev"].tolist() != other["dev"].tolist()


@given(st.lists(st.lists(st.integers(1, 30), min_size=3, max_size=12), min_size=2, max_size=4))
def test_each_row_is_in_one_split_with_its_duplicates_and_each_label_in_all(sizes_by_label):
    sizes = np.concatenate(sizes_by_label)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.repeat(np.arange(len(sizes_by_label)), list(map(sum, sizes_by_label)))
    splits = split_rows(labels, groups, FRACTIONS, 0).values()
    assert sorted(np.concatenate(list(splits))) == list(range(len(labels)))
    assert sum(len(set(groups[rows])) for rows in splits) == len(sizes)
    assert all(set(labels[rows]) == set(labels) for rows in splits)


def test_one_text_repeated_very_often_does_not_swamp_dev():
    groups = np.concatenate([np.zeros(500, int), np.arange(1, 501)])
    for seed in range(10):
        assert len(split_rows(np.zeros(1000, int), groups, FRACTIONS, seed)["dev"]) == 100


def test_groups_and_duplicates_link_through_each_other_but_empty_cells_do_not():
    shops = pd.Series(["a", "a", "b", "b", "", "", "c"])
    assert linked_groups(np.array([1, 2, 2, 3, 4, 5, 6]), shops).tolist() == [0, 0, 0, 0, 1, 2, 3]


def test_too_few_groups_are_refused():
    with pytest.raises(UsageError, match="only 2 groups"):
        split_rows(np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1]), FRACTIONS, 0)


def test_texts_equal_after_cleaning_and_rows_of_one_group_share_a_split(tiny_checkpoint, tmp_path):
    texts = [form.format(i) for i in range(60) for form in ("wifi {}", "<b>WiFi</b>  {}")]
    shops = [(i + 1) // 2 if i % 8 in (1, 2) else "" for i in range(120)]
    frame = pd.DataFrame({"text": texts, "label": [i // 2 % 2 for i in range(120)], "shop": shops})
    api.prepare(frame, tmp_path, init_checkpoint=tiny_checkpoint, group_column="shop")
    dataset = open_dataset(str(tmp_path))
    rows = pd.concat(dataset.read_rows(split).assign(split=split) for split in dataset.splits)
    assert set(rows.groupby(rows["text"].str.extract(r"(\d+)$")[0])["split"].nunique()) == {1}
    assert set(rows[rows["group"] != ""].groupby("group")["split"].nunique()) == {1}


def test_ecisa_xml_keeps_a_document_together_and_can_add_its_context(
    public_data, tiny_checkpoint, tmp_path
):
    source = public_data / "ecisa/SMP2019_ECISA_Dev.xml"
    api.prepare(source, tmp_path, init_checkpoint=tiny_checkpoint, context=True)
    dataset = open_dataset(str(tmp_path))
    documents = [set(dataset.read_rows(split)["group"]) for split in dataset.splits]
    assert sum(map(len, documents)) == len(set.union(*documents))
    assert dataset.task.text.pair
    assert read_examples(dataset, "dev").segment_ids.any()
