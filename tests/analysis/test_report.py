import dataclasses
import string

import numpy as np
import pandas as pd
import pytest

from bert_tf import api
from bert_tf.analysis.evaluation import evaluate_model
from bert_tf.analysis.report.page import language_of, read_words
from bert_tf.artifacts.metadata import ExportMetadata, HistoryEntry
from bert_tf.artifacts.target import SingleLabel
from bert_tf.inference.backend import Backend
from bert_tf.inference.predictor import Predictor
from bert_tf.options.evaluate import EvaluateOptions
from tests import support

NAMES = {"negative": "<b>差评</b>", "neutral": "=1+1 {0} {{7*7}}", "positive": '"><img src=x>'}
MARKUP = "</style><script>document.title=1</script>"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory, tiny_checkpoint):
    """A pair model whose labels, texts and columns hold markup, judged on wrongly labelled rows."""
    folder = tmp_path_factory.mktemp("awkward")

    def rows(count, seed):
        plain = support.reviews(count, seed)
        return plain.assign(reply="<i>&amp;</i>", label=plain["label"].map(NAMES))

    columns = {"text_column": "text", "text_b_column": "reply", "label_column": "label"}
    records = api.prepare(
        rows(120, 0), folder / "r", init_checkpoint=tiny_checkpoint, max_seq_length=32, **columns
    )
    run = api.train(records, folder / "run", **support.QUICK, num_train_epochs=2)
    test = rows(30, 7)
    test = test.assign(text=test["text"] + MARKUP, label=np.roll(test["label"], 1))
    test["<u>shop"] = MARKUP
    test.loc[0, "label"] = "unheard of"
    return api.evaluate(test, model=run, slice_by="<u>shop", explain_mistakes=2)


@pytest.fixture
def visit(browser):
    page = browser.new_page(viewport=PHONE)

    def open_report(evaluation):
        page.goto(f"file://{evaluation.report}")
        return page

    yield open_report
    page.close()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_markup_in_labels_texts_and_columns_stays_text(visit, awkward):
    page = visit(awkward)

    assert page.locator("script, img, u, a, [src], [href], th b, blockquote i").count() == 0
    shown = page.locator("#scores tbody:not(.totals) th").all_inner_texts()
    assert sorted(shown) == sorted(NAMES.values())
    assert page.locator("#slices tbody th").last.inner_text() == MARKUP
    expected = awkward.mistakes[["text", "text_b"]][:12].to_numpy().ravel().tolist()
    assert page.locator("blockquote").all_text_contents() == expected


def test_the_page_shows_the_metrics_and_highlights_the_first_mistakes(visit, awkward):
    page, metrics = visit(awkward), awkward.metrics

    summary = page.locator("#summary").inner_text()
    assert f"模型答对了 {metrics['accuracy']:.1%}" in summary
    assert "有 1 行无法使用" in summary
    cells = list(map(int, page.locator(".matrix tbody td").all_inner_texts()))
    assert cells == np.ravel(metrics["confusion_matrix"]).tolist()
    assert page.locator("#calibration circle").count() == len(metrics["calibration"]["bins"])
    assert page.locator("#review tbody tr").count() == len(metrics["review"]["thresholds"])
    assert page.locator("#training circle").count() == 4 * 2
    assert page.locator("#mistakes li:has(mark)").count() == 2
    assert "learning_rate: 0.003" in page.locator("#origin").inner_text()


def test_the_page_fits_a_phone_and_a_sheet_of_paper(visit, awkward):
    page = visit(awkward)
    assert not overflows(page)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins.
    assert not overflows(page)


def test_hundreds_of_labels_and_no_training_history_make_a_readable_page(
    visit, tiny_predictor, tmp_path
):
    labels = tuple(f"a rather long name for topic {number}" for number in range(200))
    random = np.random.default_rng(0)
    stored = tiny_predictor.model
    adopted = dataclasses.replace(
        stored,
        task=dataclasses.replace(stored.task, target=SingleLabel(labels)),
        metadata=dataclasses.replace(
            stored.metadata, history=(), best=HistoryEntry(9), data_sha256={}
        ),
        export=ExportMetadata(format="onnx", precision="float32", sha256={}, records_key=None),
    )
    backend = Backend(
        "onnx, float32", lambda batch: random.dirichlet(np.ones(200), len(batch)), 200
    )
    predictor = Predictor(adopted, backend)
    rows = pd.DataFrame({"text": [f"text {n} " * 99 for n in range(600)], "label": labels * 3})
    options = EvaluateOptions(file=rows, model=predictor.folder, output_dir=tmp_path)

    page = visit(evaluate_model(predictor, options, support.Listener()))

    assert page.locator("#scores tbody:not(.totals) tr").count() == 200
    matrix = np.array(page.locator(".matrix tbody td").all_inner_texts(), int).reshape(16, 17)
    assert matrix.sum(axis=1).tolist() == [3] * 16
    assert "no training curves" in page.locator("#training").inner_text()
    assert "do not show that the model beats" in page.locator("#summary").inner_text()
    assert not overflows(page)


def test_a_threshold_that_fails_on_the_test_rows_is_not_recommended(tiny_predictor, tmp_path):
    rows = support.reviews(60, seed=7)
    rows["label"] = np.roll(rows["label"], 1)
    flags = {
        "output_dir": tmp_path,
        "language": "en",
        "target_accuracy": 0.8,
        "explain_mistakes": 0,
    }
    options = EvaluateOptions(file=rows, model=tiny_predictor.folder, **flags)

    evaluate_model(tiny_predictor, options, support.Listener())

    assert "Do not rely on it" in (tmp_path / "report.html").read_text("utf-8")


def test_the_language_follows_the_texts():
    assert language_of(pd.Series(["WiFi很差", "ok", "很好"])) == "zh"
    assert language_of(pd.Series(["good", "bad", "fine", "the 饺子 were cold"])) == "en"


def test_both_languages_say_the_same_things():
    def blanks(language):
        return {
            key: {part[1:3] for part in string.Formatter().parse(sentence) if part[1]}
            for key, sentence in read_words(language).items()
        }

    assert blanks("zh") == blanks("en")
