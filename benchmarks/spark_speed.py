"""Parquet to Parquet: a Spark cluster on loopback with an executor a core, beside `predict`."""

import argparse
import os
import sys
import tempfile
import time

import pandas as pd
import pyspark

from benchmarks.processes import in_turn, print_table
from benchmarks.timing import THREADS, write_numbered
from bert_tf import api, spark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX export")
    parser.add_argument("table", help="a CSV of text,label; its rows are numbered and repeated")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    os.environ.update(
        SPARK_HOME=os.path.dirname(pyspark.__file__),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    builder = pyspark.sql.SparkSession.builder.master(f"local-cluster[{THREADS},1,1024]")
    builder = builder.config("spark.ui.enabled", "false")
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as session:
        write_numbered(given.table, f"{folder}/rows.csv", given.rows)
        rows = pd.read_csv(f"{folder}/rows.csv").sample(frac=1, random_state=0)
        os.mkdir(source := f"{folder}/in")
        for part in range(THREADS):
            rows[part::THREADS].to_parquet(f"{source}/{part}.parquet", index=False)
        scored = spark.predict(session.read.parquet(source), given.model)
        few = session.read.parquet(source).limit(100).repartition(THREADS)
        spark.predict(few, given.model).collect()  # So that the cluster has started.

        def rate(on_spark: bool) -> float:
            started = time.perf_counter()
            if on_spark:
                scored.write.parquet(f"{folder}/spark", mode="overwrite")
            else:
                api.predict_file(source, model=given.model, output=f"{folder}/own.parquet")
            return given.rows / (time.perf_counter() - started)

        rates = in_turn({"predict": lambda: rate(False), "Spark": lambda: rate(True)}, given.rounds)
        ours, theirs = (
            pd.read_parquet(f"{folder}/{name}").set_index("text").sort_index()
            for name in ("own.parquet", "spark")
        )
    medians = pd.DataFrame(rates).median()
    print_table(
        ["", "texts a second", "range", "ratio"],
        [
            (
                k,
                f"{x:.0f}",
                f"{min(rates[k]):.0f}–{max(rates[k]):.0f}",
                f"{x / medians.iloc[0]:.2f}×",
            )
            for k, x in medians.items()
        ],
    )
    gap = (ours["confidence"] - theirs["confidence"]).abs().max()
    differing = (ours["predicted_label"] != theirs["predicted_label"]).sum()
    print(f"{differing} labels differ, and confidences by at most {gap:.1g}.")


if __name__ == "__main__":
    main()
