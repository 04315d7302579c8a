"""A default run and its student in int8, beside OpenVINO's BERT-base on the same cores."""

import os
from functools import partial

from benchmarks import data_sets
from benchmarks.processes import in_rounds, measure, print_rates, print_table
from benchmarks.workspace import Workspace
from bert_tf.artifacts.stored_model import find_model
from bert_tf.inference.onnx_backend import MODEL_FILE

# Students were tuned on the first and the last.
TEXTS = {"ecisa": 512, "chnsenticorp": 160, "weibo_covid": 256, "thucnews": 512}
_SINGLE_TEXTS = 100


def int8(name: str, space: Workspace) -> None:
    made = {"BERT-base": space.teacher(name), "student": space.student(name)}
    exports = {title: space.export(run) for title, (run, _) in made.items()}
    rows = []
    for title, (_, measured) in made.items():
        export = find_model(exports[title])
        assert export.export
        shares = (f"{export.export.checks[key]:.1%}" for key in ("agreement", "float32_share"))
        size = os.path.getsize(export.path(MODEL_FILE)) / 1e6
        rows.append((title, f"{measured.seconds:.0f}", *shares, f"{size:.0f}"))
    print_table([name, "seconds to train", "the run's labels", "in float32", "MB"], rows)
    for split in ("dev", "test"):
        pair = (made["BERT-base"][0], exports["student"])
        print(measure("bert_tf.compare", *pair, "--split", split).output)
    _rates(name, space, exports)


def _rates(name: str, space: Workspace, exports: dict[str, str]) -> None:
    peer, folder = partial(space.peer, "openvino_int8"), space.folder
    ours = partial(measure, "benchmarks.ours", "predict")
    rows, count = data_sets.read_rows(space.records(name), "eval"), TEXTS[name]
    table, fewer = (
        data_sets.write_table(rows.sample(size, random_state=0), f"{folder}/texts_{size}.csv")
        for size in (count, _SINGLE_TEXTS)
    )
    if not os.path.exists(f"{folder}/int8.xml"):
        peer("build", folder, table)
    batch, precision = peer("best_settings", folder, table).result
    title = f"OpenVINO int8 and {precision}, batch {batch}"
    contenders = {own: partial(ours, path, table, count) for own, path in exports.items()}
    contenders[title] = partial(peer, "predict", folder, table, batch, precision)
    print_rates("texts a second", in_rounds(contenders), base=title)
    contenders = {own: partial(ours, path, fewer, 1) for own, path in exports.items()}
    contenders["OpenVINO int8"] = partial(peer, "predict_singly", folder, fewer, precision)
    print_rates("texts a second, one a call", in_rounds(contenders), base="OpenVINO int8")
