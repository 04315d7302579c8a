"""SMP2019-ECISA's XML: `<Doc ID>` elements that hold `<Sentence ID label>` elements."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.sax import ContentHandler, SAXParseException

from defusedxml import DefusedXmlException
from defusedxml.sax import make_parser

from bert_tf.errors import UsageError
from bert_tf.tables.files import TextFile
from bert_tf.tables.table import Record, Table, in_chunks

# BERT reads at most 512 tokens, and a Chinese character is a token.
MAX_CONTEXT_CHARACTERS = 512


@dataclass
class _Sentence:
    line: int
    id: str
    label: str | None
    text: str = ""


@dataclass
class _Document:
    id: str
    sentences: list[_Sentence] = field(default_factory=list)


class _Collector(ContentHandler):
    def __init__(self, parser: Any) -> None:
        super().__init__()
        self.parser = parser
        self.finished: list[_Document] = []
        self.count = 0
        self.document = _Document("")
        self.pieces: list[str] | None = None

    def startElement(self, name: str, attrs: Any) -> None:
        values = {key.lower(): value for key, value in attrs.items()}
        if name.lower() == "doc":
            self.count += 1
            self.document = _Document(values.get("id", str(self.count)))
        elif name.lower() == "sentence":
            line = self.parser.getLineNumber()
            self.document.sentences.append(
                _Sentence(line, values.get("id", ""), values.get("label"))
            )
            self.pieces = []

    def characters(self, content: str) -> None:
        if self.pieces is not None:
            self.pieces.append(content)

    def endElement(self, name: str) -> None:
        if name.lower() == "sentence" and self.pieces is not None:
            self.document.sentences[-1].text = "".join(self.pieces).strip()
            self.pieces = None
        elif name.lower() == "doc":
            self.finished.append(self.document)
            self.document, self.pieces = _Document(""), None


def read_ecisa_xml(file: TextFile, context: bool) -> Table:
    if not any(document.sentences for document in _documents(file)):
        raise UsageError(
            f"{file.name} is XML or HTML without SMP2019-ECISA's <Doc> and <Sentence> "
            "elements. Save the table as CSV or xlsx."
        )
    labelled = any(s.label is not None for d in _documents(file) for s in d.sentences)
    roles = {"group": "document", "text": "text"}
    roles |= {"label": "label"} if labelled else {}
    roles |= {"text_b": "context"} if context else {}
    names = ["document", "sentence_id", *list(roles.values())[1:]]

    def records() -> Iterator[Record]:
        for document in _documents(file):
            for index, sentence in enumerate(document.sentences):
                cells = [document.id, sentence.id, sentence.text]
                if sentence.label is not None:
                    cells.append(sentence.label)
                elif labelled:
                    continue
                if context:
                    cells.append(_context(document.sentences, index))
                yield sentence.line, cells, ""

    form = f"SMP2019-ECISA XML, {file.encoding_name}"
    return Table(file.name, form, names, lambda _: in_chunks(records()), roles=roles)


def _context(sentences: list[_Sentence], index: int) -> str:
    """Neighbours from the nearest outwards, so that truncation drops the farthest."""
    context = ""
    for distance in range(1, min(len(sentences), MAX_CONTEXT_CHARACTERS)):
        for other in (index - distance, index + distance):
            if 0 <= other < len(sentences) and sentences[other].text:
                context += sentences[other].text[:MAX_CONTEXT_CHARACTERS] + " "
        if len(context) > MAX_CONTEXT_CHARACTERS:
            break
    return context[:MAX_CONTEXT_CHARACTERS].rstrip()


def _documents(file: TextFile) -> Iterator[_Document]:
    parser = make_parser()
    collector = _Collector(parser)
    parser.setContentHandler(collector)
    try:
        with file.open() as stream:
            block = stream.read(2**16).lstrip()
            while block:
                parser.feed(block)
                yield from collector.finished
                collector.finished.clear()
                block = stream.read(2**16)
        parser.close()
        yield from collector.finished
    except DefusedXmlException as error:
        raise UsageError(
            f"{file.name} declares XML entities, which can expand without limit and are "
            "not read. Remove its <!DOCTYPE>."
        ) from error
    except SAXParseException as error:
        raise UsageError(
            f"{file.name}, line {error.getLineNumber()}: the XML is broken "
            f"({error.getMessage()}). In a text, write & as &amp; and < as &lt;."
        ) from error
