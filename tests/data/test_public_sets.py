import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from bert_tf.data.public_sets import PUBLIC_DATA_SETS, fetch_public
from bert_tf.errors import UsageError
from bert_tf.tables.columns import choose_columns
from bert_tf.tables.reading import open_table


def chnsenticorp_zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for split in ("train", "dev", "test"):
            archive.writestr(f"chnsenticorp/{split}.tsv", "label\ttext_a\n1\t很好\n0\t很差\n")
    return buffer.getvalue()


CONTENTS = {
    "waimai_10k": "label,review\n1,很好\n0,很差\n".encode(),
    "chnsenticorp": chnsenticorp_zip(),
    "ecisa": (
        "id1\ttext\tlabel\ttriples\tid2\n"
        "text_0\t很好\t1\t[['好', '佳', 'Synonym']]\t[2]\ntext_1\t很差\t2\t[]\t[]\n"
    ).encode(),
}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves small stand-ins for the data sets on loopback; yields them by address."""
    served = {}
    for name, content in CONTENTS.items():
        real = PUBLIC_DATA_SETS[name]
        files = dict.fromkeys(real.files, hashlib.sha256(content).hexdigest())
        monkeypatch.setitem(PUBLIC_DATA_SETS, name, replace(real, files=files))
        served |= {f"/{real.repository}/{real.commit}/{path}": content for path in files}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = served.get(unquote(self.path))
            self.send_response(200 if content else 404)
            self.end_headers()
            self.wfile.write(content or b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("BERT_TF_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("BERT_TF_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "splits", "labels"),
    [
        ("waimai_10k", ["train"], ["1", "0"]),
        ("chnsenticorp", ["train", "dev", "test"], ["1", "0"]),
        ("ecisa", ["train", "dev", "test"], ["positive", "negative"]),
    ],
)
def test_a_data_set_downloads_once_and_reads_with_no_flags(name, splits, labels, mirror):
    files = fetch_public(name)
    mirror.clear()
    assert fetch_public(name) == files
    assert list(files) == splits
    for path in files.values():
        table = open_table(path)
        columns, cells = choose_columns(table), table.read().cells
        assert cells[columns.text].tolist() == ["很好", "很差"]
        assert cells[columns.label].tolist() == labels


@pytest.mark.parametrize(("content", "message"), [(b"altered", "SHA256"), (None, "404")])
def test_a_failed_download_says_why_and_leaves_no_file(content, message, mirror, tmp_path):
    mirror.update(dict.fromkeys(mirror, content))
    with pytest.raises(UsageError, match=message):
        fetch_public("waimai_10k")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(UsageError, match="waimai_10k, chnsenticorp, ecisa"):
        fetch_public("imdb")
