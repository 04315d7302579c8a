"""Searches for the training options that score best on dev, one ordinary run a trial."""

import dataclasses
import gc
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bert_tf.artifacts import writing
from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.data.dataset import open_dataset
from bert_tf.errors import UsageError
from bert_tf.options.tune import SEARCHED, TuneOptions
from bert_tf.pretrained.weights import fingerprint
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices, connect
from bert_tf.training.fit import TrainingTask, fit
from bert_tf.training.loop import DivergedError
from bert_tf.training.run import Run
from bert_tf.training.tasks.classify import classification_task, find_start
from bert_tf.tuning.search_folder import SearchFolder
from bert_tf.tuning.trials import Trial, next_values, should_prune, trial_count


@dataclasses.dataclass(frozen=True, repr=False)
class Tuning:
    table: pd.DataFrame  # A row a trial: its values, `state` and best dev scores.
    best_trial: int
    best: Run

    def __repr__(self) -> str:
        return f"Tuning({len(self.table)} trials, best={self.best!r})"

    def __fspath__(self) -> str:
        return self.best.folder


def tune_options(options: TuneOptions, progress: Progress) -> Tuning:
    shared = options.for_trial(options.output_dir, {})
    devices = connect(shared, progress)
    if devices.workers > 1:
        raise UsageError("A search runs on one machine. Unset TF_CONFIG.")
    dataset = open_dataset(options.data_dir)
    if "dev" not in dataset.splits:
        raise UsageError(f"Trials are judged on dev. Make {dataset.folder} again with a dev split.")
    task = classification_task(dataset, find_start(dataset, shared), shared, progress)
    settings = {**shared.recipe, **options.space, "search": options.search}
    settings["preset"] = options.preset
    identity = {f"--{name}": value for name, value in settings.items()} | {
        "the data": [dataset.sha256["train"], dataset.sha256["dev"]],
        "the labels": list(dataset.task.labels),
        "the weights of --init_checkpoint": fingerprint(task.start.read_tensors()),
    }
    with writing.locked(options.output_dir):
        search = SearchFolder.claim(options.output_dir, identity)
        search.keep_only_best()
        total = max(trial_count(options), len(search.trials))
        while (done := len(search.finished)) < total:
            if done == len(search.trials):
                chosen, score = (
                    next_values(options, search.finished),
                    dataset.task.target.selection_score,
                )
                search.trials.append(Trial(done + 1, chosen, score=score))
                search.write()
            values = ", ".join(f"{name} {x:g}" for name, x in search.trials[-1].values.items())
            progress.note(f"Trial {done + 1} of {total}: {values}")
            _finish_trial(search, task, options, devices, progress)
            gc.collect()  # Reference cycles hold the model of a trial that diverged.
            search.write()
            search.keep_only_best()
    if (best := search.best) is None:
        raise UsageError("Every trial diverged. Lower --learning_rate, in a new --output_dir.")
    return Tuning(pd.DataFrame(map(_row, search.trials)), best.number, Run.open(search.best_path))


def _finish_trial(
    search: SearchFolder,
    task: TrainingTask,
    options: TuneOptions,
    devices: Devices,
    progress: Progress,
) -> None:
    trial = search.trials[-1]
    training = options.for_trial(search.trial_path(trial), trial.values)

    def prune(history: Sequence[HistoryEntry]) -> bool:
        trial.history = history
        return should_prune(options, search.finished, trial)

    try:
        run = fit(task, training, devices, progress, prune).metadata
        trial.state, trial.history = "complete" if run.finished else "pruned", run.history
        if not run.finished:
            progress.note(f"Trial {trial.number} is stopped: it trails the earlier ones.")
    except DivergedError:
        trial.state = "diverged"
        progress.warn(f"Trial {trial.number} has diverged. The search goes on.")


def _row(trial: Trial) -> dict[str, Any]:
    """The score that ranks trials comes first. Those that a diverged trial lacks become NaN."""
    dev = {trial.score: float("nan"), **trial.best.dev}
    scores = {f"dev_{name}": value for name, value in dev.items() if name != "loss"}
    values = {name: trial.values[name] for name in SEARCHED}
    row = {"trial": trial.number, **values, "state": trial.state, **scores}
    return row | {"best_epoch": trial.best.epoch or float("nan")}
