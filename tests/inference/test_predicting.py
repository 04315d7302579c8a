import csv
import datetime
import io
import json
import os

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from bert_tf import api
from bert_tf.data.test_set import load_test_set
from bert_tf.errors import UsageError
from bert_tf.inference import bulk
from bert_tf.options.evaluate import TestSetOptions
from bert_tf.options.predict import PredictOptions
from bert_tf.text.graph_engine import GraphEncoder, pad
from bert_tf.training.run import Run
from tests import support

ANSWER_COLUMNS = ["predicted_label", "confidence", "prob_negative", "prob_neutral", "prob_positive"]


def score(predictor, source, output, **flags):
    options = PredictOptions(file=source, model="unused", output=output, **flags)
    return bulk.score_table(predictor, options, support.Listener())


def test_answers_keep_their_order_and_do_not_depend_on_neighbours(tiny_predictor):
    texts = [*support.reviews(300, 5)["text"], "好棒", " ", None, "好棒", "差\ud83d坏"]
    together = tiny_predictor.predict(texts, min_confidence=0.9)
    assert list(together) == [*ANSWER_COLUMNS, "needs_review"]
    for row in (0, 150, 300, 303, 304):
        alone = tiny_predictor.probabilities(texts[row])[0]
        np.testing.assert_allclose(together.filter(like="prob_").iloc[row], alone, atol=1e-6)
    assert together["predicted_label"].isna().to_numpy().nonzero()[0].tolist() == [301, 302]
    assert together["needs_review"].tolist() == [not x >= 0.9 for x in together["confidence"]]
    assert tiny_predictor.predict([]).shape == (0, 5)


def test_confidence_uses_the_runs_temperature(tiny_run, tiny_predictor):
    run = Run.open(str(tiny_run))
    logits = run.load_model()(pad(GraphEncoder(run.task.text)(tf.constant(["今天好"]))))
    assert abs(run.record["temperature"] - 1) > 0.05
    expected = tf.nn.softmax(logits / run.record["temperature"])
    np.testing.assert_allclose(tiny_predictor.probabilities("今天好"), expected, atol=1e-6)


def test_a_dataframe_keeps_its_index_types_and_blank_rows(tiny_run):
    frame = pd.DataFrame(
        {"id": [7, 8, 9], "text": ["好棒", None, "差坏"], "confidence": 0.5}, index=list("cab")
    )
    result = api.predict(frame, model=tiny_run)
    pd.testing.assert_frame_equal(result[["id", "text"]], frame[["id", "text"]])
    assert result["predicted_label"].fillna("").tolist() == ["positive", "", "negative"]
    assert result["input_confidence"].tolist() == [0.5] * 3


def test_a_spreadsheet_comes_back_with_its_zeros_and_no_formula(tiny_predictor, tmp_path):
    score(
        tiny_predictor,
        support.ROOT / "tests/fixtures/awkward/spreadsheet_export.csv",
        tmp_path / "out.csv",
    )
    content = (tmp_path / "out.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    header, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    assert header == ["订单号", "评论内容", "Label", *ANSWER_COLUMNS]
    assert [row[0] for row in rows] == [f"{number:04}" for number in range(10, 22)]
    assert [rows[i][1] for i in (2, 6, 8)] == ["'=比上次好多了", "NA", "'+1 同样吃出头发"]
    assert os.listdir(tmp_path) == ["out.csv"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_each_format_keeps_every_row_and_leaves_unusable_texts_unlabelled(
    tiny_predictor, tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr("bert_tf.inference.bulk.BLOCK_ROWS", 2)
    frame = pd.DataFrame(
        {"id": ["01", "02", "03", "04", "05"], "text": ["", " ", "好棒", "长" * 100_001, "差坏"]}
    )
    frame.to_csv(tmp_path / "in.csv", index=False)
    scored = score(tiny_predictor, tmp_path / "in.csv", tmp_path / "new" / f"out{suffix}")
    read = {
        ".csv": lambda path: pd.read_csv(path, dtype={"id": str}),
        ".jsonl": lambda path: pd.read_json(path, lines=True, dtype={"id": str}),
        ".parquet": pd.read_parquet,
    }
    result = read[suffix](tmp_path / "new" / f"out{suffix}")
    assert result["id"].tolist() == frame["id"].tolist()
    assert result["predicted_label"].fillna("").tolist() == ["", "", "positive", "", "negative"]
    assert (scored.rows, sum(scored.label_counts.values())) == (5, 2)


def test_an_interrupted_job_resumes_but_never_reuses_answers_for_other_texts(
    tiny_predictor, tmp_path, monkeypatch
):
    monkeypatch.setattr("bert_tf.inference.bulk.BLOCK_ROWS", 10)
    frame, out, sizes = support.reviews(50), tmp_path / "out.csv", []

    def counting(limit):
        def scoring(texts):
            if len(sizes) == limit:
                raise KeyboardInterrupt
            sizes.append(len(texts))
            return tiny_predictor.backend.run(texts)

        return support.with_backend(tiny_predictor, run=scoring)

    out.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        score(counting(3), frame, out)
    assert out.read_text() == "earlier"
    with (tmp_path / "out.csv.resume").open("ab") as journal:
        journal.write(b"half an entry")
    frame.loc[25, "text"] = "改了"
    score(counting(None), frame, out)
    assert len(sizes) == 3 + 3  # Two blocks were reused; the third had changed.
    score(tiny_predictor, frame, tmp_path / "straight.csv")
    assert out.read_bytes() == (tmp_path / "straight.csv").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["out.csv", "straight.csv"]


def test_the_input_is_never_overwritten(tiny_predictor, tmp_path):
    (tmp_path / "in.csv").write_text("text\n好\n")
    with pytest.raises(UsageError, match="overwrite the input"):
        score(tiny_predictor, tmp_path / "in.csv", tmp_path / "." / "in.csv")


def test_what_is_not_a_model_is_named_for_what_it_is(
    tiny_records, tiny_checkpoint, tiny_export, tmp_path
):
    for path, message in (
        (tiny_records, "holds records"),
        (tiny_checkpoint, "no trained head"),
        (tmp_path / "x", "does not exist"),
    ):
        with pytest.raises(UsageError, match=message):
            api.load(path)
    with pytest.raises(UsageError, match="is an export"):
        api.export(tiny_export, tmp_path)


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_embeddings_are_the_last_layers_first_or_mean_state(tiny_checkpoint, tmp_path, pooling):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": ["今天的菜很好", "", "差"]})
    api.embed(frame, model=tiny_checkpoint, pooling=pooling, output=tmp_path / "out.npy")
    ids = np.array([[support.TOKENS.index(token) for token in ("[CLS]", "差", "[SEP]")]])
    inputs = {"input_ids": ids, "input_mask": ids * 0 + 1, "segment_ids": ids * 0}
    states = support.tiny_model().encoder(inputs)["last_hidden_state"].numpy()[0]
    vectors = np.load(tmp_path / "out.npy")
    np.testing.assert_allclose(
        vectors[2], states[0] if pooling == "cls" else states.mean(axis=0), atol=1e-5
    )
    assert np.isnan(vectors).all(axis=1).tolist() == [False, True, False]


EMPTIED = ["http://t.cn/abc", "<br>", "\u200b", "&nbsp;\x00"]


def test_a_text_that_cleaning_empties_has_no_answer_and_is_counted(tiny_predictor, tiny_export):
    listener, frame = support.Listener(), pd.DataFrame({"text": ["好棒", *EMPTIED]})
    for model in (tiny_predictor.folder, tiny_export):
        answers = api.predict(frame, model=model, min_confidence=0, progress=listener)
        assert answers[ANSWER_COLUMNS].isna().all(axis=1).tolist() == [False] + [True] * 4
        assert answers["needs_review"].tolist() == [False] + [True] * 4
    assert "3 rows have no answer (no text left after cleaning)" in listener.warnings[0]
    assert np.isnan(api.embed(frame, model=tiny_predictor.folder)[1:]).all()
    labelled = pd.concat([support.reviews(9), frame[1:].assign(label="neutral")])
    options = TestSetOptions(file=labelled)
    test_set = load_test_set([tiny_predictor.model], options, listener)
    assert (len(test_set.rows), test_set.left_out) == (9, 4)


def test_such_a_text_is_not_in_the_records_and_makes_no_class(tiny_checkpoint, tmp_path):
    emptied = pd.DataFrame({"text": EMPTIED, "label": "spam"})
    frame = pd.concat([emptied, support.reviews(30)])
    audit = api.prepare(frame, tmp_path, init_checkpoint=tiny_checkpoint).audit
    assert audit.rejected == {"no text left after cleaning": 3, "empty text": 1}
    assert list(audit.class_counts.index) == list(support.CUES)
    records = [x for path in tmp_path.glob("*.tf_record") for x in support.read_examples(path)]
    assert len(records) == 30 and min(sum(record["input_mask"]) for record in records) > 2


def test_a_damaged_resume_file_is_not_believed(tiny_predictor, tmp_path, monkeypatch):
    monkeypatch.setattr("bert_tf.inference.bulk.BLOCK_ROWS", 10)
    frame, out, calls = support.reviews(30), tmp_path / "out.csv", iter(range(2))

    def interrupted(examples):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return tiny_predictor.backend.run(examples)

    with pytest.raises(KeyboardInterrupt):
        score(support.with_backend(tiny_predictor, run=interrupted), frame, out)
    journal = bytearray((tmp_path / "out.csv.resume").read_bytes())
    journal[-60:] = bytes(60)
    (tmp_path / "out.csv.resume").write_bytes(journal)
    score(tiny_predictor, frame, out)
    score(tiny_predictor, frame, tmp_path / "straight.csv")
    assert out.read_bytes() == (tmp_path / "straight.csv").read_bytes()


@pytest.mark.parametrize(
    ("name", "unanswered"),
    [("header_word.csv", [False] * 6), ("null_row.jsonl", [False, True, False])],
)
def test_awkward_files_keep_their_rows(tiny_run, name, unanswered):
    path = support.ROOT / "tests/fixtures/awkward" / name
    assert api.predict(path, model=tiny_run)["predicted_label"].isna().tolist() == unanswered
    assert np.isnan(api.embed(path, model=tiny_run)[:, 0]).tolist() == unanswered


def test_typed_input_keeps_its_types_and_plain_csv_is_for_programs(tiny_predictor, tmp_path):
    frame = pd.DataFrame(
        {
            "text": ["=好棒", "差坏"],
            "id": pd.array([2**62 + 1, None], "Int64"),
            "day": [datetime.date(2024, 1, 5), None],
        }
    )
    frame.to_parquet(source := tmp_path / "in.parquet")
    for name in ("out.parquet", "out.jsonl", "out.csv"):
        score(tiny_predictor, source, tmp_path / name, plain_csv=True)
    assert parquet.read_table(tmp_path / "out.parquet", columns=["id", "day"]).to_pydict() == {
        "id": [2**62 + 1, None],
        "day": [datetime.date(2024, 1, 5), None],
    }
    assert json.loads((tmp_path / "out.jsonl").read_text().split("\n")[0])["id"] == 2**62 + 1
    header, first, _ = (tmp_path / "out.csv").read_text("utf-8").splitlines()
    assert header.startswith("text,") and first.startswith(f"=好棒,{2**62 + 1},2024-01-05,")


AWKWARD_CELLS = st.lists(
    st.sampled_from([*"好差1 ,;|\t\"'\n\\=", "text", "NA", "007", ",0\n", "1,200", "\r\n"]),
    max_size=5,
).map("".join)
WRITERS = {
    **{
        f"{number}.csv": lambda frame, path, dialect=dialect: frame.to_csv(
            path, index=False, **dialect
        )
        for number, dialect in enumerate(
            {"sep": sep, "quoting": quoting, "lineterminator": end}
            for sep in ",;\t"
            for quoting, end in ((csv.QUOTE_MINIMAL, "\r\n"), (csv.QUOTE_ALL, "\n"))
        )
    },
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@settings(max_examples=80)
@given(
    st.lists(st.tuples(AWKWARD_CELLS, AWKWARD_CELLS), min_size=1, max_size=6),
    st.sampled_from(list(WRITERS)),
)
def test_any_table_comes_back_cell_for_cell_and_row_for_row(
    tiny_predictor, tmp_path_factory, cells, name
):
    if name.endswith("xlsx"):  # Its writer makes a formula of =, and XML reads CRLF as LF.
        cells = [[cell.lstrip("=").replace("\r", "") for cell in row] for row in cells]
    frame = pd.DataFrame(cells, columns=["text", "note"]).assign(
        id=lambda x: "r" + x.index.astype(str)
    )
    folder = tmp_path_factory.getbasetemp()
    WRITERS[name](frame, folder / name)
    score(tiny_predictor, folder / name, folder / "back.csv", plain_csv=True)
    with (folder / "back.csv").open(encoding="utf-8", newline="") as file:
        assert [row[:3] for row in csv.reader(file)] == [list(frame), *frame.values.tolist()]
