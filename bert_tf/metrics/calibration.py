"""Whether confidence means what it says, and which answers can go unreviewed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special

from bert_tf.metrics.intervals import wilson_interval

BINS = 15
_THRESHOLDS = np.arange(2, 39) / 40
_SHRINKAGE_ROWS = 50  # A tag with this many dev rows gets a threshold halfway to its own best.
_TABLE_COVERAGES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.25)
_LEAST_COVERAGE = 0.1  # Below this, dev's accuracy rests on a handful of rows.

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
    index = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [
        {
            "rows": int(inside.sum()),
            "confidence": float(confidence[inside].mean(dtype=np.float64)),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (index == number for number in np.unique(index))
    ]
    gaps = sum(each["rows"] * abs(each["accuracy"] - each["confidence"]) for each in bins)
    return {
        "expected_calibration_error": gaps / len(right),
        "mean_confidence": float(confidence.mean(dtype=np.float64)),
        "bins": bins,
    }


def review_plan(
    dev: Sequence[DevPoint], confidence: np.ndarray, right: np.ndarray, target: float | None
) -> dict[str, Any] | None:
    """Thresholds chosen on dev alone, and what each does on these rows. None without dev data.

    The `recommended` one accepts the most rows while reaching `target` accuracy on dev.
    """
    if not dev:
        return None
    points = sorted(dev, key=lambda point: -point["coverage"])
    if target is None:
        target = (1 + points[0]["accuracy"]) / 2
    enough = (p for p in points if p["accuracy"] >= target and p["coverage"] >= _LEAST_COVERAGE)
    chosen = next(enough, None)
    # The chosen threshold takes the place of a row that would nearly repeat it.
    wanted = [c for c in _TABLE_COVERAGES if not chosen or abs(c - chosen["coverage"]) > 0.03]
    nearest = [min(points, key=lambda p: abs(p["coverage"] - c)) for c in (1, *wanted)]
    shown = {_threshold(point): point for point in [*nearest, chosen] if point}
    table = {t: _outcome(t, shown[t], confidence, right) for t in sorted(shown)}
    return {
        "target_accuracy": target,
        "recommended": table[_threshold(chosen)] if chosen else None,
        "thresholds": list(table.values()),
    }


def _threshold(point: DevPoint) -> float:
    """Rounded here, so that the value shown is the value measured."""
    return 0.0 if point["coverage"] == 1 else math.floor(point["threshold"] * 1e4) / 1e4


def _outcome(
    threshold: float, dev: DevPoint, confidence: np.ndarray, right: np.ndarray
) -> dict[str, Any]:
    accepted = right[confidence >= threshold]
    accuracy = float(accepted.mean()) if len(accepted) else None
    interval = None if accuracy is None else wilson_interval(accuracy, len(accepted)).tolist()
    return {
        "min_confidence": threshold,
        "dev_coverage": dev["coverage"],
        "dev_accuracy": dev["accuracy"],
        "coverage": len(accepted) / len(right),
        "accuracy": accuracy,
        "interval": interval,
        "rows_to_review": len(right) - len(accepted),
    }
