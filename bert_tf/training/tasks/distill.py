"""Training a student on a teacher's answers. It starts as the teacher's lowest layers."""

import dataclasses
import functools
import gc
from typing import NamedTuple

import numpy as np
import pandas as pd

from bert_tf.artifacts import storage
from bert_tf.data.dataset import Dataset, open_own_records
from bert_tf.data.examples import Examples
from bert_tf.data.texts import open_texts
from bert_tf.data.unlabelled import HashedTexts, unlabelled_chunks
from bert_tf.errors import UsageError
from bert_tf.options.distill import DistillOptions
from bert_tf.pretrained.sources import Pretrained, find_pretrained
from bert_tf.pretrained.weights import Tensors, lowest_layers
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices, connect
from bert_tf.training.early_exit import with_exits
from bert_tf.training.evaluator import Evaluator
from bert_tf.training.fit import TrainingTask, check_compatible, fit
from bert_tf.training.losses import teacher_losses
from bert_tf.training.ngrams import fit_ngrams
from bert_tf.training.run import Run, open_run
from bert_tf.training.tasks.classify import examples_with_text


class Taught(NamedTuple):
    teacher: Run
    student: Run
    dataset: Dataset
    teacher_logits: np.ndarray  # For the dev examples that have text.


def train_student(options: DistillOptions, progress: Progress) -> Taught:
    devices = connect(options.for_training(), progress)
    teacher = open_run(options.model, progress)
    if storage.is_among(options.output_dir, [teacher.folder]):
        raise UsageError("--output_dir is the teacher's own folder. Choose another.")
    start, dataset = initial_student(teacher, options.layers), _open_records(teacher, options)
    labelled, target = examples_with_text(dataset, "train", progress), dataset.task.target
    task = _distillation_task(teacher, start, dataset, labelled, options, devices, progress)
    own_head = {
        "head": teacher.metadata.options.head,
        "template": teacher.task.text.template.pattern,
    }
    training = options.for_training(
        **(own_head if options.layers else {"head": "exits"}),
        data_dir=task.dataset.folder,
        preset="default",
        bottom_rate_share=1,
        dropout=0,
    )
    check_compatible(task.dataset.task, task.dataset.folder, task.start, training)
    student = fit(task, training, devices, progress)
    assert task.dev and task.teach
    logits = task.teach(task.dev)
    if not options.layers:
        table = fit_ngrams(labelled, target, options.seed) if target.has_confidence else None
        student = with_exits(student, teacher, logits, table, task.dev, options, devices, progress)
    return Taught(teacher, student, task.dataset, logits)


def _distillation_task(
    teacher: Run,
    start: Pretrained,
    dataset: Dataset,
    labelled: Examples,
    options: DistillOptions,
    devices: Devices,
    progress: Progress,
) -> TrainingTask:
    train = labelled.with_labels(None)
    data_sha256 = {split: dataset.sha256[split] for split in ("train", "dev")}
    text_hashes = dataset.text_hashes("train")
    if options.unlabelled_file is not None:
        more, more_hashes = _read_unlabelled(dataset, options, progress)
        train, text_hashes = Examples.join([train, more]), np.append(text_hashes, more_hashes)
        if len(more):  # Hashed as records would be, which give unlabelled examples the id 0.
            data_sha256["unlabelled"] = more.with_labels(np.zeros(len(more), np.int32)).sha256

    def teach(examples: Examples) -> np.ndarray:
        progress.note(f"Asking the teacher about {len(examples):,} texts.")
        with devices.failures_explained():
            logits = _logits(teacher, examples, options.eval_batch_size, devices)
        gc.collect()  # Reference cycles hold the teacher.
        return logits

    return TrainingTask(
        dataset=dataset,
        start=start,
        drops_head=None,
        train=train,
        data_sha256=data_sha256,
        text_hashes=text_hashes,
        loss=functools.partial(teacher_losses, teacher.task.target),
        dev=examples_with_text(dataset, "dev", progress),
        teach=teach,
    )


def _logits(teacher: Run, examples: Examples, batch_size: int, devices: Devices) -> np.ndarray:
    with devices.strategy.scope():
        model = teacher.load_model(devices.precision)
    framed = examples.in_template(teacher.task.text)
    return Evaluator.of_logits(model, framed, batch_size, devices).outputs()


def initial_student(teacher: Run, layers: int | None) -> Pretrained:
    """With a given number of layers, it has the teacher's head too."""
    teacher.weights_path()
    whole, total = find_pretrained(teacher.folder), teacher.config.num_hidden_layers
    kept = layers or max(total // 2, 1)
    if kept >= total:
        raise UsageError(
            f"A student needs fewer layers than its teacher, and {teacher.folder} has {total}. "
            "Lower --layers."
        )

    def read_tensors() -> Tensors:
        tensors = lowest_layers(whole.read_tensors(), kept).items()
        return {name: x for name, x in tensors if layers or name.startswith("bert/")}

    config = dataclasses.replace(teacher.config, num_hidden_layers=kept)
    return dataclasses.replace(whole, found_config=config, read_stored=read_tensors)


def _open_records(teacher: Run, options: DistillOptions) -> Dataset:
    dataset = open_own_records(teacher, options.data_dir, "Give records with --data_dir.")
    teacher.task.check_same(dataset.task, dataset.folder, teacher.folder)
    if "dev" not in dataset.splits:
        raise UsageError(
            f"What a student loses is measured on dev, and {dataset.folder} has no dev split. "
            "Give records that have one with --data_dir."
        )
    # The student learns the teacher's logits, so it needs the teacher's scale for a number.
    return dataclasses.replace(
        dataset, task=dataclasses.replace(dataset.task, target=teacher.task.target)
    )


def _read_unlabelled(
    dataset: Dataset, options: DistillOptions, progress: Progress
) -> tuple[Examples, np.ndarray]:
    """Each text once, with its hash. None that is in a split: dev and test must stay unseen."""
    table, columns = open_texts(options.unlabelled_file, dataset.task, options, progress)
    held_out = dataset.text_hashes("dev", "test")
    chunks = unlabelled_chunks(table, columns, dataset.task.text, held_out, progress)
    texts = HashedTexts.join(list(chunks))
    repeated = pd.Index(texts.hashes).duplicated()
    repeated |= np.isin(texts.hashes, dataset.text_hashes("train"))
    progress.note(
        f"Learning from {(~repeated).sum():,} unlabelled texts, without {repeated.sum():,} repeats."
    )
    return texts.examples.where(~repeated), texts.hashes[~repeated]
