"""Puts a classifier's training task and devices together into a run."""

import contextlib
import dataclasses
import gc
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from bert_tf.artifacts import storage
from bert_tf.artifacts.stored_model import TextHashes
from bert_tf.artifacts.task import Task
from bert_tf.data.dataset import Dataset
from bert_tf.data.examples import Examples
from bert_tf.data.labels import checked_labels
from bert_tf.data.reference import Reference
from bert_tf.data.sampler import training_sampler
from bert_tf.errors import UsageError
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.heads import ExitsHead
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.sources import Pretrained
from bert_tf.pretrained.weights import (
    HEAD_BIAS,
    Tensors,
    has_head_of,
    load_encoder,
    load_head_rows,
    load_word_transform,
)
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices
from bert_tf.training.label_words import LabelWords
from bert_tf.training.loop import Loop, Pruner
from bert_tf.training.recipe import choose_recipe
from bert_tf.training.run import Run, claimed
from bert_tf.training.selection import BestWeights
from bert_tf.training.step import Loss


@dataclasses.dataclass(frozen=True)
class TrainingTask:
    """All that differs between one way to train a classifier and another."""

    dataset: Dataset
    # The model.
    start: Pretrained
    drops_head: str | None  # Why a head among those weights is not for this task.
    # The batches.
    train: Examples
    data_sha256: Mapping[str, str]
    text_hashes: np.ndarray
    loss: Loss
    # The evaluation, which the data set's target scores.
    dev: Examples | None
    # A teacher's logits for examples. They stand in for the labels.
    teach: Callable[[Examples], np.ndarray] | None = None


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


def check_vocabulary(task: Task, folder: str, pretrained: Pretrained) -> None:
    text = task.text
    if text.vocabulary != pretrained.vocabulary:
        raise UsageError(
            f"{folder} was made with another vocabulary ({len(text.vocabulary.tokens):,} "
            f"tokens, sha256 {text.vocabulary.sha256[:8]}) than that of {pretrained.name} "
            f"({len(pretrained.vocabulary.tokens):,}, {pretrained.vocabulary.sha256[:8]}). "
            f"Make the records again with --init_checkpoint {pretrained.name}."
        )


def check_compatible(
    task: Task, folder: str, pretrained: Pretrained, options: TrainOptions
) -> None:
    check_vocabulary(task, folder, pretrained)
    text, again = task.text, "Make the records again with"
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
    if task.dev is None and options.follows_dev:
        raise UsageError(
            "--early_stopping_patience and --schedule plateau go by the dev score. "
            "Make records with a dev split."
        )
    tensors = start.read_tensors(progress)
    recipe = choose_recipe(dataset.task, task.train, task.dev, start, tensors, options)
    options = recipe.options
    wanted = Run.begin(
        dataset.task.with_template(recipe.template),
        start,
        tensors,
        options,
        devices,
        data_dir=storage.absolute(dataset.folder),
        data_sha256=task.data_sha256,
        counts={split: n for split, n in dataset.counts.items() if split in task.data_sha256},
        has_unlisted_texts=not len(task.text_hashes),
        default_preset=recipe.default_preset,
        dev_chooses=recipe.dev_chooses,
    )
    with devices.strategy.scope():
        # Before the folder is claimed, so that bad weights leave nothing behind.
        model, is_kept = _initial_model(wanted, task, tensors, devices, progress)
        del tensors
    inherited = start.read_text_hashes()
    _warn_of_seen_rows(dataset, inherited, start.name, progress)
    with claimed(wanted, task.text_hashes, inherited, devices) as run:
        if run.metadata.finished:
            progress.note(f"{run.folder} is already finished. Nothing to do.")
        else:
            train = task.train.with_labels(task.teach(task.train)) if task.teach else task.train
            train = train.in_template(run.task.text)
            dev = task.dev and task.dev.in_template(run.task.text)
            sampler = training_sampler(train, run.task, options)
            for note in recipe.notes:
                progress.note(note)
            words = None
            if options.head == "label_words" and not task.teach:
                words = LabelWords(run, model, train, is_kept, options, devices, progress)
            loop = Loop(model, task.loss, sampler, options, devices, progress)
            if words and not loop.step:
                run = words.begin(run)
                if devices.is_chief:
                    run.write_record()
            if isinstance(model.head, ExitsHead) and task.teach and not loop.step:
                for layer in (*model.head.exits, model.logits):  # Or tags would start at even odds.
                    layer.bias.assign(train.labels.mean(axis=0))
            progress.note(
                f"{loop.beginning}: {len(train):,} examples, {len(run.task.labels)} labels, "
                f"{loop.schedule.total_steps:,} steps of {options.train_batch_size}, preset "
                f"{options.preset}, peak rate {options.learning_rate:g}, from {start.name}"
            )
            reference = Reference.of(task.train)
            best = BestWeights(
                run, model, train, dev, reference, options, devices, progress, bool(task.teach)
            )
            finished = loop.train(best, prune, words.averaged if words else contextlib.nullcontext)
            run = best.run.updated(finished=finished, history=best.history)
            if devices.is_chief:
                run.write_record()
        devices.from_each_worker(0)  # No worker leaves, or reads the weights, before that.
    return run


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
) -> tuple[BertClassifier, np.ndarray]:
    """Also, for each label, whether its weights are those of the checkpoint's head."""
    model, source = run.new_model(devices.precision), task.start.name
    load_encoder(model.encoder, tensors, source)
    if run.metadata.options.head == "label_words":
        load_word_transform(model, tensors, source)
    if task.train.label_ids is not None:
        model.logits.bias.assign(run.task.target.initial_bias(task.train.label_ids))
    rows = np.full(model.num_labels, -1)
    if HEAD_BIAS in tensors:
        labels = task.start.head_labels or run.task.labels
        fits = has_head_of(model, tensors) and len(tensors[HEAD_BIAS]) == len(labels)
        if reason := task.drops_head or (None if fits else "it has another shape or --head"):
            progress.warn(f"The head of {source} is dropped, since {reason}. A new one is trained.")
        else:
            rows = pd.Index(labels).get_indexer(run.task.labels)
            load_head_rows(model, tensors, rows, source, run.task.target.activation == "softmax")
            if new := [label for label, row in zip(run.task.labels, rows, strict=True) if row < 0]:
                progress.note(
                    f"The head of {source} is kept for {(rows >= 0).sum():,} labels. New: "
                    f"{', '.join(new[:10])}."
                )
    if (frozen := run.metadata.options.freeze_layers) is not None:
        if frozen > run.config.num_hidden_layers:
            raise UsageError(
                f"--freeze_layers is too high: {source} has {run.config.num_hidden_layers} layers."
            )
        model.encoder.freeze(frozen)
    return model, rows >= 0
