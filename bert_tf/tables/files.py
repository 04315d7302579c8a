"""From a path or a pipe to bytes that can be read many times, and from bytes to text."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from bert_tf.errors import UsageError

# Text shrinks about threefold when compressed, so only a bomb passes both limits.
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_UNPACKED_RATIO = 100
SAMPLE_BYTES = 2**16

_ASCII = bytes(range(128))
_ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8 with BOM",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16",
    "utf-16-be": "UTF-16",
    "utf-32": "UTF-32",
    "gb18030": "GB18030",
    "big5hkscs": "Big5",
}
# Candidates too, so that their bytes are not taken for Chinese. They are read only when named.
_FOREIGN = ("cp1252", "euc_kr", "euc_jis_2004")
_SUPERSETS = {"gbk": "gb18030", "gb2312": "gb18030"}
_ADVICE = (
    "Name its encoding with --encoding (such as gb18030, big5 or cp1252), or save it as UTF-8."
)
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ\0": lzma}
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class LocalFile:
    """A regular, uncompressed file."""

    name: str
    path: Path
    suffix: str  # of the name that the user gave, less any .gz

    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(SAMPLE_BYTES)


@dataclass(frozen=True)
class TextFile:
    local: LocalFile
    encoding: str

    @property
    def name(self) -> str:
        return self.local.name

    @property
    def encoding_name(self) -> str:
        return _ENCODINGS.get(self.encoding, self.encoding)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Lines end at LF, CR or CRLF only: U+2028 and its kin are part of a cell."""
        errors = "windows-euro" if self.encoding == "gb18030" else "strict"
        raw = self.local.path.open("rb")
        with io.TextIOWrapper(raw, self.encoding, errors, newline="") as file:
            try:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
            except UnicodeError as error:
                place = ""
                if isinstance(error, UnicodeDecodeError):
                    offset = raw.tell() - len(error.object) + error.start
                    raw.seek(0)
                    blocks = (raw.read(min(2**20, offset - at)) for at in range(0, offset, 2**20))
                    place = f", line {1 + sum(block.count(10) for block in blocks)},"
                raise UsageError(
                    f"{self.name}{place} is not valid {self.encoding_name}. {_ADVICE}"
                ) from error


def _windows_euro(error: UnicodeError) -> tuple[str, int]:
    """Chinese Windows writes € as the byte 0x80, which Python's GB18030 lacks."""
    if isinstance(error, UnicodeDecodeError) and error.object[error.start] == 0x80:
        return "€", error.start + 1
    raise error


codecs.register_error("windows-euro", _windows_euro)


def open_file(name: str) -> LocalFile:
    path = Path(name).expanduser()
    suffixes = [s for s in map(str.lower, path.suffixes) if s not in (".gz", ".bz2", ".xz", ".zip")]
    suffix = suffixes[-1] if suffixes else ""
    try:
        if name == "-":
            source = _copied(sys.stdin.buffer, "standard input", suffix)
        elif path.is_fifo():
            with path.open("rb") as pipe:
                source = _copied(pipe, name, suffix)
        else:
            source = LocalFile(name, path, suffix)
        head = source.head()
    except FileNotFoundError as error:
        raise UsageError(f"{name} does not exist. Check the path.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from error
    try:
        return _unpacked(source, head)
    except _DAMAGE as error:
        raise UsageError(f"Cannot unpack {source.name}: {error}. Is it damaged?") from error


def _copied(stream: Any, name: str, suffix: str, packed: LocalFile | None = None) -> LocalFile:
    with tempfile.NamedTemporaryFile(prefix="bert_tf_", delete=False) as file:
        copy = LocalFile(name, Path(file.name), suffix)
        weakref.finalize(copy, copy.path.unlink, missing_ok=True)
        while block := stream.read(2**20):
            file.write(block)
            if packed:
                _check_size(packed, file.tell())
    return copy


def _unpacked(source: LocalFile, head: bytes) -> LocalFile:
    for magic, module in _DECOMPRESSORS.items():
        if head.startswith(magic):
            with module.open(source.path) as stream:
                return _copied(stream, source.name, source.suffix, source)
    if not head.startswith(b"PK\x03\x04"):
        return source
    with zipfile.ZipFile(source.path) as archive:
        _check_size(source, sum(member.file_size for member in archive.infolist()))
        members = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if "[Content_Types].xml" in members or "mimetype" in members:  # a workbook
            return source
        if len(members) != 1:
            raise UsageError(f"{source.name} holds {len(members)} files. Unzip it and name one.")
        with archive.open(members[0]) as stream:
            return _copied(stream, source.name, Path(members[0]).suffix.lower(), source)


def _check_size(source: LocalFile, size: int) -> None:
    if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * source.path.stat().st_size):
        raise UsageError(
            f"{source.name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB and over "
            f"{MAX_UNPACKED_RATIO} times its size, which is the limit. "
            "If you trust it, unpack it or save it as CSV."
        )


def find_encoding(name: str, files: Iterable[LocalFile], encoding: str | None) -> str:
    """The encoding that the files share. `encoding` is the value of --encoding."""
    import chardet

    sample = _telling_bytes(files)
    guess = chardet.detect(
        sample,
        include_encodings=[*_ENCODINGS, *_FOREIGN],
        no_match_encoding=None,
        compat_names=False,
    )
    detected = guess["encoding"] if guess["encoding"] in _ENCODINGS else None
    if encoding is None:
        if detected is None:
            raise UsageError(
                f"{name} is a binary file, or text in an encoding that cannot be told "
                f"from its bytes. {_ADVICE}"
            )
        return detected
    try:
        codec = codecs.lookup(encoding).name
        codec = _SUPERSETS.get(codec, codec)
        "text".encode(codec)  # the registry also has codecs such as zip
        reading = sample.decode(codec, "ignore").lstrip("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"--encoding {encoding} is not known. Try utf-8 or gb18030.") from error
    if detected and sample and guess["confidence"] > 0.2:
        # Almost any bytes are valid GB18030 or Latin-1, so decoding alone would not object.
        if reading == sample.decode(detected, "ignore").lstrip("\ufeff"):
            return detected
        if not (detected == "big5hkscs" and codec in ("big5", "cp950")):
            raise UsageError(
                f"{name} is {_ENCODINGS[detected]}, not {encoding}. Leave out --encoding."
            )
    return codec


def _telling_bytes(files: Iterable[LocalFile]) -> bytes:
    """The first lines that are not plain ASCII, however late they come. Only they differ."""
    sample = b""
    for source in files:
        if b"\0" in (head := source.head()):  # UTF-16 or binary, where 10 need not end a line
            return head
        with source.path.open("rb") as file:
            while len(sample) < SAMPLE_BYTES and (lines := file.readlines(SAMPLE_BYTES)):
                telling = itertools.filterfalse(bytes.isascii, lines)
                sample += b"".join(t if len(t) < 1000 else t.lstrip(_ASCII) for t in telling)
        if len(sample) >= SAMPLE_BYTES:
            break
    return sample[:SAMPLE_BYTES]
