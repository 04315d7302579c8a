"""Which trial comes next, and which to stop early.

Optuna's study is rebuilt from the stored trials for each question. So a search needs no database,
may live in a bucket, and decides the same whether or not it was interrupted.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal

from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.errors import needing_extra
from bert_tf.options.tune import TuneOptions

with needing_extra("toolbox"):
    import optuna

_PRUNED_TRIALS = 12
_RANDOM_TRIALS, _UNPRUNED_TRIALS = 5, 3  # At the start, with too few scores to go by.
_UNPRUNED_HALF_EPOCHS = 2


@dataclasses.dataclass
class Trial:
    number: int  # From 1.
    values: dict[str, Any]
    state: Literal["running", "complete", "pruned", "diverged"] = "running"
    history: Sequence[HistoryEntry] = ()  # As in its run.json.
    score: str = "macro_f1"  # The target's, by which trials are ranked.

    @property
    def best(self) -> HistoryEntry:
        return max(self.history, key=lambda entry: entry.rank(self.score), default=HistoryEntry(0))

    @property
    def curve(self) -> dict[int, float]:
        """By half epochs, which unlike steps mean the same for every batch size."""
        return {round(2 * (entry.epoch or 0)): entry.dev[self.score] for entry in self.history}


def trial_count(options: TuneOptions) -> int:
    if options.search == "pruned" and len(options.space["learning_rate"]) > 1:
        return options.trials or _PRUNED_TRIALS
    return min(len(_grid(options)), options.trials or len(_grid(options)))


def next_values(options: TuneOptions, finished: Sequence[Trial]) -> dict[str, Any]:
    # Without a range of rates to draw from, a sampler would repeat itself.
    if options.search == "grid" or len(options.space["learning_rate"]) == 1:
        return _grid(options)[len(finished)]
    return _study(options, finished).ask(_distributions(options)).params


def should_prune(options: TuneOptions, finished: Sequence[Trial], trial: Trial) -> bool:
    if options.search == "grid":
        return False
    asked = _study(options, finished).ask()
    for step, score in trial.curve.items():
        asked.report(score, step)
    return asked.should_prune()


def _grid(options: TuneOptions) -> list[dict[str, Any]]:
    points = itertools.product(*options.space.values())
    return [dict(zip(options.space, point, strict=True)) for point in points]


def _distributions(options: TuneOptions) -> dict[str, optuna.distributions.BaseDistribution]:
    kinds, rates = optuna.distributions, options.learning_rate
    choices = {name: kinds.CategoricalDistribution(v) for name, v in options.space.items()}
    return {**choices, "learning_rate": kinds.FloatDistribution(min(rates), max(rates), log=True)}


def _study(options: TuneOptions, finished: Sequence[Trial]) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It announces each new study.
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=options.seed + len(finished)
        ),
        pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _UNPRUNED_HALF_EPOCHS),
    )
    optuna.logging.set_verbosity(verbosity)
    states = optuna.trial.TrialState
    study.add_trials(
        optuna.trial.create_trial(
            # A diverged trial counts as pruned with no score: the sampler ignores failed ones.
            state=states.COMPLETE if trial.state == "complete" else states.PRUNED,
            value=trial.best.dev[trial.score] if trial.state == "complete" else None,
            params=trial.values,
            distributions=_distributions(options),
            intermediate_values={} if trial.state == "diverged" else trial.curve,
        )
        for trial in finished
    )
    return study
