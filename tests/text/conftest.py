import csv
import json
from xml.etree import ElementTree

import pytest


@pytest.fixture(scope="session")
def public_texts(public_data):
    """The distinct texts of each public set. Any cell counts: ids and labels do no harm."""
    sets = {}
    for path in sorted(public_data.rglob("*")):
        if path.is_file() and path.suffix not in (".index", ".tf_record"):
            name = path.relative_to(public_data).parts[0]
            sets.setdefault(name, {}).update(dict.fromkeys(_cells(path)))
    return {name: [text for text in texts if not text.isdigit()] for name, texts in sets.items()}


def _cells(path):
    if path.suffix == ".xml":
        return ElementTree.parse(path).getroot().itertext()
    lines = path.read_text("utf-8", "replace").split("\n")
    if path.suffix == ".csv":
        return (cell for row in csv.reader(f"{line}\n" for line in lines) for cell in row)
    if path.suffix == ".json" and lines[0].endswith("}"):
        return (str(cell) for line in lines if line for cell in json.loads(line).values())
    return (cell for line in lines for cell in line.split("\t"))
