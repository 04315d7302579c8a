"""Times our `modeling/` on Keras' JAX backend beside transformers, on one GPU."""

import argparse
import os
import statistics

from benchmarks.gpu.turns import rates_in_turn
from benchmarks.processes import print_table

CONTENDERS = {
    "modeling/ on JAX": ("benchmarks.gpu.ours",),
    "transformers": ("benchmarks.peers.torch_gpu", "eager"),
    "transformers, compiled": ("benchmarks.peers.torch_gpu", "reduce-overhead"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("names", nargs="+")
    given = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the memory.
    os.environ["KERAS_BACKEND"] = "jax"
    jobs = [(job, name) for job in ("train", "predict") for name in given.names]
    rates = rates_in_turn(
        {
            (job, name, title): (module, job, given.bundle, name, *mode)
            for job, name in jobs
            for title, (module, *mode) in CONTENDERS.items()
        }
    )
    rows = []
    for (job, name, title), own in rates.items():
        rate, ours = map(statistics.median, (own, rates[job, name, next(iter(CONTENDERS))]))
        spread = f"{min(own):,.0f}–{max(own):,.0f}"
        rows.append((job, name, title, f"{rate:,.0f}", spread, f"{ours / rate:.2f}×"))
    print_table(["", "", "", "examples a second", "range", "ours over it"], rows)


if __name__ == "__main__":
    main()
