"""How far scores would move on another sample of rows: bootstrap intervals, single and paired."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from bert_tf.metrics.scores import OVERALL, PER_CLASS, class_counts, scores

LEVEL = 0.95
_DRAWS, _DRAWS_AT_ONCE = 2000, 250


def resampled_scores(
    label_ids: np.ndarray, answers: Sequence[np.ndarray], classes: int, draws: int = _DRAWS
) -> list[dict[str, np.ndarray]]:
    """Each model's scores on the same `draws` resamples of the rows.

    Rows with equal label and answers are interchangeable, so a resample is one multinomial draw
    over those kinds of row, and costs the same for any number of rows.
    """
    kinds = np.zeros(len(label_ids), np.int64)
    for ids in (label_ids, *answers):
        _, first, kinds = np.unique(kinds * classes + ids, return_index=True, return_inverse=True)
    shares = np.bincount(kinds) / len(kinds)
    random = np.random.default_rng(0)  # The same rows always give the same report.
    counts = []
    for _ in range(0, draws, _DRAWS_AT_ONCE):
        weights = random.multinomial(len(kinds), shares, _DRAWS_AT_ONCE)
        counts.append([class_counts(label_ids[first], a[first], classes, weights) for a in answers])
    return [scores(np.concatenate(parts, axis=1)) for parts in zip(*counts, strict=True)]


def bootstrap_interval(estimate: Any, draws: np.ndarray, level: float = LEVEL) -> np.ndarray:
    """[low, high]. Centred, because resampling thins rare classes and so drags macro means down."""
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return ends - draws.mean(axis=0) + estimate


def wilson_interval(share: Any, count: Any) -> np.ndarray:
    """[low, high] for a share of `count` rows; from 0 to 1 for no rows."""
    z = special.ndtri((1 + LEVEL) / 2)
    centre = share * count + z**2 / 2
    reach = z * np.sqrt(count * share * (1 - share) + z**2 / 4)
    return np.clip(np.stack([centre - reach, centre + reach]) / (count + z**2), 0, 1)


def scores_with_intervals(
    label_ids: np.ndarray, predicted: np.ndarray, labels: Sequence[str]
) -> dict[str, Any]:
    """The overall scores, their `intervals`, and the same in `per_class` for each label."""
    counts = class_counts(label_ids, predicted, len(labels))
    found, (draws,) = scores(counts), resampled_scores(label_ids, [predicted], len(labels))
    right, true, answered = counts
    # A resample holds no mistake that the rows lack: 9 right of 9 would be "100% to 100%".
    # So no interval is narrower than Wilson's. F1 is a function of the share right / involved.
    involved = true + answered - right
    jaccard = wilson_interval(right / np.maximum(involved, 1), involved)
    floors = {name: wilson_interval(found[name], len(label_ids)) for name in OVERALL} | {
        "precision": wilson_interval(found["precision"], answered),
        "recall": wilson_interval(found["recall"], true),
        "f1": 2 * jaccard / (1 + jaccard),
    }
    ends = {}
    for name, floor in floors.items():
        low, high = bootstrap_interval(found[name], draws[name])
        ends[name] = np.stack([np.minimum(low, floor[0]), np.maximum(high, floor[1])]).clip(0, 1)
    per_class = {
        label: {
            **{name: float(found[name][i]) for name in PER_CLASS},
            "support": int(true[i]),
            "predicted": int(answered[i]),
            "intervals": {name: ends[name][:, i].tolist() for name in PER_CLASS},
        }
        for i, label in enumerate(labels)
    }
    return {
        **{name: float(found[name]) for name in OVERALL},
        "intervals": {name: ends[name].tolist() for name in OVERALL},
        "per_class": per_class,
    }
