"""Deletes the characters that explanations rank highest, and as many at random.

python -m benchmarks.explanation_faithfulness RUN
"""

import argparse
import itertools
import time

import numpy as np
from tabulate import tabulate

from bert_tf.progress import Progress
from bert_tf.startup import start_tensorflow

RANDOM_DRAWS = 5


def without(texts: list[str], places: np.ndarray) -> list[str]:
    """`places` count through the texts laid end to end."""
    keep = np.ones(sum(map(len, texts)), bool)
    keep[places] = False
    parts = np.split(keep, np.cumsum(list(map(len, texts)))[:-1])
    # The predictor gives no answer for an empty text.
    return [
        "".join(itertools.compress(text, part)).strip() or "."
        for text, part in zip(texts, parts, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder")
    parser.add_argument("--data_dir", help="its records, if they have moved")
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--share", type=float, default=0.2, help="of characters to delete")
    parser.add_argument("--seed", type=int, default=42)
    flags = parser.parse_args()
    start_tensorflow()
    from bert_tf.analysis.explanation import Explainer
    from bert_tf.data.dataset import open_own_records
    from bert_tf.inference.loading import load_predictor
    from bert_tf.training.run import open_run

    run = open_run(flags.model, Progress())
    dataset = open_own_records(run, flags.data_dir, "Give --data_dir.")
    if (dev := dataset.read_rows("dev", list(run.task.text_names))) is None:
        parser.error("the records have no dev split")
    explainer, predictor = Explainer(run), load_predictor(flags.model, "auto", Progress())
    random = np.random.default_rng(flags.seed)
    drops, seconds = [], []
    for texts in dev.sample(min(flags.rows, len(dev)), random_state=flags.seed).to_numpy().tolist():
        started = time.perf_counter()
        found = explainer.explain(*texts)
        seconds.append(time.perf_counter() - started)
        spans = list(itertools.chain(*found.segments))
        scores = np.array([span.score / len(span.text) for span in spans for _ in span.text])
        count = max(round(flags.share * len(scores)), 1)
        orders = [
            np.argsort(-scores),
            *(random.permutation(len(scores)) for _ in range(RANDOM_DRAWS)),
        ]
        versions = [texts, *(without(texts, order[:count]) for order in orders)]
        probabilities = predictor.probabilities(*zip(*versions, strict=True))
        whole, top, *others = probabilities[:, predictor.labels.index(found.label)]
        drops.append((whole - top, whole - np.mean(others)))
    top, chance = np.mean(drops, axis=0)
    header = ["Texts", "Drop, top-attributed", "Drop, random", "Ratio", "Median seconds a text"]
    row = [
        len(drops),
        f"{top:.3f}",
        f"{chance:.3f}",
        f"{top / chance:.1f}",
        f"{np.median(seconds):.2f}",
    ]
    print(tabulate([row], header, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
