"""A search's folder: tune.json, the best run so far, and the run of the trial under way."""

import dataclasses
from typing import Any, Self

from bert_tf.artifacts import storage
from bert_tf.artifacts.folders import RUN, SEARCH
from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.errors import UsageError
from bert_tf.training.state import STATE_FOLDER
from bert_tf.tuning.trials import Trial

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
