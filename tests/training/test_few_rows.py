"""Label words, and what `train` and `prepare` choose for a few dozen rows."""

import json

import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from sklearn.linear_model import LogisticRegression

from bert_tf import api
from bert_tf.data.dataset import open_dataset
from bert_tf.data.records import read_examples
from bert_tf.errors import Stopped, UsageError
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.sources import find_pretrained
from bert_tf.text.graph_engine import GraphEncoder
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.settings import TextSettings
from bert_tf.text.templates import label_tokens, parse_template
from bert_tf.training.label_words import cross_validated, fit_probe
from bert_tf.training.recipe import choose_recipe
from tests import support

NAMES = {"negative": "差", "neutral": "到在", "positive": "好棒赞"}
ID = {token: number for number, token in enumerate(support.TOKENS)}


@pytest.fixture(scope="module")
def records(tmp_path_factory, masked_lm_checkpoint):
    return api.prepare(
        support.reviews(60),
        tmp_path_factory.mktemp("few"),
        dev_file=support.reviews(12, seed=1),
        label_map=NAMES,
        init_checkpoint=masked_lm_checkpoint,
        max_seq_length=32,
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory, records):
    said = support.Listener()
    folder = tmp_path_factory.mktemp("few_run")
    return api.train(records, folder, precision="float32", progress=said), said


def recipe_for(records, rows=60, **flags):
    dataset = open_dataset(records.folder)
    start = find_pretrained(flags.pop("start", None) or dataset.init_checkpoint)
    train, dev = (read_examples(dataset, split) for split in ("train", "dev"))
    options = TrainOptions(output_dir="unused", **flags)
    train = train.take(np.arange(rows) % len(train))
    return choose_recipe(dataset.task, train, dev, start, start.read_tensors(), options)


def test_few_rows_get_label_words_and_a_handful_of_dev_rows_choose_nothing(trained, records):
    run, said = trained
    assert open_dataset(records.folder).counts == {"train": 60, "dev": 12}
    record, notes = run.record, " ".join(said.notes)
    assert (record["options"]["head"], record["options"]["preset"]) == ("label_words", "few")
    assert "label words 差, 到在, 好棒赞" in notes and "12 dev rows are too few" in notes
    assert record["best"] == record["history"][-1] and record["dev_confidence"] == []
    estimate = record["cross_validation"]
    assert estimate["low"] < estimate["accuracy"] < estimate["high"]
    fresh = support.reviews(150, seed=2)
    answers = api.predict(fresh["text"], model=run)["predicted_label"]
    assert (answers == fresh["label"].map(NAMES)).mean() > 0.5
    again = support.Listener()
    api.train(records, run.folder, precision="float32", progress=again)
    assert any("already finished" in note for note in again.notes)


def test_the_kept_encoder_is_halfway_back_and_scoring_or_stopping_changes_nothing(
    trained, records, tmp_path
):
    flags = {"precision": "float32", "eval_steps": 20}
    with pytest.raises(Stopped):
        api.train(records, tmp_path, **flags, progress=support.Signaller(1))
    api.train(records, tmp_path, **flags)
    kept, straight = (find_pretrained(x).read_tensors() for x in (str(tmp_path), trained[0].folder))
    assert support.largest_difference(kept, straight) == 0
    name = "bert/encoder/layer_1/output/dense/kernel"
    first, last = support.google_tensors()[name], support.last_weights(tmp_path)[name]
    assert np.abs(last - first).max() > 1e-4
    np.testing.assert_allclose(kept[name], (first + last) / 2, atol=1e-7)


def test_a_label_words_run_exports_explains_and_teaches(trained, tmp_path):
    run, texts = trained[0], ["好棒", "今天的菜很差" * 9, "<b></b>"]
    expected = api.load(run).probabilities(texts)
    onnx = api.export(run, tmp_path / "onnx", format="onnx")
    np.testing.assert_allclose(api.load(onnx).probabilities(texts), expected, atol=1e-4)
    assert onnx.checks["tokenizer_agreement"] == 1 and np.isnan(expected[2]).all()
    saved = api.export(run, tmp_path / "saved")
    stored = json.loads((tmp_path / "saved/1/assets.extra/export.json").read_text())
    assert stored["template"] == "[MASK][MASK]：{text}。很[MASK]。"
    signatures = tf.saved_model.load(saved.folder).signatures
    found = signatures["serving_default"](text=tf.constant(texts))
    np.testing.assert_allclose(found["probabilities"][:2], expected[:2], atol=1e-4)
    bare = np.zeros((1, 32), np.int32)
    bare[0, :14] = [ID["[CLS]"], *[ID["好"]] * 12, ID["[SEP]"]]
    inputs = {"input_ids": bare, "input_mask": np.sign(bare), "segment_ids": 0 * bare}
    assert not signatures["ids"](**inputs)["has_text"][0]

    explanation = api.explain("今天很好", model=run)
    assert "".join(span.text for span in explanation.segments[0]) == "今天很好"
    student = api.distill(
        run, tmp_path / "student", layers=1, num_train_epochs=1, precision="float32"
    )
    assert student.run.task.text.template == run.task.text.template


@pytest.mark.parametrize(
    ("flags", "preset", "head", "dev_chooses"),
    [
        ({"rows": 999}, "few", "label_words", False),
        ({"rows": 1000}, "default", "dense", False),
        ({"rows": 1000, "template": "[MASK]{text}"}, "default", "label_words", False),
        ({"head": "dense"}, "default", "dense", True),
        ({"preset": "best"}, "best", "dense", True),
        ({"learning_rate": 1e-4}, "plain", "dense", True),
    ],
)
def test_a_named_recipe_or_many_rows_keep_the_dense_head(records, flags, preset, head, dev_chooses):
    recipe = recipe_for(records, **flags)
    assert (recipe.options.preset, recipe.options.head) == (preset, head)
    assert recipe.dev_chooses == dev_chooses
    assert recipe.options.train_batch_size == (8 if preset == "few" else 32)


def test_without_a_masked_lm_head_the_default_says_so_and_the_flag_is_refused(
    records, tiny_checkpoint
):
    recipe = recipe_for(records, start=str(tiny_checkpoint))
    assert recipe.options.head == "dense" and "no masked-LM head" in recipe.notes[0]
    with pytest.raises(UsageError, match="no masked-LM head"):
        recipe_for(records, start=str(tiny_checkpoint), head="label_words")


@pytest.mark.parametrize(
    "pattern", ["[MASK]", "{text}", "[MASK]{text}{text}", "[MASK]{text}" + "好" * 20]
)
def test_a_template_needs_a_mask_one_text_and_room(tiny_vocabulary, pattern):
    with pytest.raises(UsageError, match="--template"):
        parse_template(pattern, TextSettings(tiny_vocabulary, True, 32))


def test_both_engines_put_the_template_around_a_truncated_text(tiny_vocabulary):
    plain = TextSettings(tiny_vocabulary, True, 10)
    settings = TextSettings(
        tiny_vocabulary, True, 10, template=parse_template("很[MASK]{text}。", plain)
    )
    texts = ["好", "今天我们这家店"]
    tokens = "[CLS] 很 [MASK] 好 。 [SEP] [CLS] 很 [MASK] 今 天 我 们 这 。 [SEP]"
    for sequences in (LibraryEncoder(settings)(texts), GraphEncoder(settings)(tf.constant(texts))):
        assert list(sequences.input_ids) == [ID[token] for token in tokens.split()]


@pytest.mark.parametrize(
    ("labels", "chinese", "are_words"),
    [
        (["差", "好棒/赞"], True, True),
        (["0", "1"], True, False),
        (["第1类", "第2类"], True, False),
        (["good", "wifi"], True, False),
        (["good", "wifi"], False, True),
        (["A", "B"], False, False),
        (["LABEL_0", "LABEL_1"], False, False),
    ],
)
def test_which_labels_are_words(tiny_vocabulary, labels, chinese, are_words):
    tokens = label_tokens(labels, TextSettings(tiny_vocabulary, True), chinese)
    assert (tokens is not None) == are_words


def test_the_probe_is_logistic_regression_and_cross_validation_leaks_no_repeat():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    features = rng.normal(size=(90, 20)) + np.eye(3, 20)[labels] + 5
    kernel, bias = fit_probe(features, labels, np.zeros((20, 3)))
    centred = (features - features.mean(axis=0)) / features.var(axis=0).sum() ** 0.5
    inputs = np.column_stack([centred, np.full(90, 0.3)])
    expected = LogisticRegression(alpha=0.3, fit_intercept=False, tol=1e-8).fit(inputs, labels)
    found = special.softmax(features @ kernel + bias, axis=1)
    np.testing.assert_allclose(found, expected.predict_proba(inputs), atol=0.005)

    noise, groups = rng.normal(size=(45, 200)), np.arange(90) % 45
    logits = cross_validated(noise[groups], labels, np.zeros((200, 3)), groups)
    assert (logits.argmax(axis=1) == labels).mean() < 0.6


def test_under_a_hundred_rows_are_not_split_unless_that_is_asked(tiny_checkpoint):
    def sizes(rows, **flags):
        return api.audit(
            support.reviews(rows), init_checkpoint=tiny_checkpoint, **flags
        ).split_sizes

    assert sizes(99) == {"train": 99}
    assert set(sizes(100)) == {"train", "dev", "test"}
    assert sizes(30, dev_fraction=0.2) == {"train": 24, "dev": 6}
