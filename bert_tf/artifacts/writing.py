"""The one way to write: under a lock, out of sight, and then into place in one step.

What is being written sits in a hidden staging folder with a fixed name. Only the lock's holder uses
it, so whatever is found there is from a killed process, and is removed.
"""

import contextlib
import json
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from bert_tf.artifacts import storage
from bert_tf.errors import UsageError, explained

LOCK_FILE, STAGING_FOLDER = ".lock", ".partial"
LEASE_SECONDS = 60.0

_SWAP_FILE = ".swap.json"
_LEFTOVER = re.compile(r"\.partial|.*\.partial-[0-9a-f]{8}")  # The second is in format 1.


@contextlib.contextmanager
def replacing(path: str) -> Iterator[str]:
    """Yields a name to write to. A reader of `path` sees the old file or the new, never a part."""
    local = storage.is_local(path)
    target = os.path.realpath(path) if local else path  # A link stays, and its file is replaced.
    folder, name = os.path.split(target)
    hidden = storage.join(folder, f".{name[:50]}")
    storage.make_folder(folder)
    # A bucket's files are guarded by the lease on their folder.
    lock = _file_lock(hidden + LOCK_FILE, path) if local else contextlib.nullcontext()
    with lock, _fresh_folder(hidden + STAGING_FOLDER) as stage, explained("write", path):
        yield (partial := storage.join(stage, name))
        if local and os.path.exists(target):
            shutil.copymode(target, partial)  # A private file stays private.
        storage.move(partial, target)


@contextlib.contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    with (
        replacing(path) as partial,
        storage.opened(partial, "wb") as file,
        explained("write", path),
    ):
        yield file
        file.flush()


def write_bytes(path: str, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def write_json(path: str, content: dict[str, Any]) -> None:
    write_bytes(path, (json.dumps(content, ensure_ascii=False, indent=2) + "\n").encode())


@contextlib.contextmanager
def locked(folder: str, wait: bool = False) -> Iterator[None]:
    """Keeps other writers out of a folder. One that is made for this and stays empty is removed."""
    is_new = not storage.exists(folder)
    storage.make_folder(folder)
    path = storage.join(folder, LOCK_FILE)
    try:
        with _file_lock(path, folder, wait) if storage.is_local(folder) else _lease(path, folder):
            _undo_swap(folder)
            for name in storage.list_folder(folder):
                if _LEFTOVER.fullmatch(name):
                    storage.remove(storage.join(folder, name))
            yield
    finally:
        if is_new and storage.is_local(folder):
            with contextlib.suppress(OSError):
                os.rmdir(folder)


@contextlib.contextmanager
def staging(folder: str, wait: bool = False) -> Iterator[str]:
    """Locks the folder, and yields an empty one inside it, for `swap_in` or a rename."""
    with locked(folder, wait), _fresh_folder(storage.join(folder, STAGING_FOLDER)) as stage:
        yield stage


def swap_in(folder: str, old_names: Sequence[str], description: str) -> None:
    """Replace `old_names` by the staged files. After any failure or kill the old ones return.

    The description leaves first and comes last, so no reader trusts a mixture.
    """
    new_names = storage.list_folder(storage.join(folder, STAGING_FOLDER))
    moves = [
        (name, storage.join(STAGING_FOLDER, f"old-{name}"))
        for name in sorted(old_names, key=lambda name: name != description)
    ]
    moves += [
        (storage.join(STAGING_FOLDER, name), name)
        for name in sorted(new_names, key=lambda name: name == description)
    ]
    plan = storage.join(folder, STAGING_FOLDER, _SWAP_FILE)
    write_json(plan, {"moves": moves})
    try:
        for source, target in moves:
            storage.move(storage.join(folder, source), storage.join(folder, target))
        storage.remove(plan)
    finally:
        _undo_swap(folder)


def _undo_swap(folder: str) -> None:
    if storage.exists(plan := storage.join(folder, STAGING_FOLDER, _SWAP_FILE)):
        for names in reversed(storage.read_json(plan)["moves"]):
            source, target = (storage.join(folder, name) for name in names)
            if storage.exists(target) and not storage.exists(source):
                storage.move(target, source)
        storage.remove(plan)


@contextlib.contextmanager
def _fresh_folder(stage: str) -> Iterator[str]:
    storage.remove(stage)
    storage.make_folder(stage)
    try:
        yield stage
    finally:
        if not storage.exists(storage.join(stage, _SWAP_FILE)):  # Else it holds the old files.
            storage.remove(stage)


def _taken(output: str, advice: str = "") -> UsageError:
    return UsageError(
        f"Another process is writing {output}. Wait for it, stop it, or write elsewhere.{advice}"
    )


@contextlib.contextmanager
def _file_lock(path: str, output: str, wait: bool = False) -> Iterator[None]:
    """The system frees it however the process ends."""
    import filelock  # Slow to import, and predicting one text writes nothing.

    with explained("write", output):
        try:
            held = filelock.FileLock(path).acquire(blocking=wait)
        except filelock.Timeout:
            raise _taken(output) from None
    with held:
        try:
            yield
        finally:
            # Safe while it is held: filelock tries again if the file that it locked is gone.
            with contextlib.suppress(OSError):
                os.remove(path)


@contextlib.contextmanager
def _lease(path: str, output: str) -> Iterator[None]:
    """Buckets have no locks, so the writer keeps renewing a note that others respect."""
    if storage.exists(path) and time.time() - storage.read_json(path)["time"] < LEASE_SECONDS:
        raise _taken(output, f" If it was killed, try again in {LEASE_SECONDS:.0f} seconds.")
    owner, released = uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        write_json(path, {"owner": owner, "time": time.time()})

    def keep_renewing() -> None:
        while not released.wait(LEASE_SECONDS / 4):
            with contextlib.suppress(UsageError):  # The next try is still in time.
                renew()

    renew()
    time.sleep(LEASE_SECONDS / 30)  # Of two that start together, the later write wins.
    if storage.read_json(path)["owner"] != owner:
        raise _taken(output)
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        storage.remove(path)
