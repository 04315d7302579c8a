"""Rows a second from a CSV to records: the whole command, then Model Garden's converter."""

import argparse
import functools
import shutil
import statistics
import tempfile

from tabulate import tabulate

from benchmarks.processes import (
    ROUNDS,
    Checkout,
    Measured,
    add_earlier_release,
    checkouts,
    in_turn,
    measure,
)
from benchmarks.timing import write_numbered


def prepare(checkout: Checkout, table: str, records: str) -> Measured:
    shutil.rmtree(records, ignore_errors=True)  # An earlier release may not know today's folder.
    return checkout.measure("prepare", table, "--output_dir", records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV of text,label; its rows are numbered and repeated")
    parser.add_argument("--rows", type=int, nargs="+", default=(100_000, 1_000_000))
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="seconds are their median")
    add_earlier_release(parser, required=False)
    given, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        table, records = f"{folder}/table.csv", f"{folder}/records"
        contenders = {
            f"bert_tf, {name}": functools.partial(prepare, checkout, table, records)
            for name, checkout in checkouts(given).items()
        }
        for count in given.rows:
            write_numbered(given.table, table, count)
            for name, own in in_turn(contenders, given.rounds).items():
                seconds = statistics.median(one.seconds for one in own)
                rows.append((name, count, seconds, count / seconds, max(x.peak_gb for x in own)))
        count = min(*given.rows, 100_000)
        job = ("benchmarks.peers.model_garden", "records", table, f"{records}/vocab.txt", count)
        theirs = measure(*job)
    (rate,) = theirs.result
    rows.append(("Model Garden, without start-up", count, count / rate, rate, theirs.peak_gb))
    header = ["", "rows", "seconds", "rows a second", "peak GB", "ratio"]
    print(tabulate([(*row, row[3] / rate) for row in rows], header, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
