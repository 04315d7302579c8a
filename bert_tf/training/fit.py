"""Puts a training task and devices together into a run."""

import dataclasses
import functools
import gc
from collections.abc import Callable, Mapping

import numpy as np

from bert_tf.artifacts import storage
from bert_tf.artifacts.folders import RUN
from bert_tf.artifacts.stored_model import TextHashes
from bert_tf.artifacts.task import Task
from bert_tf.data.batches import BatchPlan, replica_batches
from bert_tf.data.dataset import Dataset
from bert_tf.data.examples import Examples
from bert_tf.data.labels import checked_labels
from bert_tf.data.sampler import epoch_size, training_sampler
from bert_tf.errors import UsageError
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.options.train import NEW_LAYER_RATE, TrainOptions
from bert_tf.pretrained.sources import Pretrained
from bert_tf.pretrained.weights import HEAD_BIAS, Tensors, has_head_of, load_encoder, load_head
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices
from bert_tf.training.evaluator import Evaluator
from bert_tf.training.loop import Loop, Pruner
from bert_tf.training.optimization import Optimizer, Schedule
from bert_tf.training.run import Run, claimed
from bert_tf.training.state import ResumeState
from bert_tf.training.step import Loss, Trainer

_SAMPLE_WITHOUT_DEV = 128


@dataclasses.dataclass(frozen=True)
class TrainingTask:
    """All that differs between one kind of training and another."""

    dataset: Dataset
    # The model.
    start: Pretrained
    drops_head: str | None  # Why a head among those weights is not for this task.
    # The batches.
    train: Examples
    data_sha256: Mapping[str, str]
    text_hashes: np.ndarray
    # The loss. It is built under the strategy, where it may make a model of its own.
    build_loss: Callable[[Devices], Loss]
    # The evaluation, which the data set's target scores.
    dev: Examples | None


def fit(
    task: TrainingTask,
    options: TrainOptions,
    devices: Devices,
    progress: Progress,
    prune: Pruner | None = None,
) -> Run:
    """Trains, or resumes."""
    with devices.failures_explained():
        run = _fit(task, options, devices, progress, prune)
    gc.collect()  # Reference cycles hold the model and its moments.
    if run.metadata.finished:
        run.warn_of_state(progress)
    return run


def check_compatible(
    task: Task, folder: str, pretrained: Pretrained, options: TrainOptions
) -> None:
    text, again = task.text, "Make the records again with"
    if text.vocabulary != pretrained.vocabulary:
        raise UsageError(
            f"{folder} was made with another vocabulary ({len(text.vocabulary.tokens):,} "
            f"tokens, sha256 {text.vocabulary.sha256[:8]}) than that of {pretrained.name} "
            f"({len(pretrained.vocabulary.tokens):,}, {pretrained.vocabulary.sha256[:8]}). "
            f"{again} --init_checkpoint {pretrained.name}."
        )
    if options.max_seq_length not in (None, text.max_seq_length):
        raise UsageError(
            f"{folder} has max_seq_length {text.max_seq_length}, not "
            f"{options.max_seq_length}. {again} that length, or leave the flag out."
        )
    if options.labels and checked_labels(options.labels) != task.labels:
        raise UsageError(
            f"{folder} has the labels {','.join(task.labels)}. "
            f"{again} --labels, or leave the flag out."
        )
    if text.pair and text.vocabulary.second_segment_id >= pretrained.config.type_vocab_size:
        raise UsageError(f"{pretrained.name} has one segment type, so it cannot read pairs.")
    text.vocabulary.lower_case(options.do_lower_case)
    pretrained.check_length(text.max_seq_length)


def _fit(
    task: TrainingTask,
    options: TrainOptions,
    devices: Devices,
    progress: Progress,
    prune: Pruner | None,
) -> Run:
    dataset, start = task.dataset, task.start
    if task.dev is None and (options.early_stopping_patience or options.schedule == "plateau"):
        raise UsageError(
            "--early_stopping_patience and --schedule plateau go by the dev score. "
            "Make records with a dev split."
        )
    tensors, size = start.read_tensors(), epoch_size(task.train, dataset.task, options)
    tags = sum(x.width for x, _, _ in dataset.task.target.parts if x.activation == "sigmoid")
    options = options.with_preset(_preset(options), size, start.config.num_hidden_layers, tags)
    if tags:
        rate = options.head_learning_rate or max(NEW_LAYER_RATE, options.learning_rate)
        options = dataclasses.replace(options, head_learning_rate=rate)
    parent = start.run
    wanted = Run.begin(
        dataset.task,
        start,
        tensors,
        options,
        devices,
        data_dir=storage.absolute(dataset.folder),
        data_sha256=task.data_sha256,
        counts={split: n for split, n in dataset.counts.items() if split in task.data_sha256},
        has_unlisted_texts=not len(task.text_hashes),
    )
    with devices.strategy.scope():
        # Before the folder is claimed, so that bad weights leave nothing behind.
        model = _initial_model(wanted, task, tensors, devices, progress)
        del tensors
        loss = task.build_loss(devices)
    inherited = parent.text_hashes() if parent else {}
    _warn_of_seen_rows(dataset, inherited, start.name, progress)
    clean = dataset.task.text.clean
    own = np.concatenate([task.text_hashes, inherited.get(clean, task.text_hashes[:0])])
    with claimed(wanted, {**inherited, clean: own}, devices) as run:
        if run.metadata.finished:
            progress.note(f"{run.folder} is already finished. Nothing to do.")
        else:
            loop, step = _build_loop(run, task, model, loss, options, devices, progress)
            run = loop.train_from(step, prune)
            if devices.is_chief:
                run.write_record()
        devices.from_each_worker(0)  # No worker leaves, or reads the weights, before that.
    return run


def _preset(options: TrainOptions) -> str:
    if options.preset:
        return options.preset
    if options.learning_rate:  # A rate from a paper or a script is meant for every layer.
        return "plain"
    is_resumed = RUN.is_at(options.output_dir)
    return RUN.read(options.output_dir)["default_preset"] if is_resumed else "default"


def _warn_of_seen_rows(
    dataset: Dataset, inherited: TextHashes, parent: str, progress: Progress
) -> None:
    if (known := inherited.get(dataset.task.text.clean)) is not None:
        for split in ("dev", "test"):
            if seen := np.isin(dataset.text_hashes(split), known).sum():
                progress.warn(
                    f"{parent} was trained on {seen:,} rows of {split}, which flatters its score."
                )


def _initial_model(
    run: Run, task: TrainingTask, tensors: Tensors, devices: Devices, progress: Progress
) -> BertClassifier:
    model, source = run.new_model(devices.precision), task.start.name
    load_encoder(model.encoder, tensors, source)
    if task.train.label_ids is not None:
        model.logits.bias.assign(run.task.target.initial_bias(task.train.label_ids))
    if HEAD_BIAS in tensors:
        misfit = None if has_head_of(model, tensors) else "it has another shape or --head"
        if reason := task.drops_head or misfit:
            progress.warn(f"The head of {source} is dropped, since {reason}. A new one is trained.")
        else:
            load_head(model, tensors, source)
    if (frozen := run.metadata.options.freeze_layers) is not None:
        if frozen > run.config.num_hidden_layers:
            raise UsageError(
                f"--freeze_layers is too high: {source} has {run.config.num_hidden_layers} layers."
            )
        model.encoder.freeze(frozen)
    return model


def _build_loop(
    run: Run,
    task: TrainingTask,
    model: BertClassifier,
    loss: Loss,
    options: TrainOptions,
    devices: Devices,
    progress: Progress,
) -> tuple[Loop, int]:
    """The loop, and the step that it goes on from."""
    train = task.train
    sampler = training_sampler(train, run.task, options)
    with devices.strategy.scope():
        schedule = Schedule(sampler.epoch_size, options)
        optimizer = Optimizer(model, options)
        state = ResumeState(run.folder, model, optimizer)
        resumed = state.restore()
    step = int(optimizer.step.numpy())
    if len(set(devices.from_each_worker(step))) > 1:
        raise UsageError("The workers see different checkpoints. All must share one --output_dir.")
    if devices.is_chief:
        state.remove_leftovers()

    parts = options.gradient_accumulation_steps
    plan = BatchPlan.fitting(
        train.lengths, options.train_batch_size, devices.replicas, parts, devices.use_xla
    )
    batches = devices.strategy.distribute_datasets_from_function(
        functools.partial(replica_batches, sampler, plan, step)
    )
    trainer = Trainer(model, loss, optimizer, batches, plan, schedule, devices, options)
    sample = np.unique(np.linspace(0, len(train) - 1, _SAMPLE_WITHOUT_DEV, dtype=int))
    evaluator = Evaluator(model, task.dev or train.take(sample), options.eval_batch_size, devices)
    progress.note(
        f"{'Resuming at step ' + str(step) if resumed else 'Starting'}: {len(train):,} examples, "
        f"{len(run.task.labels)} labels, {schedule.total_steps:,} steps of "
        f"{options.train_batch_size}, preset {options.preset}, peak rate "
        f"{options.learning_rate:g}, from {run.metadata.init_checkpoint}"
    )
    has_dev = task.dev is not None
    loop = Loop(
        run, model, trainer, evaluator, has_dev, state, schedule, devices, options, progress
    )
    return loop, step
