"""transformers in float32, one unpadded text at a time. Runs in the peers' environment."""

import csv
import json
import sys
import time

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "google-bert/bert-base-chinese"


def main(table: str, count: str) -> None:
    with open(table, encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)][: int(count)]
    tokenizer = AutoTokenizer.from_pretrained(NAME, do_lower_case=True)
    model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=3).eval()

    def rate(some: list[str]) -> float:
        started = time.perf_counter()
        with torch.inference_mode():
            for text in some:
                inputs = tokenizer(text, truncation=True, max_length=128, return_tensors="pt")
                model(**inputs).logits.softmax(-1)
        return len(some) / (time.perf_counter() - started)

    rate(texts[:10])
    print(json.dumps([rate(texts) for _ in range(3)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
