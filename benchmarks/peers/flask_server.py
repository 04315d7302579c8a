"""The usual tutorial server: Flask, transformers, float32, one text a request, padded to 128."""

import argparse
from typing import Any

import torch
from flask import Flask, jsonify, request
from transformers import AutoModelForSequenceClassification, AutoTokenizer

LABELS = ("negative", "neutral", "positive")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-chinese")
    parser.add_argument("--port", type=int, default=0)
    flags = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(flags.model)
    # The head is untrained, which changes the answers and not the work.
    model = AutoModelForSequenceClassification.from_pretrained(flags.model, num_labels=len(LABELS))
    model.float().eval()
    app = Flask(__name__)

    @app.post("/predict")
    def predict() -> Any:
        text = request.get_json().get("text")
        if not text:
            return jsonify(error="No text provided"), 400
        inputs = tokenizer(
            text, padding="max_length", truncation=True, max_length=128, return_tensors="pt"
        )
        with torch.no_grad():
            probabilities = model(**inputs).logits.softmax(-1)[0]
        return jsonify(
            sentiment=LABELS[int(probabilities.argmax())],
            confidence=float(probabilities.max()),
            probabilities=dict(zip(LABELS, probabilities.tolist(), strict=True)),
        )

    app.run("127.0.0.1", flags.port)


if __name__ == "__main__":
    main()
