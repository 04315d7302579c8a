"""Training examples a second: our defaults, then Model Garden's classifier padded to 128."""

import argparse

from benchmarks.processes import measure, print_rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="from `bert-tf prepare`, for Chinese BERT-base")
    records = parser.parse_args().records
    ours = measure("benchmarks.ours", "train", records, 30)
    theirs = measure("benchmarks.peers.model_garden", "train", f"{records}/train.tf_record", 3)
    print_rates("examples a second", {"bert_tf": ours, "Model Garden": theirs})


if __name__ == "__main__":
    main()
