"""Tiny models and data that all tests share. Treat what these fixtures make as read-only."""

import functools
import gc
import shutil

import hypothesis
import pytest

from bert_tf import api
from bert_tf.startup import start_tensorflow
from tests import support

start_tensorflow()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

SLOWEST = ("test_kinds_of_target", "test_docs", "test_processes", "test_step", "test_model_family")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file stays on one worker, as do all that use `run_of_kind`, so that it trains once.

    The slowest start first, so that the workers end together.
    """
    with_kinds = {item.path for item in items if "run_of_kind" in item.fixturenames}
    for item in items:
        group = "kinds" if item.path in with_kinds else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


def pytest_collection_finish():
    gc.freeze()  # All is imported by now, and need not be scanned at each collection.


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BERT_TF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """A folder laid out as Google's download, with random weights."""
    return support.write_google_checkpoint(tmp_path_factory.mktemp("tiny_bert"))


@pytest.fixture(scope="session")
def masked_lm_checkpoint(tmp_path_factory):
    """`tiny_checkpoint`, with a masked-LM head."""
    tensors = support.google_tensors() | support.masked_lm_tensors()
    return support.write_google_checkpoint(tmp_path_factory.mktemp("masked_lm"), tensors)


@pytest.fixture(scope="session")
def tiny_records(tmp_path_factory, tiny_checkpoint):
    folder = tmp_path_factory.mktemp("records")
    api.prepare(support.reviews(300), folder, init_checkpoint=tiny_checkpoint, max_seq_length=32)
    return folder


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, tiny_records):
    """A finished float32 run that has learnt `support.reviews`."""
    folder = tmp_path_factory.mktemp("run")
    api.train(tiny_records, folder, **support.QUICK, num_train_epochs=6)
    return folder


@pytest.fixture(scope="session")
def run_of_kind(tmp_path_factory, tiny_checkpoint):
    """Gives a finished run on `support.many_labels`, for a key of `support.KINDS`."""

    @functools.cache
    def train(kind):
        folder, frame = tmp_path_factory.mktemp(kind), support.many_labels(400)
        if kind == "columns":
            frame.loc[::5, "topic"] = None
        flags = {"init_checkpoint": tiny_checkpoint, "max_seq_length": 32, **support.KINDS[kind]}
        records = api.prepare(frame, folder / "records", **flags)
        recipe = {"num_train_epochs": 8}
        if kind == "columns":  # Two heads of attention are slow to share out three columns' cues.
            recipe = {"num_train_epochs": 24, "preset": "plain", "dropout": 0}
        return api.train(records, folder / "run", **support.QUICK, **recipe)

    return train


@pytest.fixture(scope="session")
def tiny_predictor(tiny_run):
    return api.load(tiny_run)


@pytest.fixture(scope="session")
def tiny_export(tmp_path_factory, tiny_run):
    """The folder that holds version 1 of a SavedModel."""
    folder = tmp_path_factory.mktemp("export")
    api.export(tiny_run, folder)
    return folder


@pytest.fixture(scope="session")
def tiny_onnx(tmp_path_factory, tiny_run):
    """The folder that holds version 1 of an ONNX export."""
    folder = tmp_path_factory.mktemp("onnx")
    api.export(tiny_run, folder, format="onnx")
    return folder


@pytest.fixture(scope="session")
def public_data():
    if not support.PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are absent; set BERT_TF_DATA to their folder")
    return support.PUBLIC_DATA


@pytest.fixture(scope="session")
def chinese_vocabulary(public_data):
    from bert_tf.artifacts.task import read_vocabulary

    return read_vocabulary(str(public_data / "google_bert/chinese_L-12_H-768_A-12/vocab.txt"))


@pytest.fixture(scope="module")
def browser():
    """Per module: while Playwright runs, its event loop keeps asyncio.run from working."""
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        launched = playwright.chromium.launch(executable_path=chromium, args=offline)
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def tiny_vocabulary():
    from bert_tf.text.vocabulary import WordPieceVocabulary

    return WordPieceVocabulary(tuple(support.TOKENS))
