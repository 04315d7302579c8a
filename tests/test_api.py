"""The Python API, as an editor and a notebook see it."""

import dataclasses
import inspect
import typing

import pandas as pd
import pytest

from bert_tf import api
from bert_tf.__main__ import COMMANDS
from bert_tf.errors import UsageError
from bert_tf.options.base import kind_of
from bert_tf.training.run import Run
from tests import support

OPTIONS = {name: getattr(api, f"{name.capitalize()}Options") for name in COMMANDS}
OPTIONS |= {"load": api.ModelOptions, "predict_file": api.PredictOptions}


@pytest.mark.parametrize("name", OPTIONS)
def test_each_signature_has_its_commands_options_defaults_and_choices(name):
    parameters = dict(inspect.signature(getattr(api, name)).parameters)
    assert parameters.pop("progress").default is api.QUIET
    fields = dataclasses.fields(OPTIONS[name])
    assert set(parameters) == {field.name for field in fields}
    for field in fields:
        parameter = parameters[field.name]
        if field.default is not dataclasses.MISSING:
            assert parameter.default == field.default, field.name
        if typing.get_origin(kind := kind_of(field)) is typing.Literal:
            annotation = eval(parameter.annotation, vars(api))
            assert kind in (annotation, *typing.get_args(annotation)), field.name


def test_a_wrong_keyword_is_named_with_the_nearest():
    with pytest.raises(UsageError, match=r"no argument epochs\. Did you mean num_train_epochs\?"):
        api.train("records", "run", epochs=3)
    with pytest.raises(UsageError, match="Did you mean model"):
        api.predict(["好"], modle="run")


def test_a_list_is_texts_unless_it_is_of_paths(tiny_run, tmp_path):
    answers = api.predict(["好棒", None, "差坏", "好棒"], model=tiny_run)
    assert answers["predicted_label"].fillna("").tolist() == [
        "positive",
        "",
        "negative",
        "positive",
    ]
    series = pd.Series(["差坏"], index=["x"])
    assert api.predict(series, model=tiny_run).loc["x", "predicted_label"] == "negative"
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path, text in zip(paths, ["好棒\n好赞\n", "差坏\n"], strict=True):
        path.write_text(text)
    assert api.predict(paths, model=tiny_run).iloc[:, 0].tolist() == ["好棒", "好赞", "差坏"]
    with pytest.raises(UsageError, match="names a file"):
        api.predict(list(map(str, paths)), model=tiny_run)
    assert api.predict([], model=tiny_run).shape == (0, 6)


def test_results_print_short_and_show_their_score(tiny_run, tiny_predictor, tmp_path):
    run = Run.open(tiny_run)
    evaluation = api.evaluate(model=run, output_dir=tmp_path, explain_mistakes=0)
    assert f"dev_macro_f1={run.record['best']['dev_macro_f1']:.4f}" in repr(run)
    assert f"macro_f1={evaluation.metrics['macro_f1']:.4f}" in repr(evaluation)
    results = [run, evaluation, tiny_predictor, api.explain("好棒" * 20, model=run)]
    results.append(api.audit(support.reviews(30), vocab_file=tiny_run / "vocab.txt"))
    assert max(len(repr(result)) for result in results) < 200
