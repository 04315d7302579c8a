"""What users stored with a release must open in every later one. Never regenerate the fixtures."""

import json
import shutil

import numpy as np
import pytest

from bert_tf import api
from tests import support

STORED = support.ROOT / "tests/fixtures/formats/1"
EXPECTED = json.loads((STORED / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["run", "saved_model", "onnx"])
def test_a_stored_model_gives_the_answers_that_it_gave(name):
    probabilities = api.load(STORED / name).probabilities(EXPECTED["texts"])
    np.testing.assert_allclose(probabilities, EXPECTED["probabilities"], atol=1e-5)


def test_a_stored_run_resumes_on_its_stored_records_and_is_evaluated(tmp_path):
    run, listener = shutil.copytree(STORED / "run", tmp_path / "run"), support.Listener()
    flags = {"init_checkpoint": STORED / "pretrained", **EXPECTED["flags"]}
    assert api.train(STORED / "records", run, **flags, progress=listener).record["finished"]
    assert any(note.startswith("Resuming at step 3") for note in listener.notes)
    evaluation = api.evaluate(
        model=run, data_dir=STORED / "records", split="train", explain_mistakes=0
    )
    assert evaluation.metrics["rows"] == evaluation.metrics["training_overlap"]["rows"] == 48
