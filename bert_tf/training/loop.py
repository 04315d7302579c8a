"""The outer loop: train, validate, save, and stop when asked.

Orbit's Controller is not used for this, because it prints and cannot stop early.
"""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import tensorflow as tf

from bert_tf.artifacts import storage
from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.data.batches import BatchPlan, replica_batches
from bert_tf.data.sampler import Sampler
from bert_tf.errors import Stopped, UsageError, explained
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.weights import Model
from bert_tf.progress import Progress
from bert_tf.signals import deferred_signals
from bert_tf.training.devices import Devices
from bert_tf.training.optimization import Optimizer, Schedule, next_multiple
from bert_tf.training.state import ResumeState
from bert_tf.training.step import Loss, Trainer

Pruner = Callable[[Sequence[HistoryEntry]], bool]  # Whether to give up, by the history so far.

LOGS_FOLDER = "logs"
_ACCELERATOR_STEPS_PER_CALL = 50


class DivergedError(UsageError):
    """A search goes on after this one."""


class Validation(Protocol):
    """A training task's own part of the loop."""

    selection_score: str
    history: tuple[HistoryEntry, ...]

    def validate(self, entry: HistoryEntry) -> None:
        """Scores the model, adds the entry to the history, and stores what is to be kept."""


class Loop:
    """It stands at `step`, after any state in --output_dir has been restored."""

    def __init__(
        self,
        model: Model,
        loss: Loss,
        sampler: Sampler,
        options: TrainOptions,
        devices: Devices,
        progress: Progress,
    ) -> None:
        self._options, self._devices, self._progress = options, devices, progress
        self._logs_folder = storage.join(options.output_dir, LOGS_FOLDER)
        size, parts = options.train_batch_size, options.gradient_accumulation_steps
        with devices.strategy.scope():
            self.schedule = Schedule(sum(sampler.shard_steps(size)), options)
            optimizer = Optimizer(model, options)
            self._state = ResumeState(options.output_dir, model, optimizer)
            self._state.restore()
        self.step = int(optimizer.step.numpy())
        if len(set(devices.from_each_worker(self.step))) > 1:
            raise UsageError(
                "The workers see different checkpoints. All must share one --output_dir."
            )
        if devices.is_chief:
            self._state.remove_leftovers()
        plan = BatchPlan.fitting(sampler.lengths, size, devices.replicas, parts, devices.use_xla)
        batches = devices.distributed(functools.partial(replica_batches, sampler, plan, self.step))
        self._trainer = Trainer(
            model, loss, optimizer, batches, plan, self.schedule, devices, options
        )
        self._losses, self._steps, self._seconds = 0.0, 0, 0.0  # Since the last score.

    @property
    def beginning(self) -> str:
        return f"Resuming at step {self.step}" if self.step else "Starting"

    def train(
        self,
        validation: Validation,
        prune: Pruner | None = None,
        as_scored: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext,
    ) -> bool:
        """Whether it came to its end, and was not pruned. It validates inside `as_scored`."""
        total, is_pruned, devices = self.schedule.total_steps, False, self._devices
        validation.history = tuple(x for x in validation.history if x.step <= self.step)
        self._logs = tf.summary.create_noop_writer()
        if devices.is_chief:
            self._logs = tf.summary.create_file_writer(self._logs_folder)
        with (
            deferred_signals() as received,
            self._progress.bar("Training", total, "steps", self.step) as advance,
        ):
            goes_on = self.schedule.follow(validation.history, validation.selection_score)
            while self.step < total and goes_on and not is_pruned:
                evaluation = self.schedule.next_evaluation(self.step)
                save = min(
                    evaluation, next_multiple(self.step, self._options.save_checkpoints_steps)
                )
                self._train(count := min(save - self.step, self._steps_per_call()))
                advance(count, f"loss {self._losses / self._steps:.3f}")
                if self.step == evaluation:
                    with as_scored():
                        self._validate(validation)
                    goes_on = self.schedule.follow(validation.history, validation.selection_score)
                    is_pruned = bool(prune and self.step < total and prune(validation.history))
                signal_number = max(devices.from_each_worker(received()))
                if (self.step == save or signal_number) and devices.is_chief:
                    self._state.save()
                if signal_number:
                    devices.from_each_worker(self.step)  # The others wait for the chief's save.
                    raise Stopped(
                        f"Saved at step {self.step} of {total}. The same command resumes the run.",
                        signal_number,
                    )
        if self.step < total and not is_pruned:
            self._progress.note(f"Stopped early at step {self.step}: the dev score has stalled.")
        with explained("write", self._logs_folder):
            self._logs.close()
        return not is_pruned

    def _steps_per_call(self) -> int:
        usual = 1 if self._devices.kind == "CPU" else _ACCELERATOR_STEPS_PER_CALL
        return self._options.iterations_per_loop or usual

    def _train(self, count: int) -> None:
        started = time.perf_counter()
        loss_sum = self._trainer.train(tf.constant(count))["loss_sum"]
        self._seconds += time.perf_counter() - started
        self._losses += loss_sum
        self._steps += count
        self.step += count
        check_finite(loss_sum, self.step, self._options)
        rate = self.schedule.learning_rate(self.step - 1)
        self._log("train", {"loss": loss_sum / count, "learning_rate": rate})

    def _validate(self, validation: Validation) -> None:
        entry = HistoryEntry(
            self.step,
            epoch=round(self.step / self.schedule.epoch_steps, 2),
            train_loss=self._losses / self._steps,
            examples_per_second=self._steps * self._options.train_batch_size / self._seconds,
        )
        self._losses, self._steps, self._seconds = 0.0, 0, 0.0
        validation.validate(entry)
        self._log("dev", validation.history[-1].dev)

    def _log(self, group: str, values: Mapping[str, Any]) -> None:
        with explained("write", self._logs_folder), self._logs.as_default(self.step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)


def check_finite(value: float, step: int, options: TrainOptions) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"Training has diverged by step {step}: its numbers are no longer finite. The "
            f"likely cause is that --learning_rate {options.learning_rate:g} is too high. "
            "Lower it, or try --precision float32."
        )
