"""Each contender runs in a process of its own, so that its peak memory is its own."""

import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from tabulate import tabulate


@dataclasses.dataclass(frozen=True)
class Measured:
    output: str
    seconds: float
    peak_gb: float

    @property
    def result(self) -> Any:
        """The JSON on its last line."""
        return json.loads(self.output.splitlines()[-1])


def measure(module: str, *arguments: object, python: str = sys.executable) -> Measured:
    command = [python, "-m", module, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Measured(output.read(), seconds, usage.ru_maxrss * unit / 1e9)


def print_rates(unit: str, contenders: Mapping[str, Measured]) -> None:
    """Medians and ranges, and each one's ratio to the last."""
    base = statistics.median(list(contenders.values())[-1].result)
    rows = []
    for name, measured in contenders.items():
        rates, middle = measured.result, statistics.median(measured.result)
        spread = f"{min(rates):.1f}–{max(rates):.1f}"
        rows.append(
            (name, f"{middle:.1f}", spread, f"{middle / base:.2f}×", f"{measured.peak_gb:.2f}")
        )
    header = ["", unit, "range", "ratio", "peak GB"]
    print(tabulate(rows, header, "github", disable_numparse=True), end="\n\n", flush=True)
