"""The run folder: what was asked, how it went, and the best weights. Self-contained and movable."""

import contextlib
import dataclasses
import functools
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np

from bert_tf import __version__
from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.exits import Blend
from bert_tf.artifacts.folders import RUN, FolderKind
from bert_tf.artifacts.metadata import RunMetadata
from bert_tf.artifacts.packages import installed_versions
from bert_tf.artifacts.stored_model import (
    NGRAMS_FILE,
    TEACHER_FILE,
    WEIGHTS_FILE,
    StoredModel,
    TextHashes,
    find_model,
    write_text_hashes,
)
from bert_tf.artifacts.target import Target
from bert_tf.artifacts.task import Task
from bert_tf.errors import UsageError
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.ngrams import Ngrams
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.safetensors_file import read_safetensors, write_safetensors
from bert_tf.pretrained.sources import CONFIG_FILE, Pretrained, read_config
from bert_tf.pretrained.weights import (
    Tensors,
    fingerprint,
    load_encoder,
    load_head,
    lowest_layers,
    model_tensors,
    without_masked_lm,
)
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices
from bert_tf.training.state import STATE_FOLDER

NGRAMS_TENSOR = "head/ngrams"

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
            init_sha256=fingerprint(without_masked_lm(tensors)),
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

    def with_target(self, target: Target) -> Self:
        return dataclasses.replace(self, task=dataclasses.replace(self.task, target=target))

    def write_record(self) -> None:
        RUN.write(self.folder, self.record)

    def write_weights(self, model: BertClassifier) -> None:
        write_safetensors(model_tensors(model), self.path(WEIGHTS_FILE))

    @property
    def answering_config(self) -> BertConfig:
        """A student keeps the layers above its last exit, so that another can be chosen."""
        if not (exits := self.metadata.exits):
            return self.config
        return dataclasses.replace(self.config, num_hidden_layers=exits.layers)

    def answering_tensors(self) -> Tensors:
        tensors = read_safetensors(self.weights_path())
        return (
            lowest_layers(tensors, self.metadata.exits.layers) if self.metadata.exits else tensors
        )

    def ngram_table(self) -> np.ndarray | None:
        """A student's, at the weight that its exits give it."""
        if not (exits := self.metadata.exits) or not exits.ngram_weight:
            return None
        return read_safetensors(self.student_path(NGRAMS_FILE))[NGRAMS_TENSOR] * exits.ngram_weight

    @property
    def teacher(self) -> "Run | None":
        """A student's own copy, if it passes hard texts on."""
        if not (exits := self.metadata.exits) or not exits.teacher_layers:
            return None
        options = dataclasses.replace(self.metadata.options, head=exits.teacher_head)  # type: ignore[arg-type]
        config = dataclasses.replace(self.config, num_hidden_layers=exits.teacher_layers)
        metadata = dataclasses.replace(self.metadata, options=options, exits=None)
        return _CopiedTeacher(self.folder, self.task, metadata, config)

    def new_model(self, precision: str) -> BertClassifier:
        """With a fresh head, and the encoder still to be loaded."""
        options, target, exits = self.metadata.options, self.task.target, self.metadata.exits
        return BertClassifier(
            self.answering_config.with_dropout(options.dropout),
            *(target.width, precision, options.head, options.seed, "zeros", options.dropout),
            mask_id=self.task.text.vocabulary.mask_id,
            blend=functools.partial(Blend, exits, target, keras.ops) if exits else None,
        )

    def load_model(self, precision: str = "float32") -> BertClassifier:
        path, tensors = self.weights_path(), self.answering_tensors()
        model = self.new_model(precision)
        load_encoder(model.encoder, tensors, path)
        load_head(model, tensors, path)
        del tensors
        if (table := self.ngram_table()) is not None:
            model.ngrams = Ngrams(table)
        if teacher := self.teacher:
            model.teacher = teacher.load_model(precision)
        return model


class _CopiedTeacher(Run):
    def weights_path(self) -> str:
        return self.student_path(TEACHER_FILE)


def open_run(path: str, progress: Progress) -> Run:
    """For a command that will use its weights."""
    run = Run.open(path)
    run.warn_of_state(progress)
    return run


@contextlib.contextmanager
def holding(folder: str, devices: Devices) -> Iterator[None]:
    """The chief keeps other writers out of a folder in which training can resume."""
    if storage.GLOB_CHARACTERS.intersection(storage.absolute(folder)):
        raise UsageError(
            f"TensorFlow reads * ? [ ] and \\ in {storage.absolute(folder)} as a pattern, and "
            "could not resume there. Choose another --output_dir."
        )
    with writing.locked(folder) if devices.is_chief else contextlib.nullcontext():
        yield


def await_description(kind: FolderKind, folder: str, devices: Devices) -> None:
    """The other workers wait until the chief has written it."""
    devices.from_each_worker(0)
    if min(devices.from_each_worker(kind.is_at(folder))) == 0:
        raise UsageError(
            f"Not every worker can see {folder}. --output_dir must be one folder that all "
            "share, such as a network mount or a bucket."
        )


@contextlib.contextmanager
def claimed(
    wanted: Run, text_hashes: np.ndarray, inherited: TextHashes, devices: Devices
) -> Iterator[Run]:
    """Takes a folder for a new run, or the same run again, but never another's.

    Yields the run as stored, and holds the folder meanwhile. Only the chief writes.
    """
    folder = wanted.folder
    with holding(folder, devices):
        if devices.is_chief and not has_progress(RUN, folder):
            # run.json comes first, so that a folder left half written is still known to be ours.
            wanted.write_record()
            for name in RUN.replaceable_files(folder):
                if name != RUN.description:
                    storage.remove(wanted.path(name))
            wanted.task.write_files(folder)
            writing.write_json(wanted.path(CONFIG_FILE), dataclasses.asdict(wanted.config))
            write_text_hashes(folder, wanted.task.text.clean, text_hashes, inherited)
        await_description(RUN, folder, devices)
        run = Run.open(folder)
        _check_same(run, wanted)
        yield run


def has_progress(kind: FolderKind, folder: str) -> bool:
    """A run that failed before saving anything has nothing to lose, and may change its options."""
    if not kind.replaceable_files(folder):
        return False
    stored, state = kind.read(folder), storage.list_folder(storage.join(folder, STATE_FOLDER))
    return bool(stored.get("best") or stored["finished"] or state)


def changed_flags(there: Mapping[str, Any], here: Mapping[str, Any]) -> list[str]:
    return [
        f"--{name} ({there[name]} there, {value} now)"
        for name, value in here.items()
        if there[name] != value
    ]


def check_no_differences(folder: str, differences: Sequence[str]) -> None:
    if differences:
        raise UsageError(
            f"{folder} holds a different run. It differs in {', '.join(differences)}. "
            "Choose another --output_dir, or delete that folder."
        )


def _check_same(stored: Run, wanted: Run) -> None:
    there, here = stored.record, wanted.record
    differences = changed_flags(stored.metadata.options.recipe, wanted.metadata.options.recipe)
    differences += [what for key, what in _IDENTITY.items() if there[key] != here[key]]
    rate = stored.metadata.options.dropout
    if not differences and stored.config.with_dropout(rate) != wanted.config.with_dropout(rate):
        differences.append("the model's config")
    check_no_differences(stored.folder, differences)


def _versions() -> dict[str, str]:
    found = installed_versions(_PACKAGES)
    return {"python": platform.python_version(), "bert-tf": __version__, **found}
