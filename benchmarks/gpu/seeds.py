"""Scores presets over several seeds on JAX. The same command resumes, and skips what is done."""

import argparse
import json
from pathlib import Path

import keras
import numpy as np
from scipy import stats

from benchmarks.gpu.trials import Trials
from benchmarks.processes import print_table
from bert_tf.options.train import PRESETS


def interval(values: list[float]) -> str:
    """The mean, with half of its 95% interval over seeds."""
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{np.mean(values):.3f} ± {half:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("folder", type=Path, help="keeps each run's scores")
    parser.add_argument("name", help="a data set in the bundle, such as ecisa or ecisa_500")
    parser.add_argument("presets", nargs="+", choices=PRESETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(42, 47))
    parser.add_argument("--dev_only", action="store_true", help="while a recipe is being chosen")
    given = parser.parse_args()
    if keras.backend.backend() != "jax":
        parser.error("set KERAS_BACKEND=jax")
    given.folder.mkdir(parents=True, exist_ok=True)
    trials = Trials(given.bundle, given.name)
    splits = ("dev",) if given.dev_only else ("dev", "test")

    def scores(preset: str, seed: int) -> dict:
        path = given.folder / f"{given.name}_{preset}_{seed}_{splits[-1]}.json"
        if not path.exists():
            path.write_text(json.dumps(trials.run(preset, splits, seed=seed)))
        return json.loads(path.read_bytes())

    columns = [(split, score) for split in splits for score in ("macro_f1", "accuracy")]
    rows = []
    for preset in given.presets:
        runs = [scores(preset, seed) for seed in given.seeds]
        rows.append([preset, *(interval([x[a][b] for x in runs]) for a, b in columns)])
    print_table([given.name, *map(" ".join, columns)], rows)


if __name__ == "__main__":
    main()
