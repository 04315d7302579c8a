"""Heads, training options and RoBERTa, each from a table through to the exports."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from bert_tf import api
from bert_tf.export import main as export_command
from tests import support


def assert_exports_agree(run, folder, *texts):
    expected = api.load(run).probabilities(*texts)
    for form in ("saved_model", "onnx"):
        export_command(support.flags(model=run.folder, export_dir=folder / form, format=form))
        np.testing.assert_allclose(
            api.load(folder / form).probabilities(*texts), expected, atol=1e-5
        )


@pytest.mark.parametrize(
    "flags",
    [
        {"head": "bilstm", "freeze_layers": 1, "balance": "sampling"},
        {"head": "bilstm_attention", "augment": 0.1, "balance": "weights", "label_smoothing": 0.1},
    ],
    ids=lambda flags: flags["head"],
)
def test_an_lstm_head_learns_and_exports(tiny_records, tmp_path, flags):
    run = api.train(
        tiny_records,
        tmp_path / "run",
        **support.QUICK,
        num_train_epochs=4,
        head_learning_rate=5e-3,
        **flags,
    )
    assert run.record["best"]["dev_accuracy"] > 0.8
    assert_exports_agree(run, tmp_path, support.reviews(9, 1)["text"])


def write_tiny_roberta(folder):
    """Its files as the hub has them: no pooler, and a byte-level BPE with one merge."""
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *map(chr, range(33, 127)), "Ġ", "Ġg"]
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    matching = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    definition = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": x, "special": True, **matching} for i, x in enumerate(tokens[:4])
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": {x: i for i, x in enumerate(tokens)}, "merges": ["Ġ g"]},
    }
    config = support.CONFIG | {
        "vocab_size": len(tokens),
        "type_vocab_size": 1,
        "max_position_embeddings": 130,
    }
    tensors = {
        name: x for name, x in support.google_tensors(config).items() if "pooler" not in name
    }
    support.write_google_checkpoint(
        folder, tensors, config | {"model_type": "roberta", "pad_token_id": 1}
    )
    (folder / "vocab.txt").unlink()
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    return tokens


def test_roberta_reads_pairs_with_its_own_tokenizer_and_exports_ids_only(tmp_path, capsys):
    tokens = write_tiny_roberta(tmp_path / "roberta")
    frame = pd.DataFrame(
        {
            "text_a": [f"{x} g{i}" for i in range(30) for x in "AZ"],
            "text_b": "</s>",
            "label": [0, 1] * 30,
        }
    )
    records = api.prepare(
        frame,
        tmp_path / "records",
        init_checkpoint=tmp_path / "roberta",
        clean="none",
        dev_fraction=0,
        test_fraction=0,
    )
    first = support.read_examples(tmp_path / "records/train.tf_record")[0]
    spelled = [tokens[i] for i in first["input_ids"][: sum(first["input_mask"])]]
    assert spelled == ["<s>", "A", "Ġg", "0", "</s>", "</s>", *"</s>", "</s>"]
    assert not any(first["segment_ids"])

    run = api.train(records, tmp_path / "run", **support.QUICK, num_train_epochs=15)
    assert api.evaluate(frame, model=run).metrics["accuracy"] == 1
    assert_exports_agree(run, tmp_path, ["A g1", "Z"], ["x", ""])
    assert list(tf.saved_model.load(str(tmp_path / "saved_model/1")).signatures) == ["ids"]
    assert "only the signature `ids`" in capsys.readouterr().out
