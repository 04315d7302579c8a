"""Each contender runs in a process of its own, so that its peak memory is its own."""

import argparse
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 3


@dataclasses.dataclass(frozen=True)
class Measured:
    output: str
    started: float  # By the clock.
    seconds: float
    peak_gb: float

    @property
    def result(self) -> Any:
        """The JSON on its last line."""
        return json.loads(self.output.splitlines()[-1])

    @property
    def rate(self) -> float:
        return statistics.median(self.result["rates"])


def measure(
    module: str, *arguments: object, python: str = sys.executable, cwd: Path | None = None
) -> Measured:
    command = [python, "-m", module, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.time()
        process = subprocess.Popen(command, stdout=output, stderr=errors, cwd=cwd)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.time() - started
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Measured(output.read(), started, seconds, usage.ru_maxrss * unit / 1e9)


@dataclasses.dataclass(frozen=True)
class Checkout:
    """A version of the package. `python -m` finds the one in the working directory first."""

    folder: Path = ROOT
    python: str = sys.executable

    def measure(self, command: str, *arguments: object) -> Measured:
        """Paths among the arguments must be absolute."""
        return measure(f"bert_tf.{command}", *arguments, python=self.python, cwd=self.folder)


def add_earlier_release(parser: argparse.ArgumentParser, required: bool) -> None:
    def checkout(folder: str) -> Path:
        if not Path(folder, "bert_tf/__init__.py").is_file():  # Else today's would run twice.
            raise argparse.ArgumentTypeError(f"{folder} is not a checkout of bert_tf")
        return Path(folder).resolve()

    parser.add_argument(
        "--earlier", type=checkout, required=required, help="a checkout of an earlier release"
    )
    parser.add_argument(
        "--earlier_python",
        type=os.path.abspath,
        default=sys.executable,
        help="an interpreter with that release's dependencies (default: this one)",
    )


def checkouts(given: argparse.Namespace) -> dict[str, Checkout]:
    """From the flags of `add_earlier_release`."""
    earlier = {"earlier": Checkout(given.earlier, given.earlier_python)} if given.earlier else {}
    return {"today": Checkout(), **earlier}


def in_turn[Result](
    contenders: Mapping[str, Callable[[], Result]], rounds: int = ROUNDS
) -> dict[str, list[Result]]:
    """Each in turn, several times, so that a slow minute of the host falls on all of them."""
    results = [{name: call() for name, call in contenders.items()} for _ in range(rounds)]
    return {name: [one[name] for one in results] for name in contenders}


def in_rounds(contenders: Mapping[str, Callable[[], Measured]]) -> dict[str, Measured]:
    """Each one's first result `in_turn`, with the rates of all."""
    pooled = {}
    for name, own in in_turn(contenders).items():
        rates = [rate for one in own for rate in one.result["rates"]]
        output = json.dumps(own[0].result | {"rates": rates})
        pooled[name] = dataclasses.replace(own[0], output=output)
    return pooled


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(tabulate(rows, header, "github", disable_numparse=True), end="\n\n", flush=True)


def print_rates(unit: str, contenders: Mapping[str, Measured], base: str | None = None) -> None:
    """Medians and ranges. Ratios are each one's to `base`, or else the first one's to each."""
    first, rows = next(iter(contenders.values())), []
    for name, measured in contenders.items():
        rates = measured.result["rates"]
        ratio = measured.rate / contenders[base].rate if base else first.rate / measured.rate
        spread = f"{min(rates):.1f}–{max(rates):.1f}"
        wait = f"{measured.result['first_done'] - measured.started:.1f}"
        rows.append(
            (name, f"{measured.rate:.1f}", spread, f"{ratio:.2f}×", f"{measured.peak_gb:.2f}", wait)
        )
    ratio_name = "ratio" if base else "ours over it"
    print_table(["", unit, "range", ratio_name, "peak GB", "seconds to first result"], rows)
