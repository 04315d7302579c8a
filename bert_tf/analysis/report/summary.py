"""What the figures of an evaluation mean, in sentences for the report and the terminal."""

import importlib.resources
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import yaml

from bert_tf.analysis.slices import RANKED_ROWS, Slice
from bert_tf.artifacts.stored_model import StoredModel
from bert_tf.metrics.calibration import ENOUGH_ROWS
from bert_tf.metrics.scores import CORRELATIONS, ERRORS, is_better

Metrics = Mapping[str, Any]  # metrics.json, or one of its `columns`.
Tone = Literal["plain", "advice", "warning"]

_NAMED = 3  # Of a list of labels or columns.
# A run stores its warning as English text, whose wording has varied between releases.
_COLLAPSE = re.compile(r"it predicts ['\"](?P<label>.*)['\"] for every text", re.S)
_COLLAPSE_CAUSES = {
    "cause_data": r"--learning_rate (?P<value>\S+) is too high for this data",
    "cause_rate": r"--learning_rate (?P<value>\S+) is too high",
    "cause_steps": r"(?P<value>\d+) steps are too few",
    "cause_balance": r"classes are very unequal",
}


class Finding(NamedTuple):
    text: str
    tone: Tone


def read_words(language: str) -> dict[str, str]:
    file = importlib.resources.files(__package__) / "templates" / f"{language}.yaml"
    return yaml.load(file.read_bytes(), yaml.BaseLoader)


def percent(share: float) -> str:
    """With more digits where rounding would claim perfection."""
    digits = math.ceil(-math.log10(1.9 * (1 - share))) - 2 if 0.9995 <= share < 1 - 1e-9 else 1
    return f"{share:.{digits}%}"


def number(value: float) -> str:
    """Three significant digits, without an exponent for a large one."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def formatted(value: float, score: str) -> str:
    if score in CORRELATIONS:
        return f"{value:.3f}"
    if score not in (*ERRORS, "bias"):
        return percent(value)
    return f"{value:#.3g}" if abs(value) < 99 else number(value)


def reported(metrics: Metrics) -> Metrics:
    """The figures that the report shows: those of the unseen rows, where only some are."""
    return {**metrics, **(metrics["unseen"] or {})}


def beats_baseline(metrics: Metrics) -> bool:
    name = metrics["main_score"]
    return all(is_better(name, end, metrics["baseline"]) for end in metrics["intervals"][name])


def only_label(metrics: Metrics) -> str | None:
    """The label that every row has, if they have no other."""
    labels = [label for label, x in metrics.get("per_class", {}).items() if x["support"]]
    return labels[0] if len(labels) == 1 and metrics["majority_accuracy"] == 1 else None


class Summary:
    """Sentences are plain text. A page escapes them whole, so a label can never become markup."""

    def __init__(self, language: str) -> None:
        self._language, self._words = language, read_words(language)

    def say(self, key: str, /, **values: Any) -> str:
        return self._words[key].format(**values)

    def of_evaluation(
        self, metrics: Metrics, slices: Mapping[str, list[Slice]], model: StoredModel
    ) -> list[Finding]:
        m = reported(metrics)
        return [
            *(Finding(self._stored_warning(x), "warning") for x in model.metadata.warnings),
            *self._score(m),
            *self._rows(metrics),
            *(self._columns(m, model) if "columns" in m else self._failures(m)),
            *self._slices(m, slices),
            *self._confidence(m),
        ]

    def of_column(self, m: Metrics) -> list[Finding]:
        return [*self._score(m), *self._failures(m), *self._confidence(m)]

    def _found(self, key: str, tone: Tone = "plain", /, **values: Any) -> Finding:
        return Finding(self.say(f"says_{key}", **values), tone)

    def _joined(self, *findings: Finding) -> Finding:
        return Finding(self.say("space").join(x.text for x in findings), findings[0].tone)

    def _listed(self, names: Sequence[str]) -> str:
        quoted = [self.say("quoted", name=name) for name in names[:_NAMED]]
        return self.say("comma").join(quoted) + self.say("and_more") * (len(names) > _NAMED)

    def _stored_warning(self, warning: str) -> str:
        if self._language == "en":
            return warning
        if not (collapse := _COLLAPSE.search(warning)):
            return self.say("says_stored_warning")
        rest = warning[collapse.end() :]
        causes = ((key, re.search(pattern, rest)) for key, pattern in _COLLAPSE_CAUSES.items())
        cause = next((self.say(key, **found.groupdict()) for key, found in causes if found), "")
        return self.say("says_collapsed", label=collapse["label"], cause=cause)

    def _score(self, m: Metrics) -> Iterator[Finding]:
        name = m["main_score"]
        score = _ranged(name, m[name], m["intervals"][name])
        parts = [self._found(name, **score)]
        if m["unseen_rows"]:
            parts.append(self._found("forecast", **score))
        fixed = "median" if name in ERRORS else "commonest"
        baseline = self._found(fixed, score=formatted(m["baseline"], name))
        if beats_baseline(m):
            yield self._joined(*parts, baseline)
            return
        yield self._joined(*parts)
        if label := only_label(m):
            yield self._found("one_label", "warning", label=label)
        else:
            yield self._joined(self._found("no_better", "warning"), baseline)

    def _rows(self, metrics: Metrics) -> Iterator[Finding]:
        """How far the rows can be trusted as a test."""
        name, total, unseen = metrics["main_score"], metrics["rows"], metrics["unseen_rows"]
        trained, dev = metrics["training_overlap"], metrics["dev_overlap"]
        if (unseen or total) < ENOUGH_ROWS:
            yield self._found("few_rows", "warning", rows=unseen or total)
        if metrics["unseen"]:
            values = {"name": self.say(name).lower(), "score": formatted(metrics[name], name)}
            yield self._found("overlap", "warning", seen=total - unseen, rows=unseen, **values)
        elif not unseen:
            yield self._found("all_dev" if dev and dev["rows"] == total else "all_seen", "warning")
        if unseen and not metrics["split"] and not (trained and dev):
            yield self._found("dev_unknown" if trained else "overlap_unknown")
        if metrics["rejected_rows"]:
            yield self._found("rejected", "warning", rows=metrics["rejected_rows"])

    def _failures(self, m: Metrics) -> Iterator[Finding]:
        if sizes := m.get("error_sizes"):
            most = next(each for each in sizes if each["share"] >= 0.9)
            if sizes[-1]["at_most"]:
                limits = {"limit": number(most["at_most"]), "largest": number(sizes[-1]["at_most"])}
                yield self._found("error_sizes", share=percent(most["share"]), **limits)
            low, high = m["intervals"]["bias"]
            if low > 0 or high < 0:
                yield self._found("too_high" if low > 0 else "too_low", by=number(abs(m["bias"])))
        if "per_class" in m:
            yield from self._label_failures(m)

    def _label_failures(self, m: Metrics) -> Iterator[Finding]:
        """By rows lost. The lowest F1 is often that of a label with one row."""
        labels = m["per_class"]
        right = {label: round(x["recall"] * x["support"]) for label, x in labels.items()}
        missed = {label: x["support"] - right[label] for label, x in labels.items()}
        extra = {label: x["predicted"] - right[label] for label, x in labels.items()}
        by_loss = sorted(labels, key=lambda label: -missed[label])
        if never := [x for x in by_loss if missed[x] and not labels[x]["predicted"]]:
            counts = {"count": len(never), "total": len(labels)}
            counts["rows"] = sum(missed[label] for label in never)
            yield self._found("never", "warning", labels=self._listed(never), **counts)
        parts, worst, overused = [], by_loss[0], max(labels, key=lambda label: extra[label])
        if missed[worst]:
            counts = {"count": missed[worst], "total": labels[worst]["support"]}
            parts.append(self._found("most_missed", label=worst, **counts))
        if extra[overused] and "exact_match" in m:
            parts.append(self._found("most_extra", label=overused, count=extra[overused]))
        if m["confusions"]:
            parts.append(self._found("confusion", **m["confusions"][0]))
        yield self._joined(*parts) if parts else self._found("no_mistakes")

    def _columns(self, m: Metrics, model: StoredModel) -> Iterator[Finding]:
        columns = m["columns"]
        if "exact_match" in m:
            yield self._found("every_column", score=percent(m["exact_match"]))
        if unproven := [name for name, each in columns.items() if not beats_baseline(each)]:
            counts = {"count": len(unproven), "total": len(columns)}
            yield self._found(
                "columns_no_better", "warning", names=self._listed(unproven), **counts
            )
        name, worst = max(columns.items(), key=lambda item: _weakness(item[1]))
        if _weakness(worst):
            score = worst["main_score"]
            values = _ranged(score, worst[score], worst["intervals"][score])
            yield self._found("weakest_column", column=name, name=self.say(score).lower(), **values)
        names = [str(part.target.column) for part in model.task.target.parts]
        if unscored := [name for name in names if name not in columns]:
            yield self._found(
                "unscored", "warning", count=len(unscored), names=self._listed(unscored)
            )

    def _slices(self, m: Metrics, slices: Mapping[str, list[Slice]]) -> Iterator[Finding]:
        name = m["main_score"]
        for column, groups in slices.items():
            ranked = [each for each in groups if each["rows"] >= RANKED_ROWS]
            if not ranked or not is_better(name, m[name], ranked[0][name]):
                continue
            worst, values = ranked[0], {"column": column, "name": self.say(name).lower()}
            values |= {"value": worst["name"] or self.say("empty_value"), "rows": worst["rows"]}
            values |= _ranged(name, worst[name], worst["interval"])
            parts = [
                self._found("worst_group", "warning" if worst["is_worse"] else "plain", **values)
            ]
            if not worst["is_worse"]:
                parts.append(self._found("may_be_chance"))
            if others := [
                x["name"] or self.say("empty_value") for x in ranked[1:] if x["is_worse"]
            ]:
                parts.append(self._found("worse_groups", names=self._listed(others)))
            yield self._joined(*parts)

    def _confidence(self, m: Metrics) -> Iterator[Finding]:
        """Nothing is claimed of rows that the model has seen, or of a handful."""
        if m["unseen_rows"] < ENOUGH_ROWS:
            return
        if calibration := m["calibration"]:
            claimed, achieved = (percent(calibration[x]) for x in ("mean_confidence", "accuracy"))
            parts = [self._found("calibration", claimed=claimed, achieved=achieved)]
            if worst := _least_calibrated(calibration["bins"]):
                claimed, achieved = (percent(worst[x]) for x in ("confidence", "accuracy"))
                values = {"rows": worst["rows"], "claimed": claimed, "achieved": achieved}
                parts.append(self._found("miscalibrated", **values))
            yield self._joined(*parts)
        if m["review"]:
            yield self._joint_review(m) if "columns" in m else self._review(m["review"])

    def _review(self, review: Metrics) -> Finding:
        plan, target = review["recommended"], review["target_accuracy"]
        values = {"target": percent(target), "best": percent(review["best_dev_accuracy"])}
        if not plan:
            return self._found("no_plan", "warning", **values)
        values |= _plan_values(plan) | {"dev": percent(plan["dev_accuracy"])}
        if plan["rows_accepted"] and plan["interval"][1] < target:
            key = "plan_fails" if plan["min_confidence"] else "no_review_fails"
            return self._joined(self._found(key, "warning", **values), self._found("why_missed"))
        if plan["rows_accepted"] < ENOUGH_ROWS:
            return self._found("few_accepted", "warning", **values)
        if plan["accuracy"] >= target:
            return self._found(
                "plan" if plan["min_confidence"] else "no_review", "advice", **values
            )
        return self._found("plan_near" if plan["min_confidence"] else "no_review_near", **values)

    def _joint_review(self, m: Metrics) -> Finding:
        if not (plan := m["review"]["recommended"]):
            reviews = {name: each["review"] for name, each in m["columns"].items()}
            lacking = [name for name, x in reviews.items() if not (x and x["recommended"])]
            return self._found("no_joint_plan", count=len(lacking), names=self._listed(lacking))
        if plan["rows_accepted"] < ENOUGH_ROWS:
            return self._found("few_accepted", "warning", **_plan_values(plan))
        key = "joint_plan" if plan["min_confidence"] else "joint_no_review"
        return self._found(key, **_plan_values(plan))


def _ranged(name: str, value: float, interval: Sequence[float]) -> dict[str, str]:
    figures = zip(("score", "low", "high"), (value, *interval), strict=True)
    return {key: formatted(figure, name) for key, figure in figures}


def _plan_values(plan: Metrics) -> dict[str, Any]:
    values = {"threshold": plan["min_confidence"], "rows": plan["rows_accepted"]}
    if plan["rows_accepted"]:
        values |= _ranged("accuracy", plan["accuracy"], plan["interval"])
    return values | {"coverage": percent(plan["coverage"])}


def _weakness(m: Metrics) -> float:
    """Errors in different units are compared by how much of the baseline's each leaves."""
    value = m[m["main_score"]]
    return value / (m["baseline"] or math.inf) if m["main_score"] in ERRORS else 1 - value


def _least_calibrated(bins: Iterable[Metrics]) -> Metrics | None:
    """The bin that misleads on most rows, of those off by five points and three standard errors."""

    def gap(each: Metrics) -> float:
        return abs(each["accuracy"] - each["confidence"])

    clear = [
        x
        for x in bins
        if x["rows"] >= ENOUGH_ROWS
        and gap(x) > max(0.05, 3 * math.sqrt(x["confidence"] * (1 - x["confidence"]) / x["rows"]))
    ]
    return max(clear, key=lambda each: each["rows"] * gap(each), default=None)
