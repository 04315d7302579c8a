"""The kinds of folder that commands write, and which files in one are ours to replace."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import Any

from bert_tf.artifacts import migrations, storage, writing
from bert_tf.errors import UsageError

EXTRAS_FOLDER = "assets.extra"  # TF Serving's place for files that are not the graph's.

_TEXT_FILES = r"vocab\.txt|tokenizer\.json|replacements\.json"


@dataclasses.dataclass(frozen=True)
class FolderKind:
    noun: str
    description: str  # The JSON file by which such a folder is known.
    own_key: str  # In that file. Another program's file of the same name lacks it.
    other_files: str  # A pattern of the other names that are written there.
    upgrades: tuple[migrations.Migration, ...] = ()  # From version 1 to 2, and so on.

    @property
    def format_version(self) -> int:
        return 1 + len(self.upgrades)

    def is_at(self, folder: str) -> bool:
        return storage.exists(storage.join(folder, self.description))

    def read(self, folder: str) -> dict[str, Any]:
        """The description, in today's format whichever release wrote it."""
        path = storage.join(folder, self.description)
        stored = storage.read_json(path)
        if self.own_key not in stored:
            raise UsageError(f"{folder} holds another program's {self.description}.")
        if (version := stored.get("format_version", 0)) not in range(1, self.format_version + 1):
            raise UsageError(
                f"{path} has format version {version}, and this bert_tf reads up to version "
                f"{self.format_version}. If a later bert_tf wrote it, upgrade."
            )
        for migrate in self.upgrades[version - 1 :]:
            stored = migrate(stored)
        return stored | {"format_version": self.format_version}

    def write(self, folder: str, content: dict[str, Any]) -> None:
        path = storage.join(folder, self.description)
        writing.write_json(path, {"format_version": self.format_version, **content})

    def replaceable_files(self, folder: str, inputs: Iterable[object] = ()) -> list[str]:
        """What an earlier output of this kind left here. Anyone else's files are refused."""
        ours = re.compile(f"{re.escape(self.description)}|{self.other_files}")
        names = list(filter(ours.fullmatch, storage.list_folder(folder)))
        described = storage.join(folder, self.description)
        if names and not (
            self.is_at(folder) and f'"{self.own_key}"'.encode() in storage.read_bytes(described)
        ):
            raise self.foreign_file(folder, names[0])
        for source in inputs:
            if storage.is_among(source, (storage.join(folder, name) for name in names)):
                raise UsageError(f"{source} would be overwritten. Choose another --output_dir.")
        return names

    @contextlib.contextmanager
    def replacing(self, folder: str, inputs: Iterable[object] = ()) -> Iterator[str]:
        """Yields a hidden folder. Its files replace the earlier output, all at once, at the end."""
        with writing.staging(folder) as stage:
            self.replaceable_files(folder, inputs)  # Before the long work.
            yield stage
            writing.swap_in(folder, self.replaceable_files(folder), self.description)

    def foreign_file(self, folder: str, name: str) -> UsageError:
        return UsageError(
            f"{folder} holds a {name} that is not from {self.noun}, and it would be overwritten. "
            "Choose another --output_dir."
        )


RECORDS = FolderKind(
    "records",
    "dataset.json",
    "examples_sha256",
    rf"(train|eval|test)\.(tf_record(-\d+-of-\d+)?|rows\.parquet)|rejected\.csv|{_TEXT_FILES}",
    (migrations.records_1_to_2,),
)
RUN = FolderKind(
    "a run",
    "run.json",
    "recipe",
    r"(model|teacher|ngrams)\.safetensors|bert_config\.json|train_text_hashes(\.\w+)?\.npy|"
    rf"reference\.npz|state|{_TEXT_FILES}",
    (migrations.run_1_to_2,),
)
PRETRAINING = FolderKind("pre-training", "pretrain.json", "recipe", rf"{RUN.other_files}|corpus")
EXPORT = FolderKind(
    "an export", f"{EXTRAS_FOLDER}/export.json", "run", "", (migrations.export_1_to_2,)
)
SEARCH = FolderKind("a search", "tune.json", "trials", r"best|trial_\d+")
EVALUATION = FolderKind(
    "an evaluation",
    "metrics.json",
    "training_overlap",
    r"report\.html|errors\.csv|slices\.csv|eval_results\.txt",
)
MONITORING = FolderKind("monitoring", "monitor.json", "drift", r"monitor\.html")


def versions(export_dir: str) -> list[int]:
    names = storage.list_folder(export_dir)
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def find_export(path: str) -> str | None:
    """`path` itself if it is one version, else the newest version in it."""
    numbered = [storage.join(path, str(number)) for number in reversed(versions(path))]
    # In a bucket, a version without its description is still arriving.
    candidates = numbered[:1] if storage.is_local(path) else numbered
    return next(filter(EXPORT.is_at, [path, *candidates]), None)


def check_output_file(path: str, suffixes: tuple[str, ...], inputs: Iterable[object]) -> None:
    if not path.lower().endswith(suffixes):
        raise UsageError(f"--output {path} should end in {', '.join(suffixes)}.")
    if not storage.is_local(path) or storage.is_folder(path):
        raise UsageError(f"--output {path} should be a local file.")
    for source in inputs:
        if storage.is_among(source, [path]):
            raise UsageError(f"--output would overwrite the input, {path}. Choose another name.")
        if storage.is_among(source, [storage.join(path, "..")]):
            raise UsageError(
                f"--output {path} is inside the folder that is read, and would be read as part of "
                "it the next time. Choose another folder."
            )
