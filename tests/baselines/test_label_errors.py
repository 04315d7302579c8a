import numpy as np
import pandas as pd

from bert_tf.baselines.label_errors import find_suspects
from bert_tf.progress import Progress
from tests import support


def suspects(rows, progress=None):
    hashes = pd.factorize(rows["text"] + rows.get("text_b", ""))[0]
    rows = rows.assign(line=np.arange(len(rows)), file="f.csv", text_hash=hashes)
    return find_suspects(rows, 0, progress or Progress())


def test_flipped_labels_lead_the_list_with_the_true_label_suggested():
    rows = support.reviews(600)
    flipped = rows.index[rows["label"] == "positive"][:12]
    rows.loc[flipped, "label"] = "negative"
    found = suspects(rows)
    assert list(found) == ["file", "line", "text", "label", "suggested_label", "score"]
    assert set(found["line"][:12]) == set(flipped)
    assert set(found["suggested_label"][:12]) == {"positive"}
    assert found["score"].is_monotonic_decreasing
    assert (found["label"] != found["suggested_label"]).all()


def test_copies_of_a_wrong_row_do_not_vouch_for_each_other():
    copies = pd.DataFrame({"text": ["花痴好棒"] * 40, "label": "negative"})
    found = suspects(pd.concat([support.reviews(300), copies]))
    assert (found["text"] == "花痴好棒").sum() == 40


def test_a_label_with_one_text_is_reported_as_unchecked():
    listener, rare = support.Listener(), pd.DataFrame({"text": ["怒火"], "label": "rare"})
    found = suspects(pd.concat([support.reviews(90), rare]), listener)
    assert "rare" not in set(found["label"])
    assert listener.warnings[0].startswith("1 rows were not checked")


def test_too_few_rows_give_no_suspects():
    assert suspects(pd.DataFrame({"text": ["好", "差"], "label": ["a", "b"]})).empty
    assert suspects(pd.DataFrame({"text": ["好", "好"], "label": ["a", "b"]})).empty


def test_the_second_text_of_a_pair_counts():
    rows = support.reviews(300).rename(columns={"text": "text_b"}).assign(text="今天")
    rows.loc[0, "label"] = "positive"
    first = suspects(rows).iloc[0]
    assert (first["text_b"], first["suggested_label"]) == (rows["text_b"][0], "negative")
