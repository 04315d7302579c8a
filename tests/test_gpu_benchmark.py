"""benchmarks/gpu supplies published accuracy, so its runs must be `train`'s."""

import numpy as np
import pytest

from benchmarks.gpu import bundle
from benchmarks.gpu.trials import Trials
from bert_tf import api
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.sources import find_pretrained
from bert_tf.pretrained.weights import model_variables
from tests import support

# The head starts from zeros, and an epoch is one batch, so neither side's draws matter.
CONFIG = support.CONFIG | {"initializer_range": 0.0}
# So that a few steps show the weight decay, the warm-up and the clipping.
FLAGS = {"dropout": 0, "learning_rate": 1e-2, "warmup_proportion": 0.3, "max_grad_norm": 0.3}


def test_a_run_of_the_best_preset_ends_with_trains_weights_and_scores(tmp_path):
    halved = {name: x.astype(np.float16) for name, x in support.google_tensors().items()}
    tensors = {name: x.astype(np.float32) for name, x in halved.items()}
    start = support.write_google_checkpoint(tmp_path / "start", tensors, CONFIG)
    splits = {"dev_file": support.reviews(20, seed=1), "test_fraction": 0}
    records = api.prepare(support.reviews(29), tmp_path / "few", init_checkpoint=start, **splits)
    plainly = {"precision": "float32", "use_xla": False}
    run = api.train(records, tmp_path / "run", preset="best", **plainly, **FLAGS)

    bundle.write_encoder(find_pretrained(str(start)), tmp_path)
    options = TrainOptions(output_dir="unused", **FLAGS)
    bundle.write_splits(records.folder, tmp_path, CONFIG["num_hidden_layers"], options)
    trials = Trials(str(tmp_path), "few", "float32")
    scores = trials.run("best", ("dev",), options.seed)

    model, expected = trials.step.model, support.last_weights(run)
    for variable, weight in zip(model.trainable_variables, trials.step.state.weights, strict=True):
        variable.assign(weight)
    assert support.largest_difference(tensors, {x: expected[x] for x in tensors}) > 0.01
    found = {name: variable.numpy() for name, variable in model_variables(model).items()}
    assert support.largest_difference(found, expected) < 1e-5
    assert scores["dev"] == pytest.approx(run.metadata.best.dev, abs=1e-5)
