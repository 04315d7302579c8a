"""Scores a model on labelled rows, and writes what it finds."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import Answers, seen_in_training
from bert_tf.analysis.report.mistakes import quote_mistakes
from bert_tf.analysis.report.page import language_of, render_report
from bert_tf.analysis.slices import SOURCE, Slice, by_length, by_value, slice_columns
from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import EVALUATION
from bert_tf.artifacts.metadata import RunMetadata
from bert_tf.data.test_set import TestSet, load_test_set
from bert_tf.data.texts import segments
from bert_tf.inference.predictor import Predictor
from bert_tf.metrics.calibration import calibration, review_plan
from bert_tf.metrics.intervals import scores_with_intervals
from bert_tf.metrics.scores import confusion_matrix, cross_entropy
from bert_tf.options.evaluate import EvaluateOptions
from bert_tf.progress import Progress
from bert_tf.tables.output import csv_bytes

REPORT_FILE, ERRORS_FILE, RESULTS_FILE = "report.html", "errors.csv", "eval_results.txt"
_DEFAULT_FOLDER = "evaluation"


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    folder: str
    metrics: dict[str, Any]  # The content of metrics.json.
    # These two hold users' text, so they are kept out of metrics.json.
    slices: dict[str, list[Slice]]  # By --slice_by column.
    mistakes: pd.DataFrame  # The content of errors.csv.

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={self.metrics[name]:.4f}" for name in ("accuracy", "macro_f1"))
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
        metrics = _metrics(predictor, test_set, answers, options, progress)
        by_column = {name: by_value(column, answers) for name, column in columns.items()}
        mistakes = _mistakes(rows, answers, predictor.labels)
        quotes = quote_mistakes(mistakes, model, options.explain_mistakes, progress)
        language = language_of(rows["text"]) if options.language == "auto" else options.language
        EVALUATION.write(stage, metrics)
        for name, content in {
            RESULTS_FILE: eval_results(metrics, model.metadata),
            ERRORS_FILE: csv_bytes(mistakes, True),
            REPORT_FILE: render_report(metrics, by_column, quotes, model, language),
        }.items():
            writing.write_bytes(storage.join(stage, name), content)
    return Evaluation(folder, metrics, by_column, mistakes)


def eval_results(scores: Mapping[str, Any], run: RunMetadata) -> bytes:
    """eval_results.txt, as run_classifier.py writes it."""
    results = {
        "eval_accuracy": scores["accuracy"],
        "eval_loss": scores["loss"],
        "global_step": run.best.step if run.best else 0,
        "loss": scores["loss"],
    }
    return "".join(f"{name} = {value}\n" for name, value in results.items()).encode()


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
) -> dict[str, Any]:
    task, rows, target = predictor.task, test_set.rows, predictor.task.target
    seen = seen_in_training(predictor.model, rows, progress)
    lengths = predictor.encoder.full_lengths(*(texts.tolist() for texts in segments(rows)))
    label_ids, predicted = answers.label_ids, answers.predicted
    judged = answers.confidence, answers.right
    return {
        "format_version": EVALUATION.format_version,
        "model": predictor.folder,
        "form": predictor.form,
        "test_set": test_set.name,
        "split": test_set.split,
        "rows": len(rows),
        "rejected_rows": test_set.left_out,
        "labels": list(task.labels),
        "loss": cross_entropy(answers.probabilities, label_ids),
        **scores_with_intervals(label_ids, predicted, task.labels),
        "majority_accuracy": float(np.bincount(label_ids).max() / len(rows)),
        "training_overlap": None if seen is None else _overlap(seen, answers, task.labels),
        "calibration": {"temperature": target.temperature, **calibration(*judged)},
        "review": review_plan(target.dev_confidence, *judged, options.target_accuracy),
        "by_length": by_length(lengths, task.text.max_seq_length, answers),
        "confusion_matrix": confusion_matrix(label_ids, predicted, len(task.labels)).tolist(),
    }


def _overlap(seen: np.ndarray, answers: Answers, labels: tuple[str, ...]) -> dict[str, Any]:
    without = None
    if seen.any() and not seen.all():
        without = scores_with_intervals(answers.label_ids[~seen], answers.predicted[~seen], labels)
    return {"rows": int(seen.sum()), "without": without}


def _mistakes(rows: pd.DataFrame, answers: Answers, labels: tuple[str, ...]) -> pd.DataFrame:
    """The most confident first, followed by the file's other columns."""
    ours = rows.filter(["file", "line", "text", "text_b", "label"]).assign(
        predicted_label=np.array(labels, object)[answers.predicted], confidence=answers.confidence
    )
    for column in rows:
        name = column.removeprefix(SOURCE)
        if name != column and not (name in ours and ours[name].equals(rows[column])):
            ours[column if name in ours else name] = rows[column]
    return ours[~answers.right].sort_values(
        "confidence", ascending=False, kind="stable", ignore_index=True
    )
