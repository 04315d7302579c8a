"""An evaluation and a comparison, as the terminal shows them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from bert_tf.cli.terminal import excerpt, table

if TYPE_CHECKING:
    from bert_tf.analysis.comparison import Comparison, Difference
    from bert_tf.analysis.evaluation import Evaluation

_MOST_LABELS = 30
_SCORES = ("precision", "recall", "f1")
_TITLES = {"accuracy": "accuracy", "macro_f1": "macro-F1"}


def evaluation_text(evaluation: Evaluation) -> str:
    metrics = evaluation.metrics
    left_out = f", {metrics['rejected_rows']:,} left out" if metrics["rejected_rows"] else ""
    parts = [
        f"{metrics['model']} ({metrics['form']}) on {metrics['test_set']}: "
        f"{metrics['rows']:,} rows{left_out}. In brackets: 95% intervals.",
        _class_table(metrics),
    ]
    for column, slices in evaluation.slices.items():
        rows = [
            (
                "(all others)" if each["value"] is None else excerpt(each["value"]) or "(empty)",
                _ranged(each["accuracy"], each["interval"]),
                f"{each['macro_f1']:.3f}",
                f"{each['rows']:,}",
            )
            for each in slices
        ]
        parts.append(table([column, "accuracy", "macro-F1", "rows"], rows))
    return "\n\n".join([*parts, "\n".join(_findings(metrics))])


def comparison_text(comparison: Comparison) -> str:
    first, *others = comparison.models
    seen = comparison.seen_rows
    scores = [
        (
            each.model,
            each.form,
            *(f"{each.scores[name]:.3f}" for name in _TITLES),
            f"{each.texts_per_second:,.1f}",
            f"{each.size_bytes / 1e6:,.1f}",
        )
        for each in comparison.models
    ]
    differences = [
        (each.model, _TITLES[name], f"{d.value:+.3f}", f"{d.low:+.3f} to {d.high:+.3f}", _say(d))
        for each in others
        for name, d in each.differences.items()
    ]
    interval = f"{100 * comparison.level:.3g}% interval"
    parts = [
        f"{comparison.rows:,} rows of {comparison.test_set}"
        + (f", without {seen:,} that a model was trained on." if seen else "."),
        table(["model", "form", *_TITLES.values(), "texts/s", "MB"], scores),
        f"Against {first.model}:",
        table(["model", "metric", "difference", interval, "verdict"], differences),
        "The intervals allow for the choice of test rows, not for the luck of a training seed.",
    ]
    return "\n\n".join(parts)


def _say(difference: Difference) -> str:
    if not difference.is_real:
        return "could be chance"
    return "really better" if difference.value > 0 else "really worse"


def _ranged(value: float, interval: list[float]) -> str:
    return f"{value:.3f} [{interval[0]:.3f}, {interval[1]:.3f}]"


def _score(scores: Mapping[str, Any], name: str) -> str:
    return _ranged(scores[name], scores["intervals"][name])


def _class_table(metrics: Mapping[str, Any]) -> str:
    classes = [(k, v) for k, v in metrics["per_class"].items() if v["support"] or v["predicted"]]
    title = "label"
    if len(classes) > _MOST_LABELS:
        title = f"weakest {_MOST_LABELS} of {len(classes):,}"
        classes = sorted(classes, key=lambda item: item[1]["f1"])[:_MOST_LABELS]
    rows = [
        (excerpt(label), *(_score(scores, name) for name in _SCORES), f"{scores['support']:,}")
        for label, scores in classes
    ]
    macro = ("(macro)", *(_score(metrics, f"macro_{n}") for n in _SCORES), f"{metrics['rows']:,}")
    return table([title, "precision", "recall", "F1", "rows"], [*rows, macro])


def _findings(metrics: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"Accuracy {_score(metrics, 'accuracy')}; always answering the commonest label gives "
        f"{metrics['majority_accuracy']:.3f}."
    )
    yield f"Expected calibration error {metrics['calibration']['expected_calibration_error']:.3f}."
    if (review := metrics["review"]) and not review["recommended"]:
        yield f"No --min_confidence reaches {review['target_accuracy']:.1%} accuracy on dev."
    elif review and (plan := review["recommended"])["min_confidence"] and plan["coverage"]:
        yield (
            f"--min_confidence {plan['min_confidence']:g}, chosen on dev, accepts "
            f"{plan['coverage']:.0%} of these rows at {plan['accuracy']:.1%} accuracy."
        )
        if plan["interval"][1] < review["target_accuracy"]:
            yield f"Warning: that is clearly below its {plan['dev_accuracy']:.1%} on dev."
    if (overlap := metrics["training_overlap"]) is None:
        yield "Overlap with training is unknown: this model keeps no list of its training texts."
    elif rest := overlap["without"]:
        yield (
            f"Warning: {overlap['rows']:,} rows also occur in training. Without them, accuracy is "
            f"{_score(rest, 'accuracy')} and macro-F1 {_score(rest, 'macro_f1')}."
        )
    elif overlap["rows"]:
        yield "Warning: every row also occurs in training, so these scores are too high."
