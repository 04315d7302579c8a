"""Scores a model on labelled rows, and writes what it finds."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import Answers, seen_in_dev, seen_in_training
from bert_tf.analysis.report.mistakes import list_mistakes, quote_mistakes
from bert_tf.analysis.report.page import language_of, render_report
from bert_tf.analysis.report.summary import Finding, Summary
from bert_tf.analysis.slices import Slice, by_length, by_value, slice_columns, slices_table
from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import EVALUATION
from bert_tf.artifacts.metadata import RunMetadata
from bert_tf.artifacts.scorers import row_scores
from bert_tf.data.test_set import TestSet, load_test_set
from bert_tf.data.texts import segments
from bert_tf.inference.predictor import Predictor
from bert_tf.metrics.calibration import calibration, joint_review_plan, review_plan
from bert_tf.metrics.intervals import wilson_interval
from bert_tf.metrics.scores import confusion_matrix, cross_entropy, tag_confusions
from bert_tf.options.evaluate import EvaluateOptions
from bert_tf.progress import Progress
from bert_tf.tables.output import csv_bytes

REPORT_FILE, RESULTS_FILE = "report.html", "eval_results.txt"
ERRORS_FILE, SLICES_FILE = "errors.csv", "slices.csv"
_DEFAULT_FOLDER = "evaluation"
_LISTED_CONFUSIONS = 10
_ERROR_QUANTILES = (0.25, 0.5, 0.75, 0.9, 1)
_BANDS = 10


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    folder: str
    metrics: dict[str, Any]  # The content of metrics.json.
    # These hold users' text, so they are kept out of metrics.json.
    slices: dict[str, list[Slice]]  # By --slice_by column.
    mistakes: pd.DataFrame  # The content of errors.csv.
    summary: list[Finding]  # The report's first section, in English.

    def __repr__(self) -> str:
        names = self.metrics["main_score"], self.metrics["selection_score"]
        scores = ", ".join(f"{name}={self.metrics[name]:.4f}" for name in names)
        return f"Evaluation({self.folder!r}, {self.metrics['rows']:,} rows, {scores})"

    @property
    def report(self) -> str:
        return storage.join(self.folder, REPORT_FILE)


def evaluate_model(
    predictor: Predictor, options: EvaluateOptions, progress: Progress
) -> Evaluation:
    model = predictor.model
    folder = options.output_dir or storage.join(
        "" if model.export else model.folder, _DEFAULT_FOLDER
    )
    with EVALUATION.replacing(folder, [options.file]) as stage:
        _check_results_file(folder)
        test_set = load_test_set([model], options, progress)
        rows = test_set.rows
        columns = slice_columns(rows, options.slice_by or ())
        answers = Answers.of(predictor, rows, progress)
        metrics, shown = _metrics(predictor, test_set, answers, options, progress)
        slices = {name: by_value(x[shown], answers.take(shown)) for name, x in columns.items()}
        mistakes = list_mistakes(rows, answers)
        quotable = mistakes[shown[mistakes.index]]
        quotes = quote_mistakes(quotable, answers, predictor, options.explain_mistakes, progress)
        language = language_of(rows["text"]) if options.language == "auto" else options.language
        EVALUATION.write(stage, metrics)
        for name, content in {
            RESULTS_FILE: eval_results(metrics, model.metadata),
            ERRORS_FILE: csv_bytes(mistakes, True),
            **({SLICES_FILE: csv_bytes(slices_table(slices), True)} if slices else {}),
            REPORT_FILE: render_report(metrics, slices, quotes, len(mistakes), model, language),
        }.items():
            writing.write_bytes(storage.join(stage, name), content)
    summary = Summary("en").of_evaluation(metrics, slices, model)
    return Evaluation(folder, metrics, slices, mistakes.reset_index(drop=True), summary)


def eval_results(scores: Mapping[str, Any], run: RunMetadata) -> bytes:
    """eval_results.txt, as run_classifier.py writes it. A number has no accuracy."""
    results = {
        "eval_accuracy": scores.get("accuracy", scores.get("exact_match")),
        "eval_loss": scores["loss"],
        "global_step": run.best.step if run.best else 0,
        "loss": scores["loss"],
    }
    return "".join(f"{name} = {x}\n" for name, x in results.items() if x is not None).encode()


def _check_results_file(folder: str) -> None:
    """Google's script, and our --do_eval, write that name too, perhaps after an evaluation."""
    if storage.exists(path := storage.join(folder, RESULTS_FILE)):
        own_line = f"eval_loss = {EVALUATION.read(folder)['loss']}\n"
        if own_line.encode() not in storage.read_bytes(path):
            raise EVALUATION.foreign_file(folder, RESULTS_FILE)


def _metrics(
    predictor: Predictor,
    test_set: TestSet,
    answers: Answers,
    options: EvaluateOptions,
    progress: Progress,
) -> tuple[dict[str, Any], np.ndarray]:
    """metrics.json, and which rows the report shows: the unseen ones, if there are any."""
    model, rows = predictor.model, test_set.rows
    nowhere, everywhere = np.zeros(len(rows), bool), np.ones(len(rows), bool)
    trained = seen_in_training(model, rows, progress)
    if trained is None and test_set.split == "train":
        trained = everywhere
    is_dev = test_set.split == "dev"
    dev = everywhere if is_dev else seen_in_dev(model, rows, options.data_dir, progress)
    untrained, not_dev = (~(nowhere if seen is None else seen) for seen in (trained, dev))
    unseen = untrained & not_dev
    lengths = predictor.encoder.full_lengths(*(texts.tolist() for texts in segments(rows)))

    def measured(some: np.ndarray) -> dict[str, Any]:
        own, limit = answers.take(some), model.task.text.max_seq_length
        found = _target_metrics(own, unseen[some], options.target_accuracy)
        return found | {"by_length": by_length(lengths[some], limit, own)}

    without = answers.take(untrained).scores() if _is_part(untrained) else None
    return {
        "format_version": EVALUATION.format_version,
        "model": predictor.folder,
        "form": predictor.form,
        "test_set": test_set.name,
        "split": test_set.split,
        "rejected_rows": test_set.left_out,
        **measured(everywhere),
        "training_overlap": None
        if trained is None
        else {"rows": int(trained.sum()), "without": without},
        "dev_overlap": None if dev is None else {"rows": int(dev.sum())},
        "unseen": measured(unseen) if _is_part(unseen) else None,
    }, unseen if unseen.any() else everywhere


def _is_part(rows: np.ndarray) -> bool:
    return bool(rows.any() and not rows.all())


def _target_metrics(answers: Answers, unseen: np.ndarray, wanted: float | None) -> dict[str, Any]:
    """Of a model, or of one of its columns. Confidence is judged on the `unseen` rows, if any."""
    target, judged = answers.target, answers.take(unseen) if unseen.any() else answers
    main_score, baseline = row_scores(target, answers.label_ids, _constant_answers(answers))
    found = {
        "problem_type": target.problem_type,
        "rows": len(answers),
        "unseen_rows": int(unseen.sum()),
        "labels": list(target.labels),
        "main_score": main_score,
        "selection_score": target.selection_score,
        **answers.scores(),
        "baseline": float(baseline.mean()),
        "calibration": None,
        "review": None,
    }
    confidence = judged.confidence, judged.right
    if len(target.parts) > 1:
        columns = {
            own.target.column: _target_metrics(own, unseen[rows], wanted)
            for rows, own in answers.by_column()
        }
        return found | {
            "loss": float(np.mean([each["loss"] for each in columns.values()])),
            "review": joint_review_plan([x["review"] for x in columns.values()], *confidence),
            "columns": columns,
        }
    if values := answers.values:
        found |= _error_metrics(*values, is_stepped=target.has_confidence)
    if not target.has_confidence:
        errors = (answers.predicted - answers.label_ids) / target.units
        return found | {"loss": float(np.mean(errors**2, dtype=np.float64))}
    return found | {
        "loss": cross_entropy(answers.probabilities, answers.label_ids),
        "majority_accuracy": float(_commonest(answers.label_ids)[1] / len(answers)),
        "calibration": {"temperature": target.temperature, **calibration(*confidence)},
        "review": review_plan(target.dev_confidence, *confidence, wanted),
        **_confusion_metrics(answers),
    }


def _commonest(labels: np.ndarray) -> tuple[np.ndarray, int]:
    distinct, counts = np.unique(labels, axis=0, return_counts=True)
    return distinct[counts.argmax()], int(counts.max())


def _constant_answers(answers: Answers) -> np.ndarray:
    """The best that can be done without the text: the commonest label, or the median."""
    constant, parts = answers.label_ids.copy(), {x.target: x.labels for x in answers.target.parts}
    for _, own in answers.by_column():
        labels = own.label_ids
        best = np.sort(labels)[len(labels) // 2] if own.values else _commonest(labels)[0]
        constant[parts[own.target]] = best
    return constant


def _confusion_metrics(answers: Answers) -> dict[str, Any]:
    labels, found = answers.target.labels, {}
    if answers.target.label_shape:
        wrong = tag_confusions(answers.label_ids, answers.predicted)
    else:
        matrix = confusion_matrix(answers.label_ids, answers.predicted, len(labels))
        found["confusion_matrix"], wrong = matrix.tolist(), matrix - np.diag(matrix.diagonal())
    cells = np.argsort(-wrong, axis=None, kind="stable")[:_LISTED_CONFUSIONS]
    return found | {
        "confusions": [
            {"label": labels[true], "answer": labels[answer], "count": int(wrong[true, answer])}
            for true, answer in zip(*np.unravel_index(cells, wrong.shape), strict=True)
            if wrong[true, answer]
        ]
    }


def _error_metrics(true: np.ndarray, predicted: np.ndarray, is_stepped: bool) -> dict[str, Any]:
    """How many rows are within each distance, and the mean label in each band of answers."""
    errors = np.abs(predicted - true).round(9)  # 4.3 - 4.2 is the same step as 4.2 - 4.1.
    limits = np.unique(np.quantile(errors, _ERROR_QUANTILES, method="inverted_cdf"))
    if is_stepped:
        limits = np.union1d(np.unique(errors)[:3], limits)
    sizes = [
        {"at_most": limit, "share": share, "interval": wilson_interval(share, len(true)).tolist()}
        for limit in limits.tolist()
        for share in [float((errors <= limit).mean())]
    ]
    if is_stepped:  # The confusion matrix shows more than bands would.
        return {"error_sizes": sizes}
    bands = [
        {"rows": len(x), "predicted": float(predicted[x].mean()), "label": float(true[x].mean())}
        for x in np.array_split(np.argsort(predicted), min(_BANDS, len(true)))
    ]
    return {"error_sizes": sizes, "bands": bands}
