import dataclasses
import json
import shutil

import numpy as np
import onnx
import pytest
import tensorflow as tf
from scipy import special

from bert_tf import api
from bert_tf.analysis.explanation import Explainer
from bert_tf.artifacts.exits import Exits
from bert_tf.artifacts.target import SingleLabel
from bert_tf.data.examples import Examples
from bert_tf.data.packing import pack
from bert_tf.errors import UsageError
from bert_tf.pretrained.safetensors_file import write_safetensors
from bert_tf.pretrained.weights import load_encoder, model_tensors, model_variables
from bert_tf.text.settings import Sequences
from bert_tf.training.early_exit import Teacher, choose_exits
from bert_tf.training.ngrams import ngram_features
from bert_tf.training.run import NGRAMS_TENSOR, Run
from tests import support

TEXTS = support.many_labels(40, 3)["text"].tolist()


@pytest.fixture(scope="module")
def student(run_of_kind, tmp_path_factory):
    """Three layers of random weights, for classes and tags, with texts leaving at each."""
    folder = shutil.copytree(run_of_kind("columns"), tmp_path_factory.mktemp("exits") / "run")
    config, run = support.CONFIG | {"num_hidden_layers": 4}, Run.open(folder)
    options = dataclasses.replace(run.metadata.options, head="exits")
    (folder / "bert_config.json").write_text(json.dumps(config))
    run = Run.open(folder).updated(options=options)
    model, rng = run.new_model("float32"), np.random.default_rng(0)
    load_encoder(model.encoder, support.google_tensors(config), "the test")
    for layer in (*model.head.exits, model.logits):
        layer.kernel.assign(rng.normal(0, 1, layer.kernel.shape))
    run.write_weights(model)
    run.updated(exits=Exits(3, 0.4, averaged=True, falling=True)).write_record()
    return Run.open(folder), model


def _checked_exports(run, expected, folder):
    exports = [api.export(run, folder / x, format=x) for x in ("saved_model", "onnx")]
    for model in map(api.load, (run, *exports)):
        np.testing.assert_allclose(model.probabilities(TEXTS), expected, atol=1e-4)
        alone = np.concatenate([model.probabilities(text) for text in TEXTS])
        np.testing.assert_allclose(alone, expected, atol=1e-4)
    return exports


def test_every_form_gives_the_blend_of_the_exits_whatever_the_neighbours(student, tmp_path):
    run, whole = student
    predictor, target = api.load(run), run.task.target
    by_exit = whole.every_exit(Examples.from_sequences(predictor.encoder(TEXTS)).padded()).numpy()
    first, second = (run.metadata.exits.share(target, by_exit[i], i) for i in range(2))
    for share in (first, second):  # Texts leave, go on, and lie between.
        assert (share == 1).any() and (share == 0).any() and (share % 1).any()
    later = second * by_exit[1] + (1 - second) * by_exit[:3].mean(axis=0)
    expected = target.activate(first * by_exit[0] + (1 - first) * later)
    exports = _checked_exports(run, expected, tmp_path)
    assert "If" in {
        node.op_type for node in onnx.load(f"{exports[1].folder}/model.onnx").graph.node
    }
    found = api.explain(TEXTS[0], model=run, label="topic=配送")
    assert found.confidence == pytest.approx(expected[0, 4], abs=1e-4)
    assert any(span.score for span in found.segments[0])
    with pytest.raises(UsageError, match="no class for the head exits"):
        api.export(run, tmp_path / "hub", format="huggingface")


def _with_ngrams(student, exits, folder):
    """The run, and the logits of each exit."""
    run = Run.open(shutil.copytree(student[0], folder))
    run = run.updated(exits=dataclasses.replace(exits, ngram_weight=2.0))
    run.write_record()
    with pytest.raises(UsageError, match=r"lacks ngrams\.safetensors"):
        api.load(run)
    table = np.random.default_rng(2).normal(0, 0.3, (101, run.task.target.width)).astype("float32")
    write_safetensors({NGRAMS_TENSOR: table}, run.path("ngrams.safetensors"))
    examples = Examples.from_sequences(api.load(student[0]).encoder(TEXTS))
    by_exit = student[1].every_exit(examples.padded()).numpy()
    return run, by_exit + 2 * ngram_features(examples, 101) @ table


@pytest.mark.parametrize("exits", [Exits(2), Exits(2, 0.4, averaged=True)])
def test_every_form_adds_the_ngrams_to_each_exit(student, exits, tmp_path):
    run, by_exit = _with_ngrams(student, exits, tmp_path / "run")
    logits = by_exit[1]
    if exits.margin:
        share = exits.share(run.task.target, by_exit[0], 0)
        assert (share == 1).any() and (share == 0).any()
        logits = share * by_exit[0] + (1 - share) * by_exit[:2].mean(axis=0)
    _checked_exports(run, run.task.target.activate(logits), tmp_path)


def test_an_explanation_gives_the_ngrams_share_to_the_texts_own_characters(student, tmp_path):
    run, _ = _with_ngrams(student, Exits(1), tmp_path / "run")
    model, text = run.load_model(), "今天的菜好棒"
    inputs = Examples.from_sequences(api.load(run).encoder([text])).padded()
    blank = inputs["input_ids"].copy()
    blank[0, 1:-1] = run.task.text.vocabulary.mask_id
    both = (model(x).numpy().astype(float) for x in (inputs, inputs | {"input_ids": blank}))
    own, blanks = (special.logit(run.task.target.activate(x)[0, 4]) for x in both)
    found = Explainer(run, model=model).explain(text, steps=200, label="topic=配送")
    assert sum(x.score for x in found.segments[0]) == pytest.approx(own - blanks, abs=0.01)


@pytest.mark.parametrize("head", ["dense", "bilstm_attention"])
def test_the_teacher_answers_what_no_exit_is_sure_of_in_every_form(student, head, tmp_path):
    run = Run.open(shutil.copytree(student[0], tmp_path / "run"))
    run = run.updated(exits=Exits(2, 0.7, falling=True, teacher_layers=3, teacher_head=head))
    run.write_record()
    for opening in (api.load, lambda model: api.compare([model, student[0]])):
        with pytest.raises(UsageError, match=r"lacks teacher\.safetensors"):
            opening(run)
    teacher, rng = run.teacher.new_model("float32"), np.random.default_rng(1)
    own = model_tensors(student[1])
    for name, variable in model_variables(teacher).items():
        variable.assign(own[name] if "embeddings" in name else rng.normal(0, 0.3, variable.shape))
    write_safetensors(model_tensors(teacher), run.path("teacher.safetensors"))

    target, inputs = run.task.target, Examples.from_sequences(api.load(run).encoder(TEXTS)).padded()
    by_exit = student[1].every_exit(inputs).numpy()
    first, second = (run.metadata.exits.share(target, by_exit[i], i) for i in range(2))
    asked = ((1 - first) * (1 - second))[:, 0]
    assert (asked == 1).any() and (asked == 0).any() and (asked % 1).any()
    later = second * by_exit[1] + (1 - second) * teacher(inputs).numpy()
    expected = target.activate(first * by_exit[0] + (1 - first) * later)
    explainer = Explainer(run)
    for example in (asked.argmax(), asked.argmin()):
        found = explainer.explain(TEXTS[example], label="topic=配送")
        assert found.confidence == pytest.approx(expected[example, 4], abs=1e-4)
        assert any(span.score for span in found.segments[0])
    _checked_exports(run, expected, tmp_path)


def test_a_text_that_has_left_costs_the_later_layers_nothing(student):
    encoder, seen = student[1].encoder, []
    layer, attend = encoder.transformer_layers[1], encoder.transformer_layers[1].attend
    object.__setattr__(
        layer, "attend", lambda x, *rest: seen.append(tf.shape(x)[0]) or attend(x, *rest)
    )

    @tf.function(input_signature=[Sequences(*[tf.TensorSpec([None], tf.int32)] * 3)])
    def tokens_in_second_layer(sequences):
        encoder(pack(sequences), after_layer=lambda _: tf.constant([False, True, False, True]))
        return seen[-1]

    assert tokens_in_second_layer(support.sequences([9, 3, 5, 4])) == 3 + 4


def test_the_choice_is_the_least_work_that_reaches_the_mark():
    labels, is_easy = np.arange(100) % 2, np.arange(100) < 70
    right = np.eye(2)[labels]
    first = np.where(is_easy[:, None], 3 * right, 1 - right)  # Unsure where it is wrong.
    by_exit, target = np.stack([first, right, right]), SingleLabel(("a", "b"))
    dev = Examples.from_sequences(support.sequences([5] * 100), labels)
    for mark in (0.99, 1.5):
        exits, logits, mean_layers, _ = choose_exits(by_exit, None, dev, target, [mark])
        assert (exits.layers, mean_layers) == (2, pytest.approx(1.3))
        assert (logits.argmax(axis=1) == labels).all()
    assert choose_exits(by_exit, None, dev, target, [1.5, 0.6]).exits == Exits(1)


@pytest.mark.parametrize(
    ("right_at", "hard", "layers", "asks"),
    [
        (None, 10, 1 + 0.1 * 12, True),  # No student reaches the mark.
        (5, 30, 1 + 0.3 * 5, False),  # The student alone is less work.
        (None, 96, 1, False),  # With the teacher, it would be slower than the teacher.
    ],
)
def test_the_teacher_is_asked_only_where_that_pays(right_at, hard, layers, asks):
    labels = np.arange(100) % 2
    right = 9 * np.eye(2)[labels]
    unsure = np.where(np.arange(100)[:, None] < hard, 1 - right / 9, right)
    by_exit = np.stack([right if index == right_at else unsure for index in range(6)])
    dev = Examples.from_sequences(support.sequences([5] * 100), labels)
    found = choose_exits(by_exit, Teacher(12, "dense", right), dev, SingleLabel(("a", "b")), [0.99])
    assert (found.mean_layers, bool(found.exits.teacher_layers)) == (pytest.approx(layers), asks)
    assert found.teachers_share == pytest.approx(hard / 100 * asks)


@pytest.mark.parametrize(("allowed_error", "asked"), [(0.005, 0.18), (0.03, 0.1)])
def test_a_margin_that_matches_the_teachers_score_by_luck_is_not_trusted(allowed_error, asked):
    labels, rows = np.arange(100) % 2, np.arange(100)[:, None]
    right = np.eye(2)[labels]
    teacher = 9 * np.where((rows >= 4) & (rows < 8), 1 - right, right)
    # Four wins and four losses at a lead of 3, and ten more losses at a lead of 1.
    student = np.select(
        [rows < 4, rows < 8, rows < 18], [3 - 3 * right, 3 * right, 1 - right], teacher
    )
    dev = Examples.from_sequences(support.sequences([5] * 100), labels)
    found = choose_exits(
        student[None],
        Teacher(12, "dense", teacher),
        dev,
        SingleLabel(("a", "b")),
        [0.95],
        allowed_error,
    )
    assert found.teachers_share == pytest.approx(asked)


def test_a_falling_margin_would_reach_zero_after_the_last_exit_which_may_be_the_teacher():
    alone, asking = Exits(2, 3.0, falling=True), Exits(2, 3.0, falling=True, teacher_layers=12)
    assert [alone.margin_at(1), asking.margin_at(0), asking.margin_at(1)] == pytest.approx(
        [1.5, 3, 2]
    )
