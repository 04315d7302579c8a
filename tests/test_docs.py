import importlib
import re
import shlex

import pytest

from bert_tf import api
from bert_tf.cli import running
from tests import support

PAGES = [*support.ROOT.glob("*.md"), *(support.ROOT / "docs").glob("*.md")]
COMMAND = re.compile(
    r"^(?:.*\| )?(?:bert-tf |python -m bert_tf\.|python tools/)(\w+)(?:\.py)? (.*)", re.M
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_every_command_line_in_the_docs_has_valid_flags(monkeypatch):
    parse, checked = running.parse_flags, []

    def parse_only(*arguments):
        checked.append(parse(*arguments))
        raise StopIteration

    monkeypatch.setattr(running, "parse_flags", parse_only)
    monkeypatch.setenv("BERT_TF_API_KEY", "k" * 32)  # As the page of the service does.
    for block in (block for page in PAGES for block in blocks(page, "sh")):
        for name, rest in COMMAND.findall(block.replace("\\\n", " ")):
            module = importlib.import_module(f"bert_tf.{name.replace('make_tfrecords', 'prepare')}")
            with pytest.raises(StopIteration):
                module.main(shlex.split(rest.partition(" > ")[0], comments=True))
    assert len(checked) > 30


def test_the_python_example_runs(tiny_checkpoint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/chinese_L-12_H-768_A-12").symlink_to(tiny_checkpoint)
    exec(blocks(support.ROOT / "docs/python.md", "python")[0], {"frame": support.reviews(60)})
    assert "predicted_label" in capsys.readouterr().out
    assert api.load("exports/reviews").labels == tuple(support.CUES)
