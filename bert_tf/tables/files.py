"""From a path or a pipe to bytes that can be read many times, and from bytes to text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any, TextIO

from bert_tf.errors import UsageError

# Text shrinks about threefold when compressed, so only a bomb passes both limits.
MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO = 256 * 2**20, 100
SAMPLE_BYTES = 2**16

_ASCII = bytes(range(128))
_ENCODINGS = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8 with BOM", "big5hkscs": "Big5"}
_ENCODINGS |= {e: e.upper() for e in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030")}
# Candidates too, so that their bytes are not taken for Chinese. They are read only when named.
_FOREIGN = ("cp1252", "euc_kr", "euc_jis_2004")
_ADVICE = "Name its encoding with --encoding (such as gb18030 or cp1252), or save it as UTF-8."
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh[1-9]1AY": bz2, b"\xfd7zXZ\0": lzma}
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass
class InputFile:
    """A regular, uncompressed file."""

    name: str
    path: Path
    suffix: str = ""  # of the name that the user gave, less any .gz
    encoding: str = "utf-8"

    @property
    def encoding_name(self) -> str:
        return _ENCODINGS.get(self.encoding, self.encoding)

    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(SAMPLE_BYTES)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Lines end at LF, CR or CRLF only: U+2028 and its kin are part of a cell."""
        errors = "windows-euro" if self.encoding == "gb18030" else "strict"
        raw = self.path.open("rb")
        with io.TextIOWrapper(raw, self.encoding, errors, newline="") as file:
            try:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
            except UnicodeError as error:
                end = raw.tell() - len(getattr(error, "object", b"")) + getattr(error, "start", 0)
                raw.seek(0)
                line = 1 + sum(
                    raw.read(min(2**20, end - n)).count(10) for n in range(0, end, 2**20)
                )
                place = f"{self.name}, line {line},"
                raise UsageError(f"{place} is not valid {self.encoding_name}. {_ADVICE}") from error

    def lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not blank, with their numbers."""
        with self.open() as file:
            yield from ((n, x.rstrip("\r\n")) for n, x in enumerate(file, 1) if not x.isspace())


def _windows_euro(error: UnicodeError) -> tuple[str, int]:
    """Chinese Windows writes € as the byte 0x80, which Python's GB18030 lacks."""
    if isinstance(error, UnicodeDecodeError) and error.object[error.start] == 0x80:
        return "€", error.start + 1
    raise error


codecs.register_error("windows-euro", _windows_euro)


def open_file(name: str) -> InputFile:
    path = Path(name).expanduser()
    suffix = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", name.lower())).suffix
    try:
        if name == "-":
            return _unpacked(_copied(sys.stdin.buffer, "standard input", ""))
        if path.is_fifo():
            with path.open("rb") as pipe:
                return _unpacked(_copied(pipe, name, suffix))
        return _unpacked(InputFile(name, path, suffix))
    except FileNotFoundError as error:
        cause = "is a bucket or URL. Copy it to a disk" if "://" in name else None
        raise UsageError(f"{name} {cause or 'does not exist. Check the path'}.") from error
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise UsageError(f"Cannot read {name}: {reason}.") from error


def _unpacked(file: InputFile) -> InputFile:
    head = file.head()
    for magic, module in _DECOMPRESSORS.items():
        if re.match(magic, head):
            with module.open(file.path) as stream:
                return _copied(stream, file.name, file.suffix, file)
    if not head.startswith(b"PK\x03\x04"):
        return file
    with zipfile.ZipFile(file.path) as archive:
        _check_size(file, sum(member.file_size for member in archive.infolist()))
        members = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if "[Content_Types].xml" in members or "mimetype" in members:  # a workbook
            return file
        if len(members) != 1:
            raise UsageError(f"{file.name} holds {len(members)} files. Unzip it first.")
        with archive.open(members[0]) as stream:
            return _copied(stream, file.name, Path(members[0]).suffix.lower(), file)


def _copied(stream: Any, name: str, suffix: str, packed: InputFile | None = None) -> InputFile:
    with tempfile.NamedTemporaryFile(prefix="bert_tf_", delete=False) as file:
        copy = InputFile(name, Path(file.name), suffix)
        weakref.finalize(copy, copy.path.unlink, missing_ok=True)
        while file.write(stream.read(2**20)):
            _check_size(packed or copy, file.tell())
    return copy


def _check_size(packed: InputFile, size: int) -> None:
    if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed.path.stat().st_size):
        limit = f"over {MAX_UNPACKED_BYTES >> 20} MB and over {MAX_UNPACKED_RATIO} times its size"
        raise UsageError(f"{packed.name} unpacks to {limit}. If you trust it, unpack it first.")


def find_encoding(name: str, files: list[InputFile], given: str | None) -> str:
    """The encoding that the files share. `given` is the value of --encoding."""
    import chardet

    sample, candidates = _telling_bytes(files), [*_ENCODINGS, *_FOREIGN]
    guess = chardet.detect(
        sample, include_encodings=candidates, no_match_encoding=None, compat_names=False
    )
    detected = guess["encoding"] if guess["encoding"] in _ENCODINGS else None
    if given is None and detected is None:
        raise UsageError(f"{name} is a binary file, or its encoding cannot be told. {_ADVICE}")
    try:
        codec = re.sub("^(gbk|gb2312)$", "gb18030", codecs.lookup(given or detected or "").name)
        "text".encode(codec)  # the registry also has codecs such as zip
        reading = sample.decode(codec, "ignore").lstrip("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"--encoding {given} is not known. Try utf-8 or gb18030.") from error
    if detected and sample and guess["confidence"] > 0.2:
        # Almost any bytes are valid GB18030 or Latin-1, so decoding alone would not object.
        if reading == sample.decode(detected, "ignore").lstrip("\ufeff"):
            return detected
        if not (detected == "big5hkscs" and codec in ("big5", "cp950")):
            raise UsageError(f"{name} is {_ENCODINGS[detected]}, not {given}. Drop --encoding.")
    return codec


def _telling_bytes(files: list[InputFile]) -> bytes:
    """The first lines that are not plain ASCII, however late they come. Only they differ."""
    if b"\0" in (head := files[0].head()):  # UTF-16 or binary, where 10 need not end a line
        return head
    sample = b""
    for file in files:
        with file.path.open("rb") as stream:
            while len(sample) < SAMPLE_BYTES and (lines := stream.readlines(SAMPLE_BYTES)):
                telling = filterfalse(bytes.isascii, lines)
                sample += b"".join(t if len(t) < 1000 else t.lstrip(_ASCII) for t in telling)
    return sample[:SAMPLE_BYTES].replace(b"\x01", b",")  # Hive's delimiter would look binary
