"""What users stored with a release must open in every later one. Never regenerate the fixtures."""

import json
import shutil

import numpy as np
import pytest

from bert_tf import api
from tests import support

FORMATS = support.ROOT / "tests/fixtures/formats"


@pytest.fixture(params=["1", "2"])  # The second has two label columns: a class, and tags.
def stored(request):
    return FORMATS / request.param


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["run", "saved_model", "onnx"])
def test_a_stored_model_gives_the_answers_that_it_gave(stored, expected, name):
    probabilities = api.load(stored / name).probabilities(expected["texts"])
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-5)


def test_a_stored_run_resumes_on_its_stored_records_and_is_evaluated(stored, expected, tmp_path):
    run, listener = shutil.copytree(stored / "run", tmp_path / "run"), support.Listener()
    flags = {"init_checkpoint": FORMATS / "1/pretrained", **expected["flags"]}
    assert api.train(stored / "records", run, **flags, progress=listener).record["finished"]
    assert any(note.startswith("Resuming at step 3") for note in listener.notes)
    evaluation = api.evaluate(
        model=run, data_dir=stored / "records", split="train", explain_mistakes=0
    )
    assert evaluation.metrics["rows"] == evaluation.metrics["training_overlap"]["rows"] == 48
