"""A run or an export, as far as it is known without loading its weights."""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import EXPORT, EXTRAS_FOLDER, RECORDS, RUN, find_export
from bert_tf.artifacts.metadata import ExportMetadata, RunMetadata
from bert_tf.artifacts.task import Task
from bert_tf.errors import UsageError
from bert_tf.progress import Progress

WEIGHTS_FILE = "model.safetensors"
TEACHER_FILE, NGRAMS_FILE = "teacher.safetensors", "ngrams.safetensors"  # Only of a student.

# Hashes of texts, by the --clean that they were hashed under. A run's ancestors may have others.
TextHashes = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True, repr=False)
class StoredModel:
    folder: str  # The run, or the export's numbered folder.
    task: Task
    metadata: RunMetadata
    export: ExportMetadata | None = dataclasses.field(default=None, kw_only=True)

    def __fspath__(self) -> str:
        return self.folder

    def __repr__(self) -> str:
        best, name = self.metadata.best, self.task.target.selection_score
        state = "no weights yet" if best is None else f"step {best.step}"
        score = f", dev_{name}={best.dev[name]:.4f}" if best and best.dev else ""
        return f"{type(self).__name__}({self.folder!r}, {state}{score})"

    @property
    def record(self) -> dict[str, Any]:
        """The content of run.json, as a copy."""
        content = {"format_version": RUN.format_version}
        return json.loads(json.dumps(content | self.task.to_json() | self.metadata.to_json()))

    @property
    def data_dir(self) -> str | None:
        """Where its records were, if this machine knows."""
        if self.export and self.export.records_key:
            with contextlib.suppress(OSError):
                return os.fsdecode((_records_index() / self.export.records_key).read_bytes())
        return self.metadata.data_dir

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)

    def extra_path(self, name: str) -> str:
        """Of a file that a run and its exports both have."""
        return self.path(storage.join(EXTRAS_FOLDER, name) if self.export else name)

    @property
    def asks_teacher(self) -> bool:
        return bool(self.metadata.exits and self.metadata.exits.teacher_layers)

    @property
    def student_files(self) -> list[str]:
        """The weights that a run's exits need beside its own."""
        exits = self.metadata.exits
        needed = {TEACHER_FILE: self.asks_teacher, NGRAMS_FILE: exits and exits.ngram_weight}
        return [name for name in needed if needed[name] and not self.export]

    def weights_bytes(self) -> int:
        paths = (self.weights_path(), *map(self.student_path, self.student_files))
        return sum(map(storage.size, paths))

    def student_path(self, name: str) -> str:
        if not storage.exists(path := self.path(name)):
            raise UsageError(
                f"{self.folder} lacks {name}, which has a part in its answers. Copy the whole "
                "folder, or run its distill command again."
            )
        return path

    def weights_path(self) -> str:
        """A run's file of weights, or an export's whole folder."""
        if self.export:
            return self.folder
        if not (self.metadata.best and storage.exists(self.path(WEIGHTS_FILE))):
            raise UsageError(
                f"{self.folder} has no trained weights ({WEIGHTS_FILE}), and an untrained head "
                "would answer at random. Run its training command again to finish it."
            )
        return self.path(WEIGHTS_FILE)

    def check_files(self) -> None:
        """An export's. A run's weights carry their own hash, which is checked as they are read."""
        for name, expected in self.export.sha256.items() if self.export else ():
            if not storage.exists(self.path(name)) or storage.sha256(self.path(name)) != expected:
                raise UsageError(
                    f"{self.path(name)} is damaged or incomplete: it is not the file that was "
                    "exported. Export or copy it again."
                )

    def text_hashes(self) -> dict[str, np.ndarray]:
        """Of what it and the runs before it were trained on. An export keeps none."""
        return read_text_hashes(self.folder, self.task.text.clean)

    def warn_of_state(self, progress: Progress) -> None:
        if self.metadata.best and not self.metadata.finished:
            progress.warn(
                f"{self.folder} has not finished training. Using its weights from step "
                f"{self.metadata.best.step}."
            )
        for warning in self.metadata.warnings:
            progress.warn(warning)


def find_model(path: str) -> StoredModel:
    """What `--model` names: a run, an export, or the newest export in a folder of them."""
    if RUN.is_at(path):
        with _complete(path, RUN.description):
            stored = RUN.read(path)
            return StoredModel(path, Task.load(path, stored), RunMetadata.from_json(stored))
    if folder := find_export(path):
        with _complete(folder, EXPORT.description):
            stored = EXPORT.read(folder)
            task = Task.load(storage.join(folder, EXTRAS_FOLDER), stored)
            export = ExportMetadata.from_json(stored)
            return StoredModel(folder, task, RunMetadata.from_json(stored["run"]), export=export)
    raise UsageError(_what_it_is_instead(path))


def describe_export(folder: str, run: StoredModel, export: ExportMetadata) -> None:
    run.task.write_files(storage.join(folder, EXTRAS_FOLDER))
    public = StoredModel(folder, run.task, run.metadata.without_locations())
    EXPORT.write(folder, {**vars(export), **run.task.to_json(), "run": public.record})


def read_text_hashes(folder: str, own_clean: str) -> dict[str, np.ndarray]:
    found = {}
    for name in storage.list_folder(folder):
        if name.startswith("train_text_hashes.") and name.endswith(".npy"):
            clean = name.split(".")[1] if name.count(".") == 2 else own_clean
            found[clean] = _read_hashes(storage.join(folder, name))
    return {clean: hashes for clean, hashes in found.items() if len(hashes)}


def write_text_hashes(folder: str, own_clean: str, own: np.ndarray, inherited: TextHashes) -> None:
    own = np.concatenate([own, inherited.get(own_clean, own[:0])])
    for clean, hashes in {**inherited, own_clean: own}.items():
        infix = "" if clean == own_clean else f".{clean}"
        with writing.whole_file(storage.join(folder, f"train_text_hashes{infix}.npy")) as file:
            np.save(file, np.unique(hashes))


def remember_records(data_dir: str | None) -> str | None:
    """A key for the path, which stays in this user's cache and so out of the export."""
    if data_dir is None:
        return None
    key = hashlib.sha256(os.fsencode(data_dir)).hexdigest()[:32]
    with contextlib.suppress(UsageError):  # Without it, `evaluate` asks for --data_dir.
        writing.write_bytes(str(_records_index() / key), os.fsencode(data_dir))
    return key


def _records_index() -> Path:
    return storage.cache_folder() / "records"


def _read_hashes(path: str) -> np.ndarray:
    with contextlib.suppress(ValueError, EOFError):
        hashes = np.load(io.BytesIO(storage.read_bytes(path)))
        if (np.diff(hashes) > 0).all():
            return hashes
    raise UsageError(f"{path} is damaged or incomplete. Copy it again.")


@contextlib.contextmanager
def _complete(folder: str, name: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError) as error:
        raise UsageError(
            f"{storage.join(folder, name)} has been edited or damaged ({error!r}). "
            "Put the original back."
        ) from error


def _what_it_is_instead(path: str) -> str:
    names = storage.list_folder(path)
    if RECORDS.is_at(path):
        return f"{path} holds records, not a model. Train first: bert-tf train --data_dir {path}"
    if storage.exists(f"{path}.index") or any(
        name.endswith((".index", ".safetensors")) for name in names
    ):
        return (
            f"{path} is a checkpoint, not a run. A pretrained one has no trained head, and must be "
            "fine-tuned first. One that is already a classifier becomes a run with: bert-tf train "
            f"--do_train=false --init_checkpoint {path} --labels A,B --output_dir RUN"
        )
    if not storage.exists(path):
        return f"--model {path} does not exist. Give the --output_dir of training, or an export."
    inside = "it has no" if storage.is_folder(path) else "it is not a folder with a"
    return f"{path} is neither a run nor an export: {inside} {RUN.description} or numbered export."
