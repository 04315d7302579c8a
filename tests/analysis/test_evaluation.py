import json
import shutil

import pandas as pd
import pytest
from sklearn import metrics as reference

from bert_tf import api, evaluate
from bert_tf.analysis.evaluation import evaluate_model
from bert_tf.errors import UsageError
from bert_tf.options.evaluate import EvaluateOptions
from tests import support


@pytest.fixture
def noisy():
    """Unseen rows, of which every fifth has the label positive, whatever it says."""
    rows = support.reviews(90, seed=7)
    rows.loc[::5, "label"] = "positive"
    return rows.assign(shop=["north", "south", "south"] * 30)


@pytest.fixture
def judge(tiny_predictor, tmp_path):
    def run(file=None, **flags):
        flags = {"output_dir": tmp_path / "out", "explain_mistakes": 0} | flags
        options = EvaluateOptions(file=file, model=tiny_predictor.folder, **flags)
        return evaluate_model(tiny_predictor, options, support.Listener())

    return run


def test_the_written_scores_are_scikit_learns_on_the_predictions(
    judge, noisy, tiny_predictor, tmp_path
):
    evaluation = judge(noisy)

    written = (tmp_path / "out/metrics.json").read_text("utf-8")
    metrics, answers = json.loads(written), tiny_predictor.predict(noisy["text"])
    expected = reference.classification_report(
        noisy["label"], answers["predicted_label"], output_dict=True
    )
    assert metrics == evaluation.metrics
    assert metrics["accuracy"] == pytest.approx(expected["accuracy"])
    assert metrics["macro_f1"] == pytest.approx(expected["macro avg"]["f1-score"])
    assert metrics["per_class"]["neutral"]["precision"] == expected["neutral"]["precision"]
    assert not any(text in written for text in noisy["text"])
    lines = (tmp_path / "out/eval_results.txt").read_text().splitlines()
    results = dict(line.split(" = ") for line in lines)
    assert list(results) == ["eval_accuracy", "eval_loss", "global_step", "loss"]
    loss = reference.log_loss(noisy["label"], answers.filter(like="prob_"))
    assert float(results["eval_loss"]) == pytest.approx(loss, rel=1e-4)


def test_errors_csv_holds_every_mistake_and_no_formula(judge, noisy, tiny_predictor, tmp_path):
    noisy = noisy.assign(text="=" + noisy["text"], confidence="@theirs")
    judge(noisy)

    errors = pd.read_csv(tmp_path / "out/errors.csv")
    wrong = tiny_predictor.predict(noisy["text"])["predicted_label"] != noisy["label"]
    assert sorted(errors["text"]) == sorted("'" + noisy["text"][wrong])
    assert errors["confidence"].is_monotonic_decreasing
    assert list(errors)[-2:] == ["shop", "source.confidence"]


def test_slices_are_scored_apart(judge, noisy, tiny_predictor):
    noisy.loc[:3, "text"] += "今天" * 20
    evaluation = judge(noisy, slice_by="shop")

    right = tiny_predictor.predict(noisy["text"])["predicted_label"] == noisy["label"]
    found = {each["value"]: each["accuracy"] for each in evaluation.slices["shop"]}
    assert found == pytest.approx(right.groupby(noisy["shop"]).mean().to_dict())
    short, _, truncated = evaluation.metrics["by_length"]
    assert short["accuracy"] == pytest.approx(right[noisy["text"].str.len() + 2 <= 16].mean())
    assert (truncated["rows"], truncated["truncated"]) == (4, True)
    assert "south" not in json.dumps(evaluation.metrics)
    with pytest.raises(UsageError, match=r"--slice_by names 'city'.*shop"):
        judge(noisy, slice_by="city")


def test_a_column_of_many_values_pools_the_rare_ones(judge, noisy):
    slices = judge(noisy.assign(order=range(90)), slice_by="order").slices["order"]
    assert (len(slices), slices[-1]["value"], slices[-1]["rows"]) == (31, None, 60)


def test_training_rows_are_counted_and_the_rest_scored_alone(judge, noisy, tiny_records):
    trained_on = pd.read_parquet(tiny_records / "train.rows.parquet")[["text", "label"]][:25]
    disguised = trained_on.assign(text=" " + trained_on["text"])

    overlap = judge(pd.concat([noisy[["text", "label"]], disguised])).metrics["training_overlap"]

    assert overlap["rows"] == 25
    assert overlap["without"]["macro_f1"] == judge(noisy).metrics["macro_f1"]
    assert judge(split="train").metrics["training_overlap"] == {"rows": 240, "without": None}


def test_unusable_rows_are_counted(judge, noisy):
    noisy.loc[0, "label"], noisy.loc[1, "text"], noisy.loc[2, "text"] = "other", "", "\u2003"
    metrics = judge(noisy).metrics
    assert (metrics["rows"], metrics["rejected_rows"]) == (87, 3)


def test_the_threshold_table_agrees_with_predict(judge, noisy, tiny_predictor):
    thresholds = judge(noisy).metrics["review"]["thresholds"]
    assert len(thresholds) > 1
    for each in thresholds:
        answers = tiny_predictor.predict(noisy["text"], min_confidence=each["min_confidence"])
        assert answers["needs_review"].sum() == each["rows_to_review"]


@pytest.mark.parametrize("name", ["metrics.json", "report.html", "errors.csv"])
def test_another_programs_results_are_not_overwritten(judge, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match="--output_dir"):
        judge(output_dir=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_errors_csv_is_not_overwritten_by_its_own_evaluation(judge, noisy, tmp_path):
    judge(noisy)
    with pytest.raises(UsageError, match="would be overwritten"):
        judge(tmp_path / "out/errors.csv")


def test_the_command_scores_the_test_split_into_the_run(tiny_run, tmp_path, capsys):
    run = shutil.copytree(tiny_run, tmp_path / "run")

    evaluate.main(support.flags(model=run, explain_mistakes=0))

    names = {path.name for path in (run / "evaluation").iterdir()}
    assert names == {"metrics.json", "eval_results.txt", "errors.csv", "report.html"}
    metrics = json.loads((run / "evaluation/metrics.json").read_text("utf-8"))
    assert (metrics["split"], metrics["rows"]) == ("test", 30)
    assert f"Accuracy {metrics['accuracy']:.3f} [" in capsys.readouterr().out


def test_an_export_scores_as_its_run_and_is_left_untouched(
    judge, noisy, tiny_export, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    before = set(tiny_export.rglob("*"))

    metrics = api.evaluate(noisy, model=tiny_export, language="en").metrics

    assert metrics["confusion_matrix"] == judge(noisy).metrics["confusion_matrix"]
    assert metrics["training_overlap"] is None
    assert "keeps no list" in (tmp_path / "evaluation/report.html").read_text("utf-8")
    assert set(tiny_export.rglob("*")) == before
