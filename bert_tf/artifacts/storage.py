"""Paths on a disk or in a bucket. Only a bucket needs TensorFlow, whose `gfile` reaches it."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from bert_tf.errors import UsageError, explained

GLOB_CHARACTERS = frozenset("*?[]\\")

join = os.path.join


class _Disk:
    """The part of `tf.io.gfile` that this module uses."""

    GFile, exists, isdir, listdir = open, os.path.exists, os.path.isdir, os.listdir
    remove, rmtree = os.remove, shutil.rmtree

    @staticmethod
    def makedirs(folder: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.makedirs(folder or ".")

    @staticmethod
    def rename(source: str, target: str, overwrite: bool) -> None:
        os.replace(source, target)


def _file_system(path: str) -> Any:
    return _Disk if is_local(path) else _tensorflow(path).io.gfile


def _tensorflow(path: str) -> Any:
    try:
        from bert_tf.startup import start_tensorflow

        return start_tensorflow()
    except UsageError as error:
        raise UsageError(f"{path} is in a bucket. Copy it to a disk. {error}") from error


def is_local(path: str) -> bool:
    return "://" not in path


def absolute(path: str) -> str:
    return os.path.abspath(path) if is_local(path) else path


def cache_folder() -> Path:
    import platformdirs

    given = os.environ.get("BERT_TF_CACHE")
    return Path(given).expanduser() if given else platformdirs.user_cache_path("bert_tf")


def is_among(source: object, paths: Iterable[str]) -> bool:
    """Whether a user's input, which may be several paths or none, names one of these files."""
    names = source if isinstance(source, tuple) else [source]
    given = {os.path.realpath(name) for name in names if isinstance(name, str)}
    return not given.isdisjoint(map(os.path.realpath, paths))


@contextlib.contextmanager
def without_glob_characters(folder: str) -> Iterator[str]:
    """Another name for a folder such as `copy[1]`, which TensorFlow would take for a pattern."""
    if not is_local(folder) or GLOB_CHARACTERS.isdisjoint(absolute(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory() as temporary:
        os.symlink(absolute(folder), link := join(temporary, "folder"))
        yield link


def exists(path: str) -> bool:
    with explained("reach", path):
        return _file_system(path).exists(path)


def is_folder(path: str) -> bool:
    with explained("reach", path):
        return _file_system(path).isdir(path)


def list_folder(folder: str) -> list[str]:
    """The names in a folder; none if it is not one."""
    with explained("list", folder):
        names = _file_system(folder).listdir(folder) if is_folder(folder) else []
    # ram:// also lists the ends of the names of siblings that start with the folder's.
    names = [name for name in names if is_local(folder) or exists(join(folder, name))]
    return sorted(name.strip("/") for name in names)


def list_files(path: str) -> list[str]:
    """The file itself, or all the files under a folder."""
    if not is_folder(path):
        return [path]
    return [file for name in list_folder(path) for file in list_files(join(path, name))]


def size(path: str) -> int:
    """The bytes in a file, or in all the files under a folder."""
    files = _file_system(path)
    with explained("read", path):
        return sum(
            os.path.getsize(file) if is_local(path) else files.stat(file).length
            for file in list_files(path)
        )


def make_folder(folder: str) -> None:
    with explained("create", folder):
        _file_system(folder).makedirs(folder)
    if is_local(folder) and not os.path.isdir(folder or "."):
        raise UsageError(f"{folder} is a file. Name a folder instead.")


def remove(path: str) -> None:
    files = _file_system(path)
    absent = FileNotFoundError if is_local(path) else _tensorflow(path).errors.NotFoundError
    with explained("remove", path), contextlib.suppress(absent, NotADirectoryError):
        (files.rmtree if is_folder(path) else files.remove)(path)


def move(source: str, target: str) -> None:
    with explained("write", target):
        _file_system(target).rename(source, target, overwrite=True)


def move_folder(source: str, target: str, last: Sequence[str] = ()) -> None:
    """One step on a disk. A bucket moves file by file, and those named in `last` after the rest."""
    if is_local(target):
        move(source, target)
        return
    names = [path[len(source) :].lstrip("/") for path in list_files(source)]
    for name in [x for x in names if x not in last] + [x for x in last if x in names]:
        make_folder(os.path.dirname(join(target, name)))
        move(join(source, name), join(target, name))


@contextlib.contextmanager
def opened(path: str, mode: str = "rb") -> Iterator[BinaryIO]:
    """To write a file that others may read, use `writing.whole_file`."""
    action = "read" if mode == "rb" else "write"
    with explained(action, path), _file_system(path).GFile(path, mode) as file:
        if not hasattr(file, "closed"):  # PyArrow asks, and older TensorFlows do not say.
            file.closed = False
        yield file


def read_bytes(path: str) -> bytes:
    with opened(path) as file:
        return file.read()


def read_json(path: str) -> dict[str, Any]:
    try:
        content = json.loads(read_bytes(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise UsageError(f"{path} should hold a JSON object.")
    return content


def sha256(path: str) -> str:
    digest = hashlib.sha256()
    with opened(path) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
