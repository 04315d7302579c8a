"""The commands as users type them."""

import csv
import importlib
import io
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from bert_tf.__main__ import COMMANDS
from bert_tf.cli.command import parse_flags
from bert_tf.cli.terminal import show, show_columns
from bert_tf.options.prepare import PrepareOptions
from bert_tf.options.train import TrainOptions
from tests import support

WITHOUT_HEAVY_IMPORTS = """
import importlib, sys
from bert_tf.__main__ import COMMANDS
for name in COMMANDS:
    for flag, status in (("--help", 0), ("--no_such_flag", 2)):
        try:
            importlib.import_module(f"bert_tf.{name}").main([flag])
        except SystemExit as exit:
            assert exit.code == status, (name, flag)
assert not {"tensorflow", "keras", "pandas", "numpy"} & set(sys.modules)
"""


def run(command_line):
    name, *argv = shlex.split(command_line)
    importlib.import_module(f"bert_tf.{name}").main(argv)


def test_help_and_a_wrong_flag_answer_without_importing_tensorflow():
    result = support.python("-c", WITHOUT_HEAVY_IMPORTS)
    assert result.returncode == 0, result.stderr
    assert all(f"usage: bert-tf {name}" in result.stdout for name in COMMANDS)


@pytest.mark.parametrize(
    ("command_line", "named"),
    [
        ("prepare missing.csv --output_dir out", "missing.csv"),
        ("prepare empty.csv --output_dir out", "empty"),
        ("prepare binary.csv --output_dir out", "binary.csv"),
        ("prepare one_class.csv --output_dir out", "only one class"),
        ("prepare one_class.csv --output_dir out --text_column 评论", "no column '评论'"),
        ("prepare one_class.csv", "--output_dir is missing"),
        (
            "prepare one_class.csv --output_dir out --dev_fraction 0.6 --test_fraction 0.4",
            "nothing to train on",
        ),
        ("prepare one_class.csv --output_dir out --clean all", "basic, weibo"),
        ("train --data_dir nowhere --output_dir out", "nowhere"),
        ("train --data_dir d --output_dir out --epochs 3", "--num_train_epochs"),
        ("train --data_dir d --output_dir out --train_batch_size 0", "above 0"),
        ("train --data_dir d --output_dir out --learning_rate nan", "above 0"),
        ("train --data_dir d --output_dir out --config wrong.yaml", "--learning_rate"),
        ("predict --model nowhere", "FILE or --text"),
        ("predict --model nowhere --text 好", "does not exist"),
        ("explain --model nowhere --text 好 --text 差", "--text is given 2 times"),
        ("export --model nowhere --export_dir out --quantize int8", "--format onnx"),
    ],
)
def test_a_mistake_exits_2_with_one_message(tmp_path, monkeypatch, capsys, command_line, named):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "binary.csv").write_bytes(bytes(range(256)) * 20)
    (tmp_path / "one_class.csv").write_text(
        "text,label\n" + "".join(f"好{i},1\n" for i in range(9))
    )
    (tmp_path / "wrong.yaml").write_text("learning_rat: 1")
    with pytest.raises(SystemExit) as exit:
        run(command_line)
    errors = capsys.readouterr().err
    assert exit.value.code == 2
    assert errors.count("Error: ") == 1
    assert named in errors[errors.index("Error: ") :]
    assert not (tmp_path / "out").exists()


def test_a_value_may_start_with_a_dash_and_a_switch_may_precede_the_file():
    argv = shlex.split("--context a.xml --labels -1,0,1 --do_lower_case false --output_dir out")
    options = PrepareOptions(**parse_flags(PrepareOptions, "prepare", "", argv))
    assert (options.context, options.file, options.labels) == (True, "a.xml", ("-1", "0", "1"))
    assert options.do_lower_case is False


def test_flags_win_over_the_config_file(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "output_dir: a\nlearning_rate: 3e-5\nseed: 1\nlabels: [no, yes]\n"
    )
    options = TrainOptions(
        **parse_flags(TrainOptions, "train", "", [f"--config={tmp_path}/c.yaml", "--seed=2"])
    )
    assert (options.learning_rate, options.seed, options.labels) == (3e-5, 2, ("no", "yes"))


def test_a_built_wheel_runs_the_main_job_outside_the_checkout_without_noise(
    tiny_checkpoint, tmp_path
):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(support.ROOT / "bert_tf", source / "bert_tf")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(support.ROOT / name, source)
    install = [
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        source,
    ]
    assert support.python("-m", "pip", *install).returncode == 0
    support.reviews(450).to_csv(tmp_path / "评论.csv", index=False)

    for_speed = {
        x: os.environ[x] for x in ("XLA_FLAGS", "TF_NUM_INTRAOP_THREADS") if x in os.environ
    }

    def bert_tf(command_line, **settings):
        command = [sys.executable, site / "bin/bert-tf", *shlex.split(command_line)]
        result = subprocess.run(
            command,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env={"PYTHONPATH": str(site), "HOME": str(tmp_path), **for_speed},
            **settings,
        )
        assert result.returncode == 0, result.stderr
        assert not any(
            x in result.stderr for x in ("I0000", "E0000", "WARNING", "oneDNN", "warnings.warn")
        ), result.stderr
        return result.stdout

    assert "450 kept" in bert_tf(
        f"prepare 评论.csv --output_dir 记录 --init_checkpoint {tiny_checkpoint}"
    )
    bert_tf(
        "train --data_dir 记录 --output_dir 模型 "
        "--learning_rate 3e-3 --train_batch_size 16 --num_train_epochs 10"
    )
    assert "positive" in bert_tf("evaluate --model 模型")
    assert (tmp_path / "模型/evaluation/report.html").exists()
    assert "-p 127.0.0.1:8501:8501" in bert_tf("export --model 模型 --export_dir 导出")
    rows = csv.DictReader(
        io.StringIO(bert_tf("predict - --model 导出", input="今天好棒\n今天差坏\n"))
    )
    assert [row["predicted_label"] for row in rows] == ["positive", "negative"]


def test_one_text_is_shown_as_text(tiny_run, capsys):
    run(f"predict --model {tiny_run} --text '好棒\x1b[2J'")
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert "positive" in shown.splitlines()[2]


def test_every_text_and_every_file_given_is_scored(tiny_run, tmp_path, capsys, monkeypatch):
    run(f"predict --model {tiny_run} --text 好,棒 --text 差坏")
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [["好,棒", "positive"], ["差坏", "negative"]]
    for name, text in (("a", "好棒"), ("b", "差坏")):
        (tmp_path / f"{name}.csv").write_text(f"text\n{text}\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    run(f"predict {tmp_path}/a.csv {tmp_path}/b.csv --model {tiny_run}")
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [["好棒", "positive"], ["差坏", "negative"]]


def test_answers_with_many_columns_are_shown_on_their_side(capsys):
    show_columns({"text": ["甲", "乙"]} | {f"prob_{i}": [i / 100, None] for i in range(20)})
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert (lines[0], lines[-1]) == (["text", "甲", "乙"], ["prob_19", "0.1900"])


def test_a_terminal_that_lacks_a_character_gets_its_escape(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "gbk"))
    show("好😡")
    assert written.getvalue().decode("gbk") == "好\\U0001f621\n"
