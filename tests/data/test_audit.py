import pandas as pd

from bert_tf import api
from bert_tf.cli.audit_text import details, summary
from tests import support


def test_an_audit_finds_what_was_planted(tiny_checkpoint):
    frame = support.reviews(120)
    frame["text"] += frame["label"].map({"positive": "[哈哈]", "negative": "[泪]", "neutral": ""})
    planted = [
        ("龘饭", "positive"),
        ("龘饭", "negative"),
        ("龘 饭", "negative"),
        ("菜" * 50, "neutral"),
    ]
    train = pd.concat([frame, pd.DataFrame(planted, columns=["text", "label"])])
    test = pd.concat([frame[:5], support.reviews(10, seed=9)])
    audit = api.audit(
        train, test_file=test, dev_fraction=0, init_checkpoint=tiny_checkpoint, max_seq_length=32
    )

    assert audit.class_counts["train"].to_dict() == {"negative": 42, "neutral": 41, "positive": 41}
    assert audit.length_percentiles[100] == 52
    assert audit.truncated_share == 1 / 139
    assert dict(audit.unknown_words)["龘"] == 3
    assert audit.duplicate_rows == 2 + 5
    assert audit.conflicts == [("龘饭", {"negative": 2, "positive": 1})]
    assert [(x.split, x.other, x.rows) for x in audit.overlaps] == [("test", "train", 5)]
    shortcuts = {found.token: found.label for found in audit.shortcuts}
    assert (shortcuts["[哈哈]"], shortcuts["[泪]"]) == ("positive", "negative")
    assert not set(support.FILLER) & set(shortcuts)
    assert "5 of the 15 test rows" in summary(audit)
    assert "Shortcut tokens nearly decide" in summary(audit)
    assert "U+9F98" in details(audit)


def test_the_overlap_of_chnsenticorps_test_with_train_is_found(public_data):
    folder = public_data / "chnsenticorp"
    audit = api.audit(
        folder / "train.tsv",
        test_file=folder / "test.tsv",
        dev_fraction=0,
        init_checkpoint=public_data / "google_bert/chinese_L-12_H-768_A-12",
    )
    train, test = (
        [x.split("\t")[1] for x in (folder / name).read_text().split("\n")[1:-1]]
        for name in ("train.tsv", "test.tsv")
    )
    known = set(train)
    identical = sum(text in known for text in test)
    assert identical <= audit.overlaps[0].rows <= identical + 5  # Some differ only in spaces.
    assert audit.shortcut_share < 0.5
