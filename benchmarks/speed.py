"""Every table of docs/performance.md that needs no GPU. The same command skips what is done."""

import argparse
import contextlib
import functools
import io
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import cpu_runtime, data_sets, training_speed
from benchmarks.processes import measure
from benchmarks.workspace import FORMS, Workspace


def _show(script: str, *arguments: object) -> None:
    print(measure(f"benchmarks.{script}", *arguments).output)


def _texts(space: Workspace) -> str:
    return f"{space.data}/ecisa/train.csv"


def _served_texts(space: Workspace) -> str:
    rows = data_sets.read_rows(space.records(space.served), "train")
    return data_sets.write_table(rows, f"{space.folder}/served.csv")


def _forms(space: Workspace) -> None:
    run, _ = space.teacher(space.served)
    exports = (f"--{form}={space.export(run, form)}" for form in FORMS)
    others = (f"--records={space.records(space.served)}", f"--peer_python={space.peer_python}")
    _show("serving_speed", "--run", run, *exports, *others)


def _service(space: Workspace) -> None:
    base, student = (
        space.export(run) for run, _ in (space.teacher(space.served), space.student(space.served))
    )
    texts = f"--texts={_served_texts(space)}"
    _show("service_speed", "--model", base, texts, "--peer_python", space.peer_python)
    _show("service_speed", "--model", student, texts)


def _spark(space: Workspace) -> None:
    _show("spark_speed", space.export(space.student(space.served)[0]), _served_texts(space))


PARTS: dict[str, Callable[[Workspace], None]] = {
    "records": lambda space: _show("records_speed", _texts(space)),
    "training": training_speed.training,
    "fast": training_speed.fast_preset,
    "memory": lambda space: _show("train_memory", _texts(space)),
    "pretraining": training_speed.pretraining,
    **{name: functools.partial(cpu_runtime.int8, name) for name in cpu_runtime.TEXTS},
    "forms": _forms,
    "service": _service,
    "spark": _spark,
    "interfaces": lambda space: _show("interfaces", _texts(space)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public data sets")
    parser.add_argument("peer_python", help="of an environment with peers/requirements.txt")
    parser.add_argument("--folder", help="keeps the records, runs and tables")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--served",
        choices=cpu_runtime.TEXTS,
        default=Workspace.served,
        help="for forms, service and spark",
    )
    parser.add_argument("--teachers_rows", type=int, help="train on a sample of this many")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = given.folder or temporary
        space = Workspace(given.data, folder, given.peer_python, given.served, given.teachers_rows)
        os.makedirs(space.folder, exist_ok=True)
        for part in given.only:
            if not (kept := Path(space.folder, f"{part}.md")).exists():
                with contextlib.redirect_stdout(io.StringIO()) as tables:
                    PARTS[part](space)
                kept.write_text(tables.getvalue())
            print(f"## {part}\n\n{kept.read_text()}", flush=True)


if __name__ == "__main__":
    main()
