"""The run folder: what was asked, how it went, and the best weights. Self-contained and movable."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
from collections.abc import Iterator
from typing import Any, Self

from bert_tf import __version__
from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import RUN
from bert_tf.artifacts.metadata import RunMetadata
from bert_tf.artifacts.stored_model import WEIGHTS_FILE, StoredModel, TextHashes, find_model
from bert_tf.artifacts.task import Task
from bert_tf.errors import UsageError
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.config import BertConfig
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.safetensors_file import read_safetensors, write_safetensors
from bert_tf.pretrained.sources import CONFIG_FILE, Pretrained, read_config
from bert_tf.pretrained.weights import (
    Tensors,
    classifier_tensors,
    fingerprint,
    load_encoder,
    load_head,
)
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices
from bert_tf.training.state import STATE_FOLDER

_PACKAGES = ("tensorflow", "tensorflow-tpu", "tensorflow-text", "keras", "numpy")
_IDENTITY = {  # Keys of run.json that a resumed run must share, beside the recipe.
    "data_sha256": "the data",
    "init_sha256": "the weights of --init_checkpoint",
    "problem_type": "the kind of label",
    "labels": "the labels",
    "max_seq_length": "max_seq_length",
    "pair": "the number of texts a row",
    "clean": "the cleaning",
    "truncation": "the truncation",
    "vocab_sha256": "the vocabulary",
}


@dataclasses.dataclass(frozen=True, repr=False)
class Run(StoredModel):
    config: BertConfig

    @classmethod
    def open(cls, folder: Any) -> Self:
        return cls.of(find_model(os.fspath(folder)))

    @classmethod
    def of(cls, model: StoredModel) -> Self:
        if model.export:
            raise UsageError(
                f"{model.folder} is an export. This command needs the run folder that it was "
                "made from."
            )
        return cls(model.folder, model.task, model.metadata, read_config(model.path(CONFIG_FILE)))

    @classmethod
    def begin(
        cls,
        task: Task,
        start: Pretrained,
        tensors: Tensors,
        options: TrainOptions,
        devices: Devices,
        **about_data: Any,
    ) -> Self:
        """A new run, in memory only until it is `claimed`."""
        metadata = RunMetadata(
            init_checkpoint=start.name,
            init_sha256=fingerprint(tensors),
            options=options,
            devices=devices.describe(),
            precision=devices.precision,
            versions=_versions(),
            **about_data,
        )
        return cls(options.output_dir, task, metadata, start.config)

    def updated(self, **changes: Any) -> Self:
        """With these fields of its metadata changed."""
        return dataclasses.replace(self, metadata=dataclasses.replace(self.metadata, **changes))

    def write_record(self) -> None:
        RUN.write(self.folder, self.record)

    def write_weights(self, model: BertClassifier) -> None:
        write_safetensors(classifier_tensors(model), self.path(WEIGHTS_FILE))

    def new_model(self, precision: str) -> BertClassifier:
        """With a fresh head, and the encoder still to be loaded."""
        options, width = self.metadata.options, self.task.target.width
        config = self.config.with_dropout(options.dropout)
        return BertClassifier(
            config, width, precision, options.head, options.seed, "zeros", options.dropout
        )

    def load_model(self, precision: str = "float32") -> BertClassifier:
        path = self.weights_path()
        model, tensors = self.new_model(precision), read_safetensors(path)
        load_encoder(model.encoder, tensors, path)
        load_head(model, tensors, path)
        return model


def open_run(path: str, progress: Progress) -> Run:
    """For a command that will use its weights."""
    run = Run.open(path)
    run.warn_of_state(progress)
    return run


@contextlib.contextmanager
def claimed(wanted: Run, text_hashes: TextHashes, devices: Devices) -> Iterator[Run]:
    """Takes a folder for a new run, or the same run again, but never another's.

    Yields the run as stored, and holds the folder meanwhile. Only the chief writes.
    """
    folder = wanted.folder
    if storage.GLOB_CHARACTERS.intersection(storage.absolute(folder)):
        raise UsageError(
            f"TensorFlow reads * ? [ ] and \\ in {storage.absolute(folder)} as a pattern, and "
            "could not resume there. Choose another --output_dir."
        )
    with writing.locked(folder) if devices.is_chief else contextlib.nullcontext():
        if devices.is_chief and not _has_progress(folder):
            _write_new(wanted, text_hashes)
        devices.from_each_worker(0)  # The others wait until the chief has written.
        if min(devices.from_each_worker(RUN.is_at(folder))) == 0:
            raise UsageError(
                f"Not every worker can see {folder}. --output_dir must be one folder that all "
                "share, such as a network mount or a bucket."
            )
        run = Run.open(folder)
        _check_same(run, wanted)
        yield run


def _has_progress(folder: str) -> bool:
    """A run that failed before saving anything has nothing to lose, and may change its options."""
    return bool(
        RUN.replaceable_files(folder)
        and (RUN.read(folder)["best"] or storage.list_folder(storage.join(folder, STATE_FOLDER)))
    )


def _write_new(run: Run, text_hashes: TextHashes) -> None:
    # run.json comes first, so that a folder left half written is still known to be ours.
    run.write_record()
    for name in RUN.replaceable_files(run.folder):
        if name != RUN.description:
            storage.remove(run.path(name))
    run.task.write_files(run.folder)
    writing.write_json(run.path(CONFIG_FILE), dataclasses.asdict(run.config))
    run.write_text_hashes(text_hashes)


def _check_same(stored: Run, wanted: Run) -> None:
    recipe, there, here = stored.metadata.options.recipe, stored.record, wanted.record
    differences = [
        f"--{name} ({recipe[name]} there, {value} now)"
        for name, value in wanted.metadata.options.recipe.items()
        if recipe[name] != value
    ]
    differences += [what for key, what in _IDENTITY.items() if there[key] != here[key]]
    rate = stored.metadata.options.dropout
    if not differences and stored.config.with_dropout(rate) != wanted.config.with_dropout(rate):
        differences.append("the model's config")
    if differences:
        raise UsageError(
            f"{stored.folder} holds a different run. It differs in {', '.join(differences)}. "
            "Choose another --output_dir, or delete that folder."
        )


def _versions() -> dict[str, str]:
    installed = (next(iter(importlib.metadata.distributions(name=n)), None) for n in _PACKAGES)
    found = {
        name: package.version for name, package in zip(_PACKAGES, installed, strict=True) if package
    }
    return {"python": platform.python_version(), "bert-tf": __version__, **found}
