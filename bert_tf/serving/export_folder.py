"""An export folder: numbered versions, each with a description of itself."""

from typing import Any

from bert_tf import storage
from bert_tf.data.task import Task
from bert_tf.training.run import Run

FORMAT_VERSION = 1
EXTRAS_FOLDER = "assets.extra"  # TF Serving's place for files that are not the graph's.
EXPORT_FILE = "export.json"


def versions(export_dir: str) -> list[int]:
    names = storage.list_folder(export_dir)
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def newest_version(export_dir: str) -> str | None:
    numbers = versions(export_dir)
    return storage.join(export_dir, str(numbers[-1])) if numbers else None


def extras(folder: str) -> str:
    return storage.join(folder, EXTRAS_FOLDER)


def is_export(folder: str) -> bool:
    return storage.exists(storage.join(extras(folder), EXPORT_FILE))


def find_export(path: str) -> str | None:
    """`path` itself if it is one version, else the newest version in it."""
    return next((x for x in (path, newest_version(path)) if x and is_export(x)), None)


def write_description(folder: str, run: Run, facts: dict[str, Any]) -> None:
    storage.make_folder(extras(folder))
    run.task.write_files(extras(folder))
    description = {
        "format_version": FORMAT_VERSION,
        **facts,
        **run.task.to_json(),
        "run": run.record,
    }
    storage.write_json(storage.join(extras(folder), EXPORT_FILE), description)


def read_description(folder: str) -> tuple[Task, dict[str, Any]]:
    stored = storage.read_versioned(storage.join(extras(folder), EXPORT_FILE), FORMAT_VERSION)
    return Task.load(extras(folder), stored), stored
