import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from bert_tf.metrics.calibration import BINS, calibration, confidence_table, review_plan
from bert_tf.metrics.intervals import scores_with_intervals, wilson_interval
from bert_tf.metrics.scores import OVERALL, PER_CLASS, confusion_matrix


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

    found = scores_with_intervals(label_ids, predicted, ids)

    assert {n: found[n] for n in OVERALL} == pytest.approx(reference_scores(label_ids, predicted))
    expected = reference.precision_recall_fscore_support(
        label_ids, predicted, labels=ids, zero_division=0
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
    per_class = reference.precision_recall_fscore_support(*cells, sample_weight=joint.ravel())
    truth |= {name: per_class[i][-1] for i, name in enumerate(PER_CLASS)}
    random, covered = np.random.default_rng(0), dict.fromkeys(truth, 0)

    for _ in range(trials):
        sample = np.divmod(random.choice(classes**2, rows, p=joint.ravel()), classes)
        found = scores_with_intervals(*sample, range(classes))
        intervals = found["intervals"] | found["per_class"][classes - 1]["intervals"]
        for name, (low, high) in intervals.items():
            covered[name] += (low <= truth[name] <= high) / trials

    assert min(covered.values()) > 0.91, covered
    assert 0.935 < np.mean(list(covered.values())) < 0.985, covered


def test_a_few_right_answers_prove_no_certainty():
    label_ids = np.arange(10) % 2
    found = scores_with_intervals(label_ids, label_ids, "ab")
    expected = stats.binomtest(10, 10).proportion_ci(method="wilson")
    assert found["intervals"]["accuracy"] == pytest.approx(list(expected))
    assert found["intervals"]["macro_f1"][0] < 0.8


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
    accuracies, _ = calibration_curve(boastful, confidence, n_bins=BINS)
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
