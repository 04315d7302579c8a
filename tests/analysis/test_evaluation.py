import dataclasses
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from bert_tf import api, evaluate
from bert_tf.analysis import evaluation as evaluation_module
from bert_tf.analysis.evaluation import evaluate_model
from bert_tf.artifacts.metadata import ExportMetadata, HistoryEntry, RunMetadata
from bert_tf.artifacts.several_columns import SeveralColumns
from bert_tf.artifacts.stored_model import StoredModel
from bert_tf.artifacts.tags import Tags
from bert_tf.artifacts.target import Ordinal, Regression, SingleLabel
from bert_tf.artifacts.task import Columns, Task
from bert_tf.cli.evaluation_text import evaluation_text
from bert_tf.errors import UsageError
from bert_tf.inference.backend import Backend
from bert_tf.inference.predictor import Predictor
from bert_tf.metrics.calibration import confidence_table
from bert_tf.options.evaluate import EvaluateOptions
from bert_tf.options.train import TrainOptions
from bert_tf.text.settings import TextSettings
from bert_tf.text.vocabulary import WordPieceVocabulary
from tests import support

BINARY, TAGS = SingleLabel(("差评", "好评")), Tags(("价格", "口味", "配送"))
STARS, PRICE = Ordinal(("1", "2", "3", "5")), Regression(mean=100, deviation=20)


def columns_of(**targets):
    return SeveralColumns.of([dataclasses.replace(x, column=name) for name, x in targets.items()])


KINDS = {
    "classes": BINARY,
    "tags": TAGS,
    "ordinal": STARS,
    "number": PRICE,
    "columns": columns_of(情感=BINARY, 话题=TAGS),
    "numbers": columns_of(价格=PRICE, 评分=Regression(mean=-3, deviation=0.5)),
}


@dataclasses.dataclass
class StandIn:
    """A made-up export, which gives row n of `outputs` for the text that holds the number n."""

    target: object
    true: np.ndarray
    outputs: np.ndarray
    warnings: tuple = ()

    @classmethod
    def of(cls, target, rows=200, skill=2.5, seed=0):
        """Calibrated on as many dev rows. The labels do not depend on `skill`."""
        random, true, logits = np.random.default_rng(seed), [], []
        for each, _, _ in target.parts:
            noise = random.normal(size=(2 * rows, each.width))
            if not each.has_confidence:
                signal = random.normal(size=noise.shape)
                true.append(each.activate(signal)[:, 0].round(3))
                logits.append(signal + noise / skill)
            elif each.label_shape:
                true.append(
                    np.eye(each.width, dtype=int)[random.choice(each.width, (2, 2 * rows))].max(0)
                )
                logits.append(noise + skill * (1.5 * true[-1] - 0.75))
            else:
                true.append(random.choice(each.width, 2 * rows))
                logits.append(noise + skill * np.eye(each.width)[true[-1]])
        true = (np.column_stack(true) if true[1:] else true[0]).astype(target.label_dtype)
        logits = np.column_stack(logits)
        target = target.calibrated(logits[rows:], true[rows:])
        return cls(target, true[:rows], target.activate(logits[:rows]))

    @classmethod
    def binary(cls, right, confidence=0.9, dev=None, true=None):
        """`dev` is dev's confidences, and which of its answers were right."""
        true = np.arange(len(right)) % 2 if true is None else true
        second = np.where(true == np.asarray(right), confidence, 1 - confidence)
        target = dataclasses.replace(BINARY, dev_confidence=confidence_table(*dev) if dev else ())
        return cls(target, true, np.column_stack([1 - second, second]))

    def rows(self):
        labels = {x.column or "label": x.names(self.true[own]) for x, _, own in self.target.parts}
        return pd.DataFrame({"text": [f"今天 {n}" for n in range(len(self.true))], **labels})

    def predictor(self, folder="model"):
        first, *more = (part.target.column or "label" for part in self.target.parts)
        text = TextSettings(WordPieceVocabulary(tuple(support.TOKENS)), True, 32)
        model = StoredModel(
            str(folder),
            Task(self.target, text, Columns("text", label=first, more_labels=tuple(more))),
            RunMetadata(
                init_checkpoint="bert",
                init_sha256="0",
                options=TrainOptions(data_dir="records", output_dir="run"),
                devices="CPU",
                precision="float32",
                versions={},
                best=HistoryEntry(9),
                warnings=self.warnings,
            ),
            export=ExportMetadata(format="onnx", precision="float32", sha256={}, records_key=None),
        )

        def run(batch):
            return self.outputs[[int(re.search(r"\d+", x)[0]) for x in support.texts_of(batch)]]

        return Predictor(model, Backend("onnx, float32", run, self.target.width))

    def evaluate(self, folder, rows=None, **flags):
        file = self.rows() if rows is None else rows
        options = EvaluateOptions(file=file, model="model", output_dir=folder, **flags)
        return evaluate_model(self.predictor(), options, support.Listener())


@pytest.fixture
def noisy():
    """Unseen rows, of which every fifth has the label positive, whatever it says."""
    rows = support.reviews(90, seed=7)
    rows.loc[::5, "label"] = "positive"
    return rows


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


def test_errors_csv_holds_every_mistake_and_no_formula(tmp_path):
    model = StandIn.of(BINARY, skill=1)
    noisy = model.rows().assign(text=lambda x: "=" + x["text"], shop="甲", confidence="@theirs")
    model.evaluate(tmp_path, noisy)

    errors = pd.read_csv(tmp_path / "errors.csv")
    wrong = model.outputs.argmax(axis=1) != model.true
    assert sorted(errors["text"]) == sorted("'" + noisy["text"][wrong])
    assert errors["confidence"].is_monotonic_decreasing
    ours = ["line", "text", "label", "predicted_label", "confidence"]
    assert list(errors) == [*ours, "shop", "source.confidence"]


def test_tags_are_scored_as_scikit_learn_scores_them(tmp_path):
    model = StandIn.of(TAGS, skill=1.5)
    given = model.target.decode(model.outputs)[0]

    evaluation = model.evaluate(tmp_path)

    metrics, mistakes = evaluation.metrics, evaluation.mistakes
    micro_f1 = reference.f1_score(model.true, given, average="micro")
    assert metrics["micro_f1"] == pytest.approx(micro_f1)
    assert metrics["exact_match"] == pytest.approx(reference.accuracy_score(model.true, given))
    recalls = [each["recall"] for each in metrics["per_class"].values()]
    assert recalls == pytest.approx(reference.recall_score(model.true, given, average=None))
    losses = map(reference.log_loss, model.true.T, model.outputs.T)
    assert metrics["loss"] == pytest.approx(sum(losses), rel=1e-4)
    top = metrics["confusions"][0]
    missed, extra = mistakes["missed_tags"].str, mistakes["extra_tags"].str
    assert top["count"] == (missed.contains(top["label"]) & extra.contains(top["answer"])).sum()
    assert repr(evaluation).endswith(f"micro_f1={micro_f1:.4f})")


@pytest.mark.parametrize("target", [STARS, PRICE])
def test_errors_with_a_size_are_measured_and_listed_from_the_largest(tmp_path, target):
    model = StandIn.of(target, skill=1.5)
    rows = model.rows()
    true = rows["label"].astype(float)
    given = model.predictor().predict(rows["text"]).iloc[:, 0].astype(float)

    evaluation = model.evaluate(tmp_path)

    metrics, errors = evaluation.metrics, (given - true).abs()
    assert metrics["mae"] == pytest.approx(reference.mean_absolute_error(true, given), rel=1e-5)
    assert metrics["baseline"] == pytest.approx((true - true.median()).abs().mean(), rel=1e-5)
    if target is STARS:
        kappa = reference.cohen_kappa_score(true, given, weights="quadratic")
        assert metrics["quadratic_kappa"] == pytest.approx(kappa)
    else:
        assert metrics["pearson"] == pytest.approx(stats.pearsonr(true, given).statistic)
        assert metrics["spearman"] == pytest.approx(stats.spearmanr(true, given).statistic)
        assert metrics["review"] is metrics["calibration"] is None
    for each in metrics["error_sizes"]:
        assert each["share"] == (errors <= each["at_most"] + 1e-4).mean()
    expected = sorted(errors[errors > 0], reverse=True)
    assert evaluation.mistakes["error"].abs().tolist() == pytest.approx(expected, abs=1e-4)


def test_each_column_is_scored_on_the_rows_that_have_its_label(tmp_path):
    model = StandIn.of(columns_of(a=BINARY, b=BINARY, tags=TAGS, unused=BINARY), skill=2)
    rows = model.rows().assign(unused=None)
    rows.loc[::3, "b"] = None
    given = model.predictor().predict(rows["text"])

    evaluation = model.evaluate(tmp_path, rows)

    metrics, has_b = evaluation.metrics, rows["b"].notna()
    a, b, tags = metrics["columns"].values()
    assert (a["rows"], b["rows"]) == (200, has_b.sum())
    expected = reference.f1_score(rows["b"][has_b], given["predicted_b"][has_b], average="macro")
    assert b["macro_f1"] == pytest.approx(expected)
    mean = np.mean([a["macro_f1"], expected, tags["micro_f1"]])
    assert metrics["mean_score"] == pytest.approx(mean)
    wrong = {x: rows[x].notna() & (rows[x] != given[f"predicted_{x}"]) for x in metrics["columns"]}
    assert metrics["exact_match"] == pytest.approx(1 - pd.DataFrame(wrong).any(axis=1).mean())
    listed = evaluation.mistakes["column"].value_counts().to_dict()
    assert listed == {name: each.sum() for name, each in wrong.items()}
    assert 'not scored: "unused"' in evaluation_text(evaluation)


@pytest.mark.parametrize("kind", ["classes", "tags", "ordinal", "columns"])
def test_the_threshold_table_agrees_with_predict(tmp_path, kind):
    model = StandIn.of(KINDS[kind], skill=2)
    metrics, predictor = model.evaluate(tmp_path).metrics, model.predictor()

    assert len(metrics["review"]["thresholds"]) > 1
    for each in metrics["review"]["thresholds"]:
        answers = predictor.predict(model.rows()["text"], min_confidence=each["min_confidence"])
        assert answers["needs_review"].sum() == each["rows_to_review"]
    if kind == "columns":
        needed = [x["review"]["recommended"]["min_confidence"] for x in metrics["columns"].values()]
        assert metrics["review"]["recommended"]["min_confidence"] == max(needed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 10])
def test_a_handful_of_rows_gives_intervals_and_no_promise(tmp_path, kind, rows):
    model = StandIn.of(KINDS[kind], skill=9)

    evaluation = model.evaluate(tmp_path, model.rows()[:rows].assign(shop="甲"), slice_by="shop")

    json.dumps(evaluation.metrics, allow_nan=False)
    for name, (low, high) in evaluation.metrics["intervals"].items():
        assert low <= evaluation.metrics[name] <= high and low < high, name
    assert "advice" not in {each.tone for each in evaluation.summary}
    assert f"Warning: Too few rows ({rows})" in evaluation_text(evaluation)


def test_slices_are_scored_apart(tmp_path):
    model = StandIn.of(BINARY, 90, skill=1)
    rows = model.rows().assign(shop=["north", "south", "south"] * 30)
    rows.loc[:3, "text"] += "今天" * 20
    evaluation = model.evaluate(tmp_path, rows, slice_by="shop")

    right = pd.Series(model.outputs.argmax(axis=1) == model.true)
    found = {each["value"]: each["accuracy"] for each in evaluation.slices["shop"]}
    assert found == pytest.approx(right.groupby(rows["shop"]).mean().to_dict())
    short, truncated = evaluation.metrics["by_length"]
    assert short["accuracy"] == pytest.approx(right[4:].mean())
    assert (truncated["rows"], truncated["truncated"]) == (4, True)
    assert "south" not in json.dumps(evaluation.metrics)
    with pytest.raises(UsageError, match=r"--slice_by names 'city'.*shop"):
        model.evaluate(tmp_path, rows, slice_by="city")


@pytest.mark.parametrize("kind", ["classes", "number"])
def test_every_group_is_scored_and_a_small_bad_one_is_named(tmp_path, kind):
    model = StandIn.of(KINDS[kind], 1192)
    shops = ["small"] * 20 + ["tiny"] * 2 + [f"shop {n}" for n in range(39)] * 30
    model.outputs[7:22] = model.outputs[7:22, ::-1] + 50 * (kind == "number")

    evaluation = model.evaluate(tmp_path, model.rows().assign(shop=shops), slice_by="shop")

    written, score = pd.read_csv(tmp_path / "slices.csv"), evaluation.metrics["main_score"]
    assert len(written) == 41 and written["value"].iloc[[0, -1]].tolist() == ["small", "tiny"]
    assert (written[score][:40] * (-1 if kind == "number" else 1)).is_monotonic_increasing
    assert written["value"][written["is_worse"]].tolist() == ["small"]
    assert 'Warning: By shop, it does worst on "small"' in evaluation_text(evaluation)
    model.evaluate(tmp_path)
    assert not (tmp_path / "slices.csv").exists()


def test_values_that_look_alike_get_names_that_differ(tmp_path):
    long = "很长的店名" * 20
    values = ["北京", "北京 ", " 北京", "北京\u3000", "北\u200b京", "", " ", "(empty)", "北京␣"]
    values += [f"{long}东店", f"{long}西店", f"{long}西{long}一", f"{long}西{long}二"]
    model = StandIn.of(BINARY, len(values))

    slices = model.evaluate(tmp_path, model.rows().assign(shop=values), slice_by="shop").slices

    names = {each["value"]: each["name"] or "(empty)" for each in slices["shop"]}
    assert len({" ".join(name.split()) for name in names.values()}) == len(values)
    assert names[f"{long}东店"].endswith("东店") and max(map(len, names.values())) < 50


def test_rows_with_one_true_label_get_no_macro_f1(tmp_path):
    true = np.r_[np.ones(50, int), np.arange(50) % 2]
    model = StandIn.binary(np.arange(100) % 12 > 0, true=true)
    rows = model.rows().assign(shop=np.repeat(["one", "both"], 50))

    slices = model.evaluate(tmp_path, rows, slice_by="shop").slices["shop"]

    expected = reference.f1_score(true[50:], model.outputs[50:].argmax(axis=1), average="macro")
    assert {x["value"]: x["macro_f1"] for x in slices} == {
        "one": None,
        "both": pytest.approx(expected),
    }
    alone = model.evaluate(tmp_path, rows[:50], language="en")
    assert "(macro)" not in evaluation_text(alone)
    assert "Macro" not in (tmp_path / "report.html").read_text("utf-8")


def test_forecasts_and_promises_rest_on_unseen_rows(tmp_path, monkeypatch):
    model, place = StandIn.of(KINDS["columns"], 300, skill=2), np.arange(300)
    model.true[:100] = model.target.decode(model.outputs[:100])[0]
    fresh = model.evaluate(tmp_path, model.rows()[100:])
    monkeypatch.setattr(evaluation_module, "seen_in_training", lambda *_: place < 60)
    monkeypatch.setattr(evaluation_module, "seen_in_dev", lambda *_: (place >= 50) & (place < 100))

    mixed = model.evaluate(tmp_path)

    ours, theirs = mixed.metrics, fresh.metrics
    assert ours["rows"] == 300 and ours["exact_match"] > theirs["exact_match"]
    assert ours["unseen"].items() <= theirs.items() and ours["review"] == theirs["review"]
    assert ours["columns"]["情感"]["calibration"] == theirs["columns"]["情感"]["calibration"]
    (added,) = set(mixed.summary) - set(fresh.summary)
    assert added.text.startswith("100 rows also occur in the training or dev data")


def test_training_and_dev_rows_are_found_in_a_file(judge, noisy, tiny_records):
    train, dev = (pd.read_parquet(tiny_records / f"{x}.rows.parquet") for x in ("train", "eval"))
    file = pd.concat([noisy, train[:25].assign(text=" " + train["text"]), dev[:5]])

    metrics = judge(file[["text", "label"]]).metrics

    assert (metrics["training_overlap"]["rows"], metrics["dev_overlap"]["rows"]) == (25, 5)
    without = metrics["training_overlap"]["without"]["per_class"]
    assert sum(each["support"] for each in without.values()) == 95
    assert metrics["unseen"]["macro_f1"] == judge(noisy).metrics["macro_f1"]


@pytest.mark.parametrize("split", ["train", "dev"])
def test_a_split_that_the_model_has_seen_forecasts_nothing(judge, split):
    evaluation = judge(split=split)
    expected = {"rows": 240 if split == "train" else 0, "without": None}
    assert evaluation.metrics["training_overlap"] == expected
    assert "forecast nothing" in (text := evaluation_text(evaluation))
    assert "expect" not in text and "confidence" not in text


def test_unusable_rows_are_counted(tmp_path):
    model = StandIn.of(BINARY, 90)
    rows = model.rows()
    rows.loc[0, "label"], rows.loc[1, "text"], rows.loc[2, "text"] = "other", "", "\u2003"
    metrics = model.evaluate(tmp_path, rows).metrics
    assert (metrics["rows"], metrics["rejected_rows"]) == (87, 3)


@pytest.mark.parametrize("name", ["metrics.json", "report.html", "errors.csv", "slices.csv"])
def test_another_programs_results_are_not_overwritten(judge, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match="--output_dir"):
        judge(output_dir=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_errors_csv_is_not_overwritten_by_its_own_evaluation(tmp_path):
    model = StandIn.of(BINARY, skill=1)
    model.evaluate(tmp_path)
    with pytest.raises(UsageError, match="would be overwritten"):
        model.evaluate(tmp_path, tmp_path / "errors.csv")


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
