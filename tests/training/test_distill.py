import dataclasses
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
import tensorflow as tf
from scipy import special, stats
from sklearn.metrics import f1_score

from bert_tf import api, distill
from bert_tf.artifacts.exits import Exits
from bert_tf.artifacts.target import SingleLabel
from bert_tf.data.dataset import open_dataset
from bert_tf.data.packing import pack
from bert_tf.errors import Stopped, UsageError
from bert_tf.pretrained.safetensors_file import read_safetensors
from bert_tf.training.early_exit import choose_exits
from bert_tf.training.losses import teacher_losses
from bert_tf.training.run import Run
from bert_tf.training.tasks.distill import initial_student
from tests import support

FLAGS = support.QUICK | {"num_train_epochs": 3}


@pytest.fixture(scope="module")
def distilled(tiny_run, tmp_path_factory):
    return api.distill(tiny_run, tmp_path_factory.mktemp("student"), **FLAGS)


def test_the_student_is_smaller_and_its_table_is_what_the_answers_score(
    distilled, tiny_run, tiny_records
):
    dev = open_dataset(str(tiny_records)).read_rows("dev")
    both = [api.load(x).predict(dev["text"])["predicted_label"] for x in (tiny_run, distilled)]
    scores = [f1_score(dev["label"], predicted, average="macro") for predicted in both]
    assert distilled.table["layers"].tolist() == [2, 1]
    assert distilled.table["dev_macro_f1"].tolist() == pytest.approx(scores) and scores[1] > 0.85
    assert distilled.agreement == (both[0] == both[1]).mean() > 0.85


def test_the_score_that_chose_the_exits_is_that_of_the_stored_student(distilled):
    metadata = distilled.run.metadata
    assert metadata.exits.ngram_weight
    assert metadata.best.dev["macro_f1"] == pytest.approx(distilled.table["dev_macro_f1"].iloc[1])


def test_every_command_takes_the_student_for_a_run(distilled, tiny_run, tiny_records, tmp_path):
    assert api.evaluate(model=distilled, output_dir=tmp_path / "report").metrics["accuracy"] > 0.8
    export = api.export(distilled, tmp_path / "export", format="onnx")
    assert export.checks["largest_difference"] < 1e-4
    label = api.load(export).predict("今天的菜好棒")["predicted_label"][0]
    assert api.explain("今天的菜好棒", model=distilled).label == label
    assert api.embed(support.reviews(3), model=distilled).shape == (3, 32)


def test_the_command_prints_speed_beside_accuracy_and_trains_once(distilled, tiny_run, capsys):
    distill.main(support.flags(model=tiny_run, output_dir=distilled.run.folder, **FLAGS))
    printed = capsys.readouterr()
    assert "already finished" in printed.err
    assert "× as fast, its macro-F1 differs by" in printed.out


@pytest.mark.parametrize(("score", "advises"), [(0.80, True), (0.895, False)])
def test_a_much_worse_student_comes_with_the_remedy(distilled, monkeypatch, capsys, score, advises):
    table = distilled.table.assign(dev_macro_f1=[0.9, score])
    monkeypatch.setattr(api, "distill", lambda **_: dataclasses.replace(distilled, table=table))
    distill.main(support.flags(model="teacher", output_dir="student"))
    assert ("--unlabelled_file" in capsys.readouterr().out) == advises


def test_stopped_and_resumed_equals_uninterrupted(distilled, tiny_run, tmp_path):
    with pytest.raises(Stopped):
        api.distill(tiny_run, tmp_path, **FLAGS, progress=support.Signaller(1))
    api.distill(tiny_run, tmp_path, **FLAGS)
    weights = map(support.last_weights, (tmp_path, distilled))
    assert support.largest_difference(*weights) == 0


def test_a_student_keeps_its_last_weights_even_if_dev_liked_earlier_ones(
    tiny_run, tmp_path, monkeypatch
):
    def only_the_first_is_best(history, _):
        return list(range(len(history)))

    monkeypatch.setattr("bert_tf.training.selection.evaluations_since_best", only_the_first_is_best)
    metadata = api.distill(tiny_run, tmp_path, **FLAGS, layers=1).run.metadata
    assert metadata.best == metadata.history[-1] != metadata.history[0]


def test_unlabelled_texts_that_are_in_dev_or_test_are_dropped(tiny_run, tiny_records, tmp_path):
    dataset, listener = open_dataset(str(tiny_records)), support.Listener()
    train, dev, test = (dataset.read_rows(x)["text"].tolist() for x in ("train", "dev", "test"))
    new = [f"{text}。" for text in support.reviews(80, seed=5)["text"]]
    spaced = [" ".join(text) for text in dev[:4]]
    (file := tmp_path / "more.txt").write_text(
        "\n".join([*new, *spaced, *test[:3], train[0], new[0]]), "utf-8"
    )
    flags = FLAGS | {"num_train_epochs": 1, "unlabelled_file": file}
    student = api.distill(tiny_run, tmp_path / "run", **flags, progress=listener).run
    notes = "\n".join(listener.notes)
    assert "from 80 unlabelled texts, without 2 repeats" in notes
    assert "7 texts that are in dev or test" in notes
    assert student.record["history"][-1]["step"] == (240 + 80) / 16
    assert len(student.text_hashes()["basic"]) == 320
    assert not np.isin(dataset.text_hashes("dev", "test"), student.text_hashes()["basic"]).any()
    labelled = pd.DataFrame({"text": [*new[:5], *dev], "label": "neutral"})
    assert api.compare([tiny_run, student], file=labelled).seen_rows == 5
    with pytest.raises(UsageError, match="differs in the data"):
        other = pd.DataFrame({"text": new[:70]})
        api.distill(tiny_run, student, **flags | {"unlabelled_file": other})


def test_the_student_starts_as_the_teacher_less_its_top_half(tiny_run):
    teacher = Run.open(str(tiny_run))
    theirs = read_safetensors(teacher.weights_path())
    lower = {name: tensor for name, tensor in theirs.items() if "layer_1" not in name}
    assert support.largest_difference(initial_student(teacher, 1).read_tensors(), lower) == 0


def test_the_loss_is_the_divergence_from_the_teachers_softened_answers():
    inputs, teacher = pack(support.sequences([9, 3, 5])), support.tiny_model()
    logits = tf.constant([[2.0, 0, -1], [0, 0, 0], [-3, 1, 1]])
    wanted, given = (special.softmax(x / 2, axis=1) for x in (teacher(inputs), logits))
    found = teacher_losses(SingleLabel(("a", "b", "c")), logits, teacher(inputs))
    np.testing.assert_allclose(found, 4 * stats.entropy(wanted, given, axis=1), atol=1e-5)


def test_mistakes_are_named_before_anything_is_written(
    tiny_run, tiny_export, tiny_checkpoint, tmp_path
):
    made = {"init_checkpoint": tiny_checkpoint, "max_seq_length": 32}
    no_dev = api.prepare(support.reviews(30), tmp_path / "no_dev", dev_fraction=0, **made)
    two = support.reviews(60).query("label != 'neutral'")
    other_labels = api.prepare(two, tmp_path / "two", **made)
    for model, flags, message in [
        (tiny_export, {}, "is an export"),
        (tiny_run, {"layers": 2}, "fewer layers"),
        (tiny_run, {"data_dir": no_dev}, "no dev split"),
        (tiny_run, {"data_dir": other_labels}, "has labels ="),
        (tiny_run, {"unlabelled_file": tmp_path / "absent.txt"}, "absent.txt"),
    ]:
        with pytest.raises(UsageError, match=message):
            api.distill(model, tmp_path / "student", **flags)
    assert not (tmp_path / "student").exists()
    teacher = shutil.copytree(tiny_run, tmp_path / "teacher")
    with pytest.raises(UsageError, match="teacher's own folder"):
        api.distill(teacher, teacher)


def test_another_max_loss_chooses_again_without_training(distilled, tiny_run, tmp_path):
    copy, heard = shutil.copytree(distilled, tmp_path / "copy"), support.Listener()
    again = api.distill(tiny_run, copy, **FLAGS, max_loss=0.5, progress=heard)
    assert "already finished" in "".join(heard.notes) and again.run.metadata.exits.layers == 1
    with pytest.raises(UsageError, match="Leave out that or --layers"):
        api.distill(tiny_run, copy, layers=1, max_loss=0.5)


def test_a_student_keeps_its_teacher_only_while_it_asks_it(
    distilled, tiny_run, tmp_path, monkeypatch
):
    def asking_if_allowed(by_exit, teacher, *rest):
        found = choose_exits(by_exit, None, *rest)
        return found._replace(exits=Exits(1, 99.0, teacher_layers=2)) if teacher else found

    monkeypatch.setattr("bert_tf.training.early_exit.choose_exits", asking_if_allowed)
    folder = shutil.copytree(distilled, tmp_path / "student")
    teacher = shutil.copytree(tiny_run, tmp_path / "teacher")
    heard = support.Listener()
    assert api.distill(teacher, folder, **FLAGS, progress=heard).agreement == 1
    assert "dev rows show a loss only roughly" in heard.notes[-1]
    shutil.rmtree(teacher)
    export = api.export(folder, tmp_path / "int8", format="onnx", quantize="int8")
    assert export.checks["agreement"] > 0.95
    weights = onnx.load(f"{export.folder}/model.onnx").graph.initializer
    assert sum(x.data_type == onnx.TensorProto.INT8 for x in weights) == 1 + 4 + 4 + 5
    assert not api.distill(tiny_run, folder, **FLAGS, ask_teacher=False).run.asks_teacher
    assert not (folder / "teacher.safetensors").exists()
