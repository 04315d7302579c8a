"""Rows a second from a CSV to records: the whole command, then Model Garden's converter."""

import argparse
import csv
import itertools
import tempfile

from tabulate import tabulate

from benchmarks.processes import measure

PEER_ROWS = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV of text,label; its rows are numbered and repeated")
    with open(parser.parse_args().table, encoding="utf-8") as file:
        source = list(csv.DictReader(file))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        table = f"{folder}/table.csv"
        for count in (100_000, 300_000, 1_000_000):
            with open(table, "w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(["text", "label"])
                numbered = zip(range(count), itertools.cycle(source))
                writer.writerows((f"{row['text']}{i}", row["label"]) for i, row in numbered)
            ours = measure("bert_tf.prepare", table, "--output_dir", f"{folder}/records")
            rows.append(("bert_tf", count, ours.seconds, count / ours.seconds, ours.peak_gb))
        vocabulary = f"{folder}/records/vocab.txt"
        theirs = measure("benchmarks.peers.model_garden", "records", table, vocabulary, PEER_ROWS)
    (rate,) = theirs.result
    rows.append(
        ("Model Garden, without start-up", PEER_ROWS, PEER_ROWS / rate, rate, theirs.peak_gb)
    )
    header = ["", "rows", "seconds", "rows a second", "peak GB", "ratio"]
    print(tabulate([(*row, row[3] / rate) for row in rows], header, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
