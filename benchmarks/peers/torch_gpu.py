"""transformers on a GPU, with random weights, on the examples of a bundle."""

import random
from typing import Any

import torch
from transformers import BertConfig, BertForSequenceClassification

from benchmarks.gpu import stored
from benchmarks.gpu.turns import take_turns
from benchmarks.timing import BATCH, CLASSES, in_batches, run_job

DEVICE = "cuda"
_WIDTH_MULTIPLE = 8  # For the tensor cores, and so that CUDA graphs have few shapes to record.


def _sorted_batches(steps: list[stored.Batches], size: int) -> list[dict[str, torch.Tensor]]:
    examples, batches = sorted(stored.unpacked(steps), key=lambda x: len(x[0])), []
    for some in in_batches(examples, size):
        rows = [torch.tensor(ids, dtype=torch.long) for ids, _ in some]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        ids = torch.nn.functional.pad(ids, (0, -ids.shape[1] % _WIDTH_MULTIPLE))
        labels = torch.tensor([label for _, label in some])
        batch = {"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": labels}
        batches.append({key: x.to(DEVICE) for key, x in batch.items()})
    return batches


def _classifier(bundle: str) -> Any:
    config = BertConfig(**stored.read_config(bundle), num_labels=CLASSES)
    return BertForSequenceClassification(config).to(DEVICE)


def _in_mode(model: Any, mode: str) -> Any:
    return model if mode == "eager" else torch.compile(model, mode=mode, dynamic=True)


def train(bundle: str, name: str, mode: str) -> None:
    ours = stored.timed_steps(bundle, name, "train")
    batches, model = _sorted_batches(ours, BATCH), _classifier(bundle).train()
    random.Random(0).shuffle(batches)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5, eps=1e-6, fused=True)
    forward = _in_mode(model, mode)

    def one_pass() -> None:
        for batch in batches:
            with torch.autocast(DEVICE, torch.bfloat16):
                loss = forward(**batch).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()

    take_turns(one_pass, stored.count(ours))


def predict(bundle: str, name: str, mode: str) -> None:
    ours = stored.timed_steps(bundle, name, "dev")
    batches = _sorted_batches(ours, stored.SCORING_BATCH)
    forward = _in_mode(_classifier(bundle).eval().to(torch.bfloat16), mode)

    @torch.no_grad()
    def one_pass() -> None:
        for batch in batches:
            forward(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
        torch.cuda.synchronize()

    take_turns(one_pass, stored.count(ours))


if __name__ == "__main__":
    run_job(train, predict)
