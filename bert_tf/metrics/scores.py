"""The scores of each kind of target."""

import numpy as np
from scipy import sparse, special

OVERALL = ("accuracy", "macro_precision", "macro_recall", "macro_f1")
PER_CLASS = ("precision", "recall", "f1")


def class_counts(
    label_ids: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Right answers, true rows and answers of each class, as [3, classes].

    With `weights`, [draws, rows], a row counts that many times, giving [3, draws, classes].
    """
    rows = np.arange(len(label_ids))
    ones = np.ones(len(rows))
    tallies = [
        sparse.csr_array((values, (rows, ids)), (len(rows), classes))
        for values, ids in (
            (ones * (label_ids == predicted), label_ids),
            (ones, label_ids),
            (ones, predicted),
        )
    ]
    return np.stack([(ones if weights is None else weights) @ tally for tally in tallies])


def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """As in scikit-learn: 0/0 is 0, and macro means are over classes that occur or are answered."""
    right, true, answered = counts
    per_class = {
        "precision": right / np.maximum(answered, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / np.maximum(true + answered, 1),
    }
    present = (true + answered > 0).sum(axis=-1)
    macro = {f"macro_{name}": values.sum(axis=-1) / present for name, values in per_class.items()}
    return {"accuracy": right.sum(axis=-1) / true.sum(axis=-1), **macro, **per_class}


def overall_scores(label_ids: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    found = scores(class_counts(label_ids, predicted, classes))
    return {name: float(found[name]) for name in OVERALL}


def macro_f1(label_ids: np.ndarray, predicted: np.ndarray) -> float:
    classes = 1 + max(label_ids.max(), predicted.max())
    return overall_scores(label_ids, predicted, classes)["macro_f1"]


def confusion_matrix(label_ids: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """[true, answered]"""
    return np.bincount(label_ids * classes + predicted, minlength=classes**2).reshape(classes, -1)


def cross_entropy(probabilities: np.ndarray, label_ids: np.ndarray) -> float:
    of_truth = probabilities[np.arange(len(label_ids)), label_ids].astype(np.float64)
    return float(-np.log(np.maximum(of_truth, np.finfo(np.float32).tiny)).mean())


def cross_entropy_of_logits(logits: np.ndarray, label_ids: np.ndarray) -> float:
    log_probabilities = special.log_softmax(logits.astype(np.float64), axis=1)
    return float(-log_probabilities[np.arange(len(logits)), label_ids].mean())


def tag_counts(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """As `class_counts`, from booleans, [rows, tags]."""
    return np.stack([(true & predicted).sum(axis=0), true.sum(axis=0), predicted.sum(axis=0)])


def tag_scores(true: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """The macro mean is over the tags that occur or are answered."""
    right, having, answered = tag_counts(true, predicted)
    involved = having + answered
    return {
        "exact_match": float((true == predicted).all(axis=1).mean()),
        "macro_f1": float(
            (2 * right / np.maximum(involved, 1)).sum() / max((involved > 0).sum(), 1)
        ),
        "micro_f1": float(2 * right.sum() / max(involved.sum(), 1)),
    }


def ordinal_scores(
    label_ids: np.ndarray, predicted: np.ndarray, values: np.ndarray
) -> dict[str, float]:
    """The error is in the labels' `values`. Kappa is by rank, and 0 where it is undefined."""
    true, answered = label_ids.astype(np.float64), predicted.astype(np.float64)
    by_chance = true.var() + answered.var() + (true.mean() - answered.mean()) ** 2
    kappa = 1 - np.mean((true - answered) ** 2) / by_chance if by_chance else 0
    mae = np.abs(values[label_ids] - values[predicted]).mean()
    return {"mae": float(mae), "quadratic_kappa": float(kappa)}


def regression_scores(true: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """A correlation is 0 where either side is constant."""
    from scipy import stats  # Slow to import.

    true, predicted = true.astype(np.float64), predicted.astype(np.float64)
    varies = np.ptp(true) > 0 and np.ptp(predicted) > 0
    return {
        "mae": float(np.abs(true - predicted).mean()),
        "spearman": float(stats.spearmanr(true, predicted).statistic) if varies else 0.0,
        "pearson": float(np.corrcoef(true, predicted)[0, 1]) if varies else 0.0,
    }
