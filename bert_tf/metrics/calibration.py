"""Whether confidence means what it says, and which answers can go unreviewed."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special

from bert_tf.metrics.intervals import bootstrap_interval, resampled_scores, wilson_interval
from bert_tf.metrics.scores import Scores

BINS = 15
ENOUGH_ROWS = 30  # With fewer, a measured accuracy bears out no threshold.
_THRESHOLDS = np.arange(2, 39) / 40
_SHRINKAGE_ROWS = 50  # A tag with this many dev rows gets a threshold halfway to its own best.
_TABLE_COVERAGES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.25)
_LEAST_COVERAGE = 0.1  # Below this, dev's accuracy rests on a handful of rows.
_HIGHEST_DEFAULT_TARGET = 0.99  # A dev split without mistakes must not ask for perfection.

DevPoint = Mapping[str, float]  # An entry of run.json's `dev_confidence`.


def fit_temperature(logits: np.ndarray, label_ids: np.ndarray) -> float:
    """The divisor of the logits under which dev is most likely."""
    count, classes = logits.shape
    # As if one more row had been wrong: a small dev set without errors proves no certainty.
    doubt = 1 / (count + 2)
    targets = np.full(logits.shape, doubt / (classes - 1))
    targets[np.arange(count), label_ids] = 1 - doubt

    return _best_temperature(lambda t: -(targets * special.log_softmax(logits / t, axis=1)).sum())


def fit_sigmoid_temperature(logits: np.ndarray, true: np.ndarray) -> float:
    """The same for tags, as if one more of all their answers had been wrong."""
    doubt = 1 / (true.size + 2)
    targets = np.where(true, 1 - doubt, doubt)
    return _best_temperature(lambda t: (np.logaddexp(0, logits / t) - targets * logits / t).sum())


def _best_temperature(loss: Callable[[float], float]) -> float:
    found = optimize.minimize_scalar(lambda log: loss(np.exp(log)), bounds=np.log([0.25, 16]))
    return float(np.exp(found.x))


def fit_thresholds(probabilities: np.ndarray, true: np.ndarray) -> np.ndarray:
    """For each tag, between its own best for F1 and the best common one, by its rows on dev."""
    counts = []  # [thresholds, 2, tags]
    for threshold in _THRESHOLDS:
        given = probabilities >= threshold
        counts.append([2 * (given & true).sum(axis=0), given.sum(axis=0) + true.sum(axis=0)])
    doubled, involved = np.moveaxis(np.array(counts), 1, 0)

    def best(f1: np.ndarray, usual: float) -> np.ndarray:
        """Of equally good thresholds, the nearest to the usual one."""
        return _THRESHOLDS[np.argmax(f1.T - 1e-9 * np.abs(_THRESHOLDS - usual), axis=-1)]

    common = best(doubled.sum(axis=1) / np.maximum(involved.sum(axis=1), 1), 0.5)
    own, rows = best(doubled / np.maximum(involved, 1), float(common)), true.sum(axis=0)
    return np.round(common + (own - common) * rows / (rows + _SHRINKAGE_ROWS), 4)


def fit_platt_scaling(confidence: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """A scale and shift of the log-odds. A prior keeps them near 1 and 0 on few rows."""
    odds = special.logit(confidence.astype(np.float64).clip(1e-7, 1 - 1e-7))

    def loss(values: np.ndarray) -> float:
        scaled = values[0] * odds + values[1]
        prior = (values[0] - 1) ** 2 + values[1] ** 2
        return (np.logaddexp(0, scaled) - right * scaled).sum() + prior

    scale, shift = optimize.minimize(loss, [1.0, 0.0], bounds=[(0.05, 20), (-20, 20)]).x
    return float(scale), float(shift)


def confidence_table(confidence: np.ndarray, right: np.ndarray) -> list[dict[str, float]]:
    """For each whole percent of rows: the confidence that admits them, and their accuracy."""
    thresholds = np.quantile(confidence, np.arange(100) / 100, method="lower")
    return [
        {
            "threshold": float(threshold),
            "coverage": float((confidence >= threshold).mean()),
            "accuracy": float(right[confidence >= threshold].mean()),
        }
        for threshold in np.unique(thresholds)[::-1]
    ]


def calibration(confidence: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """Expected calibration error over bins of equal width, and the bins that hold any row."""
    index = _bin_of(confidence)
    bins = [
        {
            "rows": int(inside.sum()),
            "confidence": float(confidence[inside].mean(dtype=np.float64)),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (index == number for number in np.unique(index))
    ]
    error = _calibration_scorer(right, confidence, np.ones(len(right)))["error"]
    # Rounding makes rows interchangeable, and so resampling cheap.
    (draws,) = resampled_scores(_calibration_scorer, right, [confidence.round(2)])
    return {
        "expected_calibration_error": float(error),
        "interval": bootstrap_interval(error, draws["error"]).clip(0, 1).tolist(),
        "mean_confidence": float(confidence.mean(dtype=np.float64)),
        "accuracy": float(right.mean()),
        "bins": bins,
    }


def _bin_of(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * BINS).astype(int), BINS - 1)


def _calibration_scorer(right: np.ndarray, confidence: np.ndarray, weights: np.ndarray) -> Scores:
    gaps = np.eye(BINS)[_bin_of(confidence)] * (right - confidence)[:, None]  # [rows, bins]
    return {"error": np.abs(weights @ gaps).sum(axis=-1) / weights.sum(axis=-1)}


def review_plan(
    dev: Sequence[DevPoint], confidence: np.ndarray, right: np.ndarray, target: float | None
) -> dict[str, Any] | None:
    """Thresholds chosen on dev alone, and what each does on these rows. None without dev data.

    The `recommended` one accepts the most rows while reaching `target` accuracy on dev.
    """
    if not dev:
        return None
    points = _with_printable_thresholds(dev)
    if target is None:
        target = min((1 + points[0]["accuracy"]) / 2, _HIGHEST_DEFAULT_TARGET)
    usable = [point for point in points if point["coverage"] >= _LEAST_COVERAGE]
    chosen = next((point for point in usable if point["accuracy"] >= target), None)
    # The chosen threshold takes the place of a row that would nearly repeat it.
    wanted = [c for c in _TABLE_COVERAGES if not chosen or abs(c - chosen["coverage"]) > 0.03]
    nearest = [min(points, key=lambda p: abs(p["coverage"] - c)) for c in (1, *wanted)]
    shown = {point["threshold"]: point for point in [*nearest, chosen] if point}
    table = {t: _outcome(t, confidence, right, shown[t]) for t in sorted(shown)}
    return {
        "target_accuracy": target,
        "best_dev_accuracy": max(point["accuracy"] for point in usable),
        "recommended": table[chosen["threshold"]] if chosen else None,
        "thresholds": list(table.values()),
    }


def joint_review_plan(
    plans: Sequence[Mapping[str, Any] | None], confidence: np.ndarray, right: np.ndarray
) -> dict[str, Any] | None:
    """For rows that go by their least confident column: the highest that any column needs.

    Dev's figures are stored by column, so these thresholds have none, and no target of their own.
    """
    if not any(plans):
        return None
    needed = [
        plan["recommended"]["min_confidence"] for plan in plans if plan and plan["recommended"]
    ]
    some = np.quantile(needed, np.linspace(0, 1, 5), method="lower").tolist() if needed else []
    table = [_outcome(threshold, confidence, right, {}) for threshold in sorted({0.0, *some})]
    return {
        "target_accuracy": None,
        "best_dev_accuracy": None,
        "recommended": table[-1] if len(needed) == len(plans) else None,
        "thresholds": table,
    }


def _with_printable_thresholds(dev: Sequence[DevPoint]) -> list[DevPoint]:
    """From the lowest, rounded down here so that the value shown is the value measured.

    Where confidences bunch, four decimals would admit other dev rows than the point counts.
    """
    points = sorted(dev, key=lambda point: point["threshold"])
    printable: list[DevPoint] = [{**points[0], "threshold": 0.0}]
    for below, point in itertools.pairwise(points):
        exact, slack = point["threshold"], (point["threshold"] - below["threshold"]) / 50
        rounded = (math.floor(exact * 10**digits) / 10**digits for digits in range(4, 16))
        threshold = next((value for value in rounded if exact - value <= slack), exact)
        printable.append({**point, "threshold": threshold})
    return printable


def _outcome(
    threshold: float, confidence: np.ndarray, right: np.ndarray, dev: DevPoint
) -> dict[str, Any]:
    accepted = right[confidence >= threshold]
    accuracy = float(accepted.mean()) if len(accepted) else None
    interval = None if accuracy is None else wilson_interval(accuracy, len(accepted)).tolist()
    return {
        "min_confidence": threshold,
        "dev_coverage": dev.get("coverage"),
        "dev_accuracy": dev.get("accuracy"),
        "coverage": len(accepted) / len(right),
        "accuracy": accuracy,
        "interval": interval,
        "rows_accepted": len(accepted),
        "rows_to_review": len(right) - len(accepted),
    }
