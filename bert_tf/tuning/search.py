"""Searches for the training options that score best on dev, one ordinary run a trial."""

import dataclasses
import gc
from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import RUN, SEARCH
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
from bert_tf.training.state import STATE_FOLDER
from bert_tf.training.tasks.classify import classification_task, find_start
from bert_tf.tuning.trials import Trial, next_values, should_prune, trial_count

BEST_FOLDER = "best"


@dataclasses.dataclass
class SearchFolder:
    folder: str
    identity: dict[str, Any]  # What makes one search differ from another.
    trials: list[Trial]

    @classmethod
    def claim(cls, folder: str, identity: dict[str, Any]) -> Self:
        """A new search, or the same one again, but never another's files."""
        if not (names := SEARCH.replaceable_files(folder)):
            return cls(folder, identity, [])
        stored = SEARCH.read(folder)
        trials = [
            Trial(**trial | {"history": list(map(HistoryEntry.from_json, trial["history"]))})
            for trial in stored["trials"]
        ]
        if names == [SEARCH.description] and all(trial.state == "running" for trial in trials):
            return cls(folder, identity, [])  # Refused before it began, as for a wrong flag.
        if changed := [k for k, value in identity.items() if stored["search"].get(k) != value]:
            raise UsageError(
                f"{folder} holds a different search. It differs in {', '.join(changed)}. "
                "Choose another --output_dir, or delete that folder."
            )
        return cls(folder, identity, trials)

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state != "running"]

    @property
    def best(self) -> Trial | None:
        complete = [trial for trial in self.trials if trial.state == "complete"]
        return max(complete, key=lambda trial: trial.best.rank(trial.score), default=None)

    @property
    def best_path(self) -> str:
        return storage.join(self.folder, BEST_FOLDER)

    def trial_path(self, trial: Trial) -> str:
        return storage.join(self.folder, f"trial_{trial.number}")

    def write(self) -> None:
        trials = [
            vars(trial) | {"history": [entry.to_json() for entry in trial.history]}
            for trial in self.trials
        ]
        SEARCH.write(self.folder, {"search": self.identity, "trials": trials})

    def keep_only_best(self) -> None:
        """Follows `write`, and can be repeated, so a kill at any point loses nothing."""
        if (best := self.best) and RUN.is_at(path := self.trial_path(best)):
            storage.remove(storage.join(path, STATE_FOLDER))
            storage.remove(self.best_path)
            storage.move_folder(path, self.best_path)
        for trial in self.finished:
            storage.remove(self.trial_path(trial))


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
