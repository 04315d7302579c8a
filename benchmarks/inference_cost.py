"""Start-up, memory and bulk scoring in int8 ONNX: today's code beside an earlier release.

The earlier release trains both runs, since both can read its format. Each side then exports them
itself. Peak memory is read from /proc, so this needs Linux.
"""

import argparse
import csv
import dataclasses
import functools
import os
import re
import statistics
import tempfile
from pathlib import Path

from benchmarks.processes import (
    ROOT,
    Checkout,
    add_earlier_release,
    checkouts,
    in_turn,
    measure,
    print_table,
)
from benchmarks.service_speed import distinct_texts, drive, our_command, post, running
from benchmarks.timing import write_numbered

SAMPLE = ROOT / "examples/sample_reviews.csv"
CLIENTS, REQUESTS = 16, 200


def train(checkout: Checkout, run: str, start: str | None, *flags: object) -> str:
    records, checkpoint = f"{run}_records", ("--init_checkpoint", start) if start else ()
    checkout.measure("prepare", SAMPLE, "--output_dir", records, *checkpoint)
    checkout.measure("train", "--data_dir", records, "--output_dir", run, *flags)
    return run


@dataclasses.dataclass(frozen=True)
class Side:
    checkout: Checkout
    folder: str
    texts: list[str]
    table: str

    def export(self, name: str, run: str) -> None:
        flags = ("--export_dir", f"{self.folder}/{name}", "--format=onnx", "--quantize=int8")
        self.checkout.measure("export", "--model", run, *flags)

    def cold_seconds(self) -> float:
        flags = ("--model", f"{self.folder}/base", f"--text={self.texts[0]}")
        return self.checkout.measure("predict", *flags).seconds

    def serving_megabytes(self) -> float:
        """After single texts from many clients at once, and then the same texts as a batch."""
        command = our_command(f"{self.folder}/base", self.checkout.python)
        with running(command, self.checkout.folder) as server:
            drive(server.port, self.texts, CLIENTS, float("inf"))
            post(server.port, self.texts)
            status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6

    def bulk_seconds(self) -> float:
        output = Path(self.folder, "answers.csv")
        output.unlink(missing_ok=True)
        flags = ("--model", f"{self.folder}/tiny", "--output", output)
        return self.checkout.measure("predict", self.table, *flags).seconds

    def bulk_labels(self) -> list[str]:
        with open(f"{self.folder}/answers.csv", encoding="utf-8-sig", newline="") as file:
            return [row["predicted_label"] for row in csv.DictReader(file)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV of text,label; its rows are numbered and repeated")
    add_earlier_release(parser, required=True)
    parser.add_argument(
        "--run", type=os.path.abspath, help="a BERT-base run by that release (default: train one)"
    )
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    versions, texts = checkouts(given), distinct_texts(given.table, "text")[:REQUESTS]
    figures = {
        "`predict --text`, BERT-base, from a cold start (s)": Side.cold_seconds,
        "Peak memory of `serve`, BERT-base (MB)": Side.serving_megabytes,
        f"`predict` on {given.rows:,} texts, tiny model (s)": Side.bulk_seconds,
    }
    with tempfile.TemporaryDirectory() as home:
        write_numbered(given.table, table := f"{home}/texts.csv", given.rows)
        measure("benchmarks.ours", "write_tiny_checkpoint", start := f"{home}/start", cwd=ROOT)
        earlier = versions["earlier"]
        runs = {
            "tiny": train(earlier, f"{home}/tiny", start, "--learning_rate=3e-3"),
            "base": given.run or train(earlier, f"{home}/base", None, "--preset=fast"),
        }
        sides = {name: Side(x, f"{home}/{name}", texts, table) for name, x in versions.items()}
        for side in sides.values():
            for name, run in runs.items():
                side.export(name, run)
            # As an installed package has, even where PYTHONDONTWRITEBYTECODE is set.
            measure("compileall", side.checkout.folder / "bert_tf", python=side.checkout.python)
            side.cold_seconds()  # Brings its files into the page cache.
        rows = []
        for title, figure in figures.items():
            calls = {name: functools.partial(figure, side) for name, side in sides.items()}
            results = in_turn(calls, given.rounds).values()
            today, before = map(statistics.median, results)
            cells = (f"{statistics.median(x):.2f} ({min(x):.2f}–{max(x):.2f})" for x in results)
            rows.append((title, *cells, f"{today / before:.2f}"))
        print_table([f"median (range) of {given.rounds}", *sides, "ratio"], rows)
        labels = zip(*(side.bulk_labels() for side in sides.values()), strict=True)
        print(f"Labels that differ: {sum(a != b for a, b in labels):,} of {given.rows:,}.")


if __name__ == "__main__":
    main()
