"""Times our `modeling/` on Keras' JAX backend beside transformers, on one GPU."""

import argparse

from benchmarks.processes import measure, print_rates

STEPS = 50
MODES = {"transformers": "eager", "transformers, compiled with CUDA graphs": "reduce-overhead"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("names", nargs="+")
    given = parser.parse_args()
    for name in given.names:
        for job in (("train", given.bundle, name, STEPS), ("predict", given.bundle, name)):
            found = {"modeling/ on JAX": measure("benchmarks.gpu.ours", *job)}
            for title, mode in MODES.items():
                found[title] = measure("benchmarks.peers.torch_gpu", *job, mode)
            print_rates(f"{name}, {job[0]}: examples a second", found)


if __name__ == "__main__":
    main()
