import numpy as np
import pytest
import tensorflow as tf
import yaml
from official.nlp.modeling import models

from bert_tf import api
from bert_tf.modeling.encoder import BertEncoder
from bert_tf.pretrained.sources import find_pretrained
from bert_tf.pretrained.weights import load_encoder
from bert_tf.text.graph_engine import pad
from bert_tf.training.run import Run
from tests import support

VERSIONS = ["BertEncoder", "BertEncoderV2"]


def assert_same_outputs(ours, theirs):
    inputs = pad(support.sequences([3, 16, 9]), 16)
    mine, other = ours(inputs, output_hidden_states=True), support.garden_outputs(theirs, inputs)
    np.testing.assert_allclose(mine["pooled_output"], other["pooled_output"], atol=1e-5)
    np.testing.assert_allclose(mine["hidden_states"][1:], other["encoder_outputs"], atol=1e-5)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("holder", ["encoder", "classifier"])
def test_its_checkpoints_load_and_give_its_outputs(tiny_checkpoint, tmp_path, version, holder):
    theirs, rng = support.garden_encoder(support.CONFIG, version), np.random.default_rng(0)
    theirs.set_weights([x + rng.normal(0, 0.1, x.shape) for x in theirs.get_weights()])
    held = (
        {"encoder": theirs} if holder == "encoder" else {"model": models.BertClassifier(theirs, 2)}
    )
    tf.train.Checkpoint(**held).save(str(tmp_path / "ckpt"))
    files = (str(tiny_checkpoint / name) for name in ("vocab.txt", "bert_config.json"))
    pretrained = find_pretrained(str(tmp_path), *files)
    ours = BertEncoder(pretrained.config, "zeros")
    load_encoder(ours, pretrained.read_tensors(), "it")
    assert_same_outputs(ours, theirs)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_fine_tuned_encoder_restores_whole_into_its_encoder(tiny_run, tmp_path, version):
    export = api.export(tiny_run, tmp_path, format="model_garden")
    theirs = support.garden_encoder(support.CONFIG, version)
    status = tf.train.Checkpoint(encoder=theirs).read(f"{export.folder}/bert_model.ckpt")
    status.assert_existing_objects_matched()
    assert_same_outputs(Run.open(str(tiny_run)).load_model().encoder, theirs)
    assert find_pretrained(export.folder).read_tensors().keys() == support.google_tensors().keys()


def test_its_params_file_serves_as_the_config(tiny_checkpoint, tmp_path):
    bert = {"vocab_size": len(support.TOKENS), "num_layers": 3, "hidden_activation": "gelu"}
    (tmp_path / "params.yaml").write_text(
        yaml.dump({"task": {"model": {"encoder": {"bert": bert}}}})
    )
    config = find_pretrained(str(tmp_path), str(tiny_checkpoint / "vocab.txt")).config
    assert (config.num_hidden_layers, config.hidden_act) == (3, "gelu_new")
