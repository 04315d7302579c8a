"""The example in Node, from raw text to the answer that `api.load` gives."""

import json
import shutil
import subprocess

import pytest

from bert_tf import api
from tests import support

EXAMPLE = support.ROOT / "examples/node"

pytestmark = [
    pytest.mark.skipif(shutil.which("node") is None, reason="node is not on PATH"),
    pytest.mark.skipif(
        not (EXAMPLE / "node_modules").is_dir(), reason="run `npm ci --prefix examples/node`"
    ),
]


@pytest.fixture(scope="module")
def export(tmp_path_factory, tiny_run):
    folder = tmp_path_factory.mktemp("onnx")
    api.export(tiny_run, folder, format="onnx")
    return folder


def node_answer(export, text):
    command = ["node", EXAMPLE / "predict.mjs", export / "1", text]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize(
    "text",
    ["<p>WiFi很差&amp;“汤”糟😡</p> http://t.cn/a [SEP]", "今天的菜好棒" + "我们一起吃了饭" * 9],
    ids=["cleaned", "truncated"],
)
def test_node_gives_our_label_and_confidence(export, text):
    ours = api.load(export).predict([text]).iloc[0]
    confidence = pytest.approx(ours["confidence"], abs=1e-5)
    assert node_answer(export, text) == {"label": ours["predicted_label"], "confidence": confidence}


def test_node_gives_no_answer_for_a_text_with_no_tokens(export):
    assert node_answer(export, "<br> \u200b") == {"label": None, "confidence": None}
