"""Nothing is lost or leaked, whatever happens while it is written."""

import json
import os
import shutil
import signal

import numpy as np
import pytest

from bert_tf import api
from bert_tf.artifacts import writing
from bert_tf.errors import UsageError
from tests import support

KILLED_IN_A_SWAP = """
import os, signal, sys
from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import RECORDS
move, left = storage.move, int(sys.argv[2])
def deadly_move(source, target):
    global left
    move(source, target)
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)
with RECORDS.replacing(sys.argv[1]) as stage:
    for name in ("dataset.json", "train.tf_record", "vocab.txt"):
        writing.write_bytes(f"{stage}/{name}", b"new")
    storage.move = deadly_move
"""


def contents(folder):
    return {str(x.relative_to(folder)): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


@pytest.mark.parametrize("moves", [1, 2, 7, 12, 14])
def test_after_a_kill_in_the_swap_the_next_command_finds_the_earlier_records_whole(
    tiny_records, tmp_path, moves
):
    folder = shutil.copytree(tiny_records, tmp_path / "records")
    assert support.python("-c", KILLED_IN_A_SWAP, folder, moves).returncode == -signal.SIGKILL
    with pytest.raises(UsageError, match="does not exist"):
        api.prepare(tmp_path / "absent.csv", folder)
    assert contents(folder) == contents(tiny_records)
    assert not list(folder.glob(".*"))


def test_what_a_killed_export_left_is_removed_by_the_next(tiny_run, tmp_path):
    for name in (".partial", ".partial-0123abcd", "mine.partial-notes"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.onnx").write_text("half")
    api.export(tiny_run, tmp_path, format="onnx")
    assert sorted(os.listdir(tmp_path)) == ["1", "mine.partial-notes"]


@pytest.mark.parametrize("name", ["out.npy", "out.csv"])
def test_a_second_writer_of_an_output_is_refused_even_through_a_link(tiny_run, tmp_path, name):
    (link := tmp_path / f"link_{name}").symlink_to(tmp_path / name)
    command = api.embed if name.endswith("npy") else api.predict_file
    with writing.whole_file(str(tmp_path / name)) as first:
        first.write(b"the first one's")
        with pytest.raises(UsageError, match="Another process is writing"):
            command(support.reviews(3), model=tiny_run, output=link)
    assert (tmp_path / name).read_bytes() == b"the first one's"

    (tmp_path / name).chmod(0o600)
    command(support.reviews(3), model=tiny_run, output=link)
    assert link.is_symlink() and (tmp_path / name).stat().st_size > 100
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == [link.name, name]


def test_evaluate_leaves_googles_eval_results_alone(tiny_run, tmp_path):
    flags = {"model": tiny_run, "output_dir": tmp_path, "explain_mistakes": 0}
    for _ in ("into a folder of Google's", "into its own folder, which Google's script then used"):
        (tmp_path / "eval_results.txt").write_text("eval_loss = 0.5\n")
        with pytest.raises(UsageError, match=r"eval_results\.txt that is not from"):
            api.evaluate(**flags)
        assert (tmp_path / "eval_results.txt").read_text() == "eval_loss = 0.5\n"
        (tmp_path / "eval_results.txt").unlink()
        api.evaluate(**flags)
    api.evaluate(**flags)


@pytest.fixture(scope="module")
def onnx_export(tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    api.export(tiny_run, folder, format="onnx")
    return folder


def test_an_export_holds_no_path_and_still_finds_its_records_on_this_machine(
    tiny_export, onnx_export, tmp_path_factory, tmp_path, monkeypatch
):
    places = [str(tmp_path_factory.getbasetemp()), str(support.ROOT), "records0"]
    for name, content in (contents(tiny_export) | contents(onnx_export)).items():
        assert not any(place.encode() in content for place in places), name
    assert api.evaluate(model=onnx_export, output_dir=tmp_path).metrics["rows"] == 30
    monkeypatch.setenv("BERT_TF_CACHE", str(tmp_path / "another machine's"))
    with pytest.raises(UsageError, match="--data_dir"):
        api.evaluate(model=onnx_export, output_dir=tmp_path)


@pytest.mark.parametrize(
    ("fixture", "name"),
    [
        ("tiny_run", "model.safetensors"),
        ("onnx_export", "1/model.onnx"),
        ("tiny_export", "1/variables/variables.data-00000-of-00001"),
    ],
)
def test_damaged_weights_of_the_right_length_are_refused(request, tmp_path, fixture, name):
    model = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "model")
    content = bytearray((model / name).read_bytes())
    content[-3000:-2000] = bytes(1000)
    (model / name).write_bytes(content)
    with pytest.raises(UsageError, match="is damaged"):
        api.load(model)
    if fixture == "tiny_run":
        with pytest.raises(UsageError, match="is damaged"):
            api.embed(["好"], model=model)


def test_an_edited_description_is_named(tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    for content, message in (
        ({key: x for key, x in record.items() if key != "history"}, "edited or damaged"),
        (record | {"format_version": 99}, "upgrade"),
    ):
        (run / "run.json").write_text(json.dumps(content))
        with pytest.raises(UsageError, match=message):
            api.load(run)


def test_models_open_under_a_name_that_looks_like_a_pattern(
    tiny_export, tiny_checkpoint, tiny_predictor, tmp_path
):
    export = shutil.copytree(tiny_export, tmp_path / "copy[1]")
    expected = tiny_predictor.probabilities("好棒")
    np.testing.assert_allclose(api.load(export).probabilities("好棒"), expected, atol=1e-6)
    checkpoint = shutil.copytree(tiny_checkpoint, tmp_path / "bert[1]")
    assert api.embed(["好"], model=checkpoint).shape == (1, 32)


@pytest.mark.parametrize("given", ["--text=好", "in.txt"])
def test_a_full_disk_under_standard_output_is_one_message(onnx_export, tmp_path, given):
    (tmp_path / "in.txt").write_text("好\n" * 5000)
    with open("/dev/full", "w") as full:
        arguments = ["-m", "bert_tf.predict", given, "--model", onnx_export]
        result = support.python(*arguments, stdout=full, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.endswith("Cannot write standard output: No space left on device.\n")
    assert "Traceback" not in result.stderr


def test_a_full_disk_under_the_resume_file_is_one_message(onnx_export, tmp_path):
    (tmp_path / "in.txt").write_text("好\n" * 5000)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    code = f"{limit}; from bert_tf.predict import main; main()"
    result = support.python(
        "-c", code, "in.txt", "--model", onnx_export, "--output=o.csv", cwd=tmp_path
    )
    assert result.returncode == 2
    assert "Cannot write o.csv.resume" in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "o.csv").exists()
