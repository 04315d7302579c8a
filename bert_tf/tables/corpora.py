"""Corpus formats with fixed columns: fastText, `label text`, class folders and ECISA's XML."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.parsers import expat

from bert_tf.errors import UsageError
from bert_tf.tables.files import InputFile
from bert_tf.tables.header import MAX_LABELS, is_label_value, is_number
from bert_tf.tables.table import Record, Rows, Table, as_cell, in_chunks

FASTTEXT_LINE = re.compile(r"(__label__[^\s,]+\s+)+[^\t]*|[^\t]*\s__label__\S+\s*")
MAX_CONTEXT_CHARACTERS = 512  # BERT reads 512 tokens, and a Chinese character is a token
_ROLES = {"label": "label", "text": "text"}


def read_labelled_lines(file: InputFile, fasttext: bool) -> Table:
    """`__label__X text` with its labels anywhere, or else `X text`."""

    def records() -> Iterator[Record]:
        for number, line in file.lines():
            if fasttext:
                pieces = re.split(r"(?<!\S)__label__(\S+)\s*", line)
                labels, text = pieces[1::2], "".join(pieces[::2]).strip()
                yield number, [as_cell(labels) if len(labels) > 1 else "".join(labels), text], ""
            elif number > 1 or line != "label text":
                yield number, [*line.split(None, 1), ""][:2], ""

    form = f"{'fastText' if fasttext else 'a label, a space and a text'}, {file.encoding_name}"
    return Table(file.name, form, list(_ROLES), lambda _: in_chunks(records()), roles=_ROLES)


def has_leading_labels(file: InputFile) -> bool:
    """Whether a few words, each used often, open the lines. All count, as they may be sorted."""
    words: Counter[str] = Counter()
    bare = spaced = 0
    for count, (_, line) in enumerate(file.lines()):
        word, _, rest = line.partition(" ")
        words[word] += 1
        bare, spaced = bare + (not rest or rest.isdigit()), spaced + (" " in rest)
        if len(words) > MAX_LABELS or len(word) > 30 or bare > 10 + count / 10:
            return False
    total = words.total()
    repeated = 1 < len(words) <= total / 3 or all(map(is_label_value, words))
    if not repeated or bare > total / 10:
        return False
    if spaced > total / 2 and not all(is_number(word) or is_label_value(word) for word in words):
        raise UsageError(
            f"The lines of {file.name} start with a few words, such as {word!r}. Give "
            "--delimiter space if those are labels, or --delimiter none if they are text."
        )
    return True


def read_class_folders(name: str, files: list[InputFile]) -> Table:
    def records() -> Iterator[Record]:
        for file in files:
            with file.open() as stream:
                yield 1, [file.name, file.path.parent.name, stream.read().rstrip("\r\n")], ""

    def scan(_: Counter[str]) -> Iterator[Rows]:
        for rows in in_chunks(records()):
            yield Rows(rows.cells, rows.lines, files=rows.cells[0].to_numpy(object))

    return Table(name, "a folder for each class", ["file", *_ROLES], scan, roles=_ROLES)


def read_ecisa_xml(file: InputFile, context: bool) -> Table:
    """SMP2019-ECISA's `<Doc ID>` elements, which hold `<Sentence ID label>` elements."""
    if not any(_documents(file)):
        raise UsageError(
            f"{file.name} is XML or HTML without SMP2019-ECISA's <Doc> and <Sentence> "
            "elements. Save the table as CSV or xlsx."
        )
    labelled = any("label" in sentence for document in _documents(file) for sentence in document)
    names = ["document", "sentence_id", "text", *["label"] * labelled, *["context"] * context]
    roles = {"group": "document", "text": "text", "label": "label", "text_b": "context"}

    def records() -> Iterator[Record]:
        for sentences in _documents(file):
            texts = [sentence["text"].strip() for sentence in sentences]
            for index, sentence in enumerate(sentences):
                if "label" in sentence or not labelled:
                    sentence |= {"text": texts[index], "context": context and _near(texts, index)}
                    yield sentence["line"], [sentence[name] for name in names], ""

    form = f"SMP2019-ECISA XML, {file.encoding_name}"
    roles = {role: name for role, name in roles.items() if name in names}
    return Table(file.name, form, names, lambda _: in_chunks(records()), roles=roles)


def _near(texts: list[str], index: int) -> str:
    """Neighbours from the nearest outwards, so that truncation drops the farthest."""
    steps = range(1, min(len(texts), MAX_CONTEXT_CHARACTERS))
    near = (texts[i] for step in steps for i in (index - step, index + step) if 0 <= i < len(texts))
    return " ".join(filter(None, near))[:MAX_CONTEXT_CHARACTERS].rstrip()


def _documents(file: InputFile) -> Iterator[list[dict]]:
    parser = expat.ParserCreate()
    documents: list[list[dict]] = [[]]
    document_id, count = "", 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal document_id, count
        given = {key.lower(): value for key, value in attributes.items()}
        if tag.lower() == "doc":
            count += 1
            document_id = given.get("id", str(count))
            documents.append([])
        elif tag.lower() == "sentence":
            row: dict = given | {"document": document_id, "sentence_id": given.get("id", "")}
            row |= {"line": parser.CurrentLineNumber, "text": ""}
            documents[-1].append(row)
            parser.CharacterDataHandler = lambda piece: row.update(text=row["text"] + piece)

    def end(tag: str) -> None:
        if tag.lower() == "sentence":
            parser.CharacterDataHandler = None

    def refuse(*_: object) -> None:  # they can expand without limit
        raise UsageError(f"{file.name} declares XML entities. Remove its <!DOCTYPE>.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler, parser.buffer_text = refuse, True
    try:
        with file.open() as stream:
            parser.Parse(stream.read(2**16).lstrip())
            while block := stream.read(2**16):
                parser.Parse(block)
                while len(documents) > 1:
                    yield documents.pop(0)
        parser.Parse("", True)
    except expat.ExpatError as error:
        advice = "In a text, write & as &amp; and < as &lt;."
        raise UsageError(f"{file.name} is broken XML ({error}). {advice}") from error
    yield from documents
