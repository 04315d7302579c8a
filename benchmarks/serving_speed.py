"""Texts a second from each form of a run, beside Model Garden's export and transformers."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.processes import measure, print_rates
from bert_tf import api


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "saved_model", "onnx", "int8", "records", "texts", "peer_python"):
        parser.add_argument(f"--{name}", required=True)
    given = parser.parse_args()
    forms = {"SavedModel": given.saved_model, "ONNX float32": given.onnx, "ONNX int8": given.int8}

    # First, while this process is small: a child's peak memory starts from its parent's.
    batched = {"run": given.run, **forms}
    rates = {
        n: measure("benchmarks.ours", "predict", m, given.texts, 256, 32)
        for n, m in batched.items()
    }
    garden = measure("benchmarks.peers.model_garden", "serve", f"{given.records}/test.tf_record", 3)
    print_rates("texts a second, 32 a call", rates | {"Model Garden's SavedModel": garden})
    rates = {
        n: measure("benchmarks.ours", "predict", m, given.texts, 100, 1) for n, m in forms.items()
    }
    torch = measure(
        "benchmarks.peers.transformers_single", given.texts, 100, python=given.peer_python
    )
    print_rates("texts a second, one a call", rates | {"transformers float32": torch})

    texts = pd.read_csv(given.texts)["text"][:256]
    expected = api.load(given.run, precision="float32").probabilities(texts)
    for name, model in forms.items():
        difference = np.abs(api.load(model).probabilities(texts) - expected).max()
        print(f"{name} differs from the run in float32 by at most {difference:.1e}")


if __name__ == "__main__":
    main()
