import functools

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from bert_tf.metrics import scores
from bert_tf.metrics.calibration import BINS, calibration, confidence_table, review_plan
from bert_tf.metrics.intervals import error_interval, scores_with_intervals, wilson_interval
from bert_tf.metrics.scores import OVERALL, PER_CLASS, confusion_matrix

STARS = np.array([1, 2, 3, 5.0])
ORDINAL = functools.partial(scores.ordinal_scorer, values=STARS)


def class_scores(label_ids, predicted, labels):
    scorer = functools.partial(scores.class_scorer, classes=len(labels))
    return scores_with_intervals(scorer, label_ids, predicted, labels)


def tags(random, rows):
    true = random.random((rows, 4)) < [0.5, 0.3, 0.2, 0.1]
    return true, true ^ (random.random((rows, 4)) < 0.1)


def stars(random, rows):
    true = random.integers(4, size=rows)
    return true, (true + random.normal(0.1, 0.7, rows).round().astype(int)).clip(0, 3)


def numbers(random, rows):
    true = random.normal(size=rows).round(1)  # With ties.
    return true, true + random.normal(0.2, 0.7, rows)


def reference_for_tags(true, predicted):
    found = {"exact_match": reference.accuracy_score(true, predicted)}
    for mean in ("micro", "macro", None):
        values = reference.precision_recall_fscore_support(
            true, predicted, average=mean, zero_division=0
        )
        names = (f"{mean}_{name}" if mean else name for name in PER_CLASS)
        found |= dict(zip(names, values, strict=False))
    return found


def reference_for_stars(true, predicted):
    kappa = reference.cohen_kappa_score(true, predicted, labels=range(4), weights="quadratic")
    mae = reference.mean_absolute_error(STARS[true], STARS[predicted])
    return {"quadratic_kappa": kappa, "mae": mae, **reference_scores(true, predicted)}


def reference_for_numbers(true, predicted):
    return {
        "mae": reference.mean_absolute_error(true, predicted),
        "bias": np.mean(predicted - true),
        "pearson": stats.pearsonr(true, predicted).statistic,
        "spearman": stats.spearmanr(true, predicted).statistic,
    }


KINDS = [
    (scores.tag_scorer, tags, reference_for_tags),
    (ORDINAL, stars, reference_for_stars),
    (scores.regression_scorer, numbers, reference_for_numbers),
]


def reference_scores(label_ids, predicted, weights=None):
    settings = {"sample_weight": weights, "zero_division": 0}
    macro = reference.precision_recall_fscore_support(
        label_ids, predicted, average="macro", **settings
    )
    accuracy = reference.accuracy_score(label_ids, predicted, sample_weight=weights)
    return dict(zip(OVERALL, (accuracy, *macro[:3]), strict=True))


@pytest.mark.parametrize(("rows", "classes"), [(1, 2), (9, 6), (500, 3), (400, 300)])
def test_scores_equal_scikit_learns_even_with_absent_classes(rows, classes):
    random = np.random.default_rng(rows)
    label_ids, guesses = random.integers(classes, size=(2, rows))
    predicted = np.where(random.random(rows) < 0.6, label_ids, guesses)
    ids = list(range(classes))

    found = class_scores(label_ids, predicted, ids)

    assert {n: found[n] for n in OVERALL} == pytest.approx(reference_scores(label_ids, predicted))
    expected = reference.precision_recall_fscore_support(
        label_ids, predicted, labels=ids, average=None, zero_division=0
    )
    for name, values in zip((*PER_CLASS, "support"), expected, strict=True):
        assert [found["per_class"][i][name] for i in ids] == pytest.approx(values)
    np.testing.assert_array_equal(
        confusion_matrix(label_ids, predicted, classes),
        reference.confusion_matrix(label_ids, predicted, labels=ids),
    )


@pytest.mark.parametrize(
    ("rows", "shares", "skill"),
    [(1000, [0.6, 0.3, 0.1], 0.7), (60, [1 / 3] * 3, 0.85), (400, [0.05] * 20, 0.6)],
)
def test_intervals_cover_the_truth_about_95_times_in_100(rows, shares, skill):
    classes, trials = len(shares), 200
    joint = np.array(shares)[:, None] * (skill * np.eye(classes) + (1 - skill) / classes)
    cells = np.divmod(np.arange(classes**2), classes)
    truth = reference_scores(*cells, joint.ravel())
    per_class = reference.precision_recall_fscore_support(
        *cells, average=None, sample_weight=joint.ravel()
    )
    truth |= {name: per_class[i][-1] for i, name in enumerate(PER_CLASS)}
    random, covered = np.random.default_rng(0), dict.fromkeys(truth, 0)

    for _ in range(trials):
        sample = np.divmod(random.choice(classes**2, rows, p=joint.ravel()), classes)
        found = class_scores(*sample, range(classes))
        intervals = found["intervals"] | found["per_class"][classes - 1]["intervals"]
        for name, (low, high) in intervals.items():
            covered[name] += (low <= truth[name] <= high) / trials

    assert min(covered.values()) > 0.91, covered
    assert 0.935 < np.mean(list(covered.values())) < 0.985, covered


@pytest.mark.parametrize(("scorer", "sample", "expected"), KINDS)
def test_each_resample_is_scored_as_scikit_learn_and_scipy_score_it(scorer, sample, expected):
    random = np.random.default_rng(0)
    true, predicted = sample(random, 80)
    weights = np.stack([np.ones(80, int), random.integers(3, size=80)])

    found = scorer(true, predicted, weights)

    for draw, counts in enumerate(weights):
        for name, value in expected(true.repeat(counts, 0), predicted.repeat(counts, 0)).items():
            assert found[name][draw] == pytest.approx(value), name


@pytest.mark.parametrize(("scorer", "sample", "expected"), KINDS)
def test_intervals_of_other_kinds_are_as_wide_as_new_samples_vary(scorer, sample, expected):
    random = np.random.default_rng(0)
    others = [scorer(*sample(random, 400), np.ones(400)) for _ in range(150)]

    found = scores_with_intervals(scorer, *sample(random, 400), "abcd")

    for name, (low, high) in found["intervals"].items():
        spread = 2 * 1.96 * np.std([each[name] for each in others])
        assert low < found[name] < high
        assert 0.75 < (high - low) / spread < 1.5, name


def test_a_correlation_with_a_constant_is_zero():
    found = scores.regression_scores(np.arange(7.0), np.full(7, 0.1))
    assert found["pearson"] == found["spearman"] == 0


def test_the_interval_of_a_mean_error_is_students():
    errors = np.random.default_rng(0).exponential(size=40)
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    assert error_interval(errors.mean(), errors.std(), 40, 0) == pytest.approx(list(expected))


def test_a_few_right_answers_prove_no_certainty():
    label_ids = np.arange(10) % 2
    found = class_scores(label_ids, label_ids, "ab")
    expected = stats.binomtest(10, 10).proportion_ci(method="wilson")
    assert found["intervals"]["accuracy"] == pytest.approx(list(expected))
    assert found["intervals"]["macro_f1"][0] < 0.8
    ordered = scores_with_intervals(ORDINAL, label_ids, label_ids, "abcd", step=1)["intervals"]
    assert ordered["mae"][1] > 0.2 and ordered["quadratic_kappa"][0] < 0.8


def test_wilson_intervals_equal_scipys():
    expected = stats.binomtest(7, 23).proportion_ci(method="wilson")
    assert wilson_interval(7 / 23, 23) == pytest.approx(list(expected))


def test_calibration_error_measures_overconfidence():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.4, 1, 50_000)
    honest, boastful = (random.random(50_000) < confidence - gap for gap in (0, 0.2))

    found = calibration(confidence, boastful)

    assert calibration(confidence, honest)["expected_calibration_error"] < 0.01
    assert found["expected_calibration_error"] == pytest.approx(0.2, abs=0.01)
    assert found["interval"] == pytest.approx([0.2, 0.2], abs=0.012)
    accuracies, _ = calibration_curve(boastful, confidence, n_bins=BINS, strategy="uniform")
    assert [each["accuracy"] for each in found["bins"]] == pytest.approx(accuracies)


def test_thresholds_come_from_dev_and_are_measured_on_the_test_rows():
    random = np.random.default_rng(0)
    dev_confidence, confidence = random.uniform(0.5, 1, (2, 20_000))
    dev = confidence_table(dev_confidence, random.random(20_000) <= dev_confidence)
    right = random.random(20_000) < confidence - 0.3

    plan = review_plan(dev, confidence, right, 0.9)

    # On dev, answers above 0.8 are right 9 times in 10. Here they are much worse.
    chosen = plan["recommended"]
    assert chosen["min_confidence"] == pytest.approx(0.8, abs=0.02)
    assert chosen["accuracy"] == right[confidence >= chosen["min_confidence"]].mean()
    assert chosen["rows_to_review"] == (confidence < chosen["min_confidence"]).sum()
    assert plan["thresholds"][0]["coverage"] == 1
    assert review_plan(dev, confidence, right, 0.999)["recommended"] is None
    assert review_plan([], confidence, right, 0.9) is None


@pytest.mark.parametrize("spread", [0.4, 1e-3, 2e-5])
def test_dev_figures_are_those_of_the_printed_threshold_where_confidences_bunch(spread):
    random = np.random.default_rng(0)
    confidence = (0.99987 - spread * random.random(2000)).astype(np.float32)
    right = random.random(2000) < 0.9

    plan = review_plan(confidence_table(confidence, right), confidence, right, None)

    for each in plan["thresholds"]:
        accepted = confidence >= float(str(each["min_confidence"]))
        assert each["dev_coverage"] == pytest.approx(accepted.mean(), abs=0.002)
        assert each["dev_accuracy"] == pytest.approx(right[accepted].mean(), abs=0.002)
