"""The names that people give to columns, and how a header differs from the rows below it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import median

import numpy as np

from bert_tf.tables.table import Rows, Scan, unique_names

MAX_TITLE_ROWS = 19
MAX_LABELS = 500
SAMPLE_ROWS = 500

# Each role has tiers of patterns over normalised names. An earlier tier wins.
TEXT = (
    "text|texta|文本",
    "review|content|comment|sentence|tweet|body|message|utterance|phrase|(text|review|comment)s"
    "|(review|comment|tweet|message|post|weibo|full|raw|input)(text|content|body)"
    "|评论|評論|内容|內容|正文|句子|语句|留言"
    "|(评论|評論|评价|評價|微博|微博中文|文本|留言|新闻|反馈|帖子)(内容|內容|正文|文本|详情)",
)
LABEL = (
    "labels?|goldlabel|标签|標籤",
    "sentiment|polarity|emotion|class|target|(sentiment|class)label|isduplicate"
    "|情感|情绪|情緒|情感(倾向|傾向|标签|標籤|极性|类别|分类)|极性",
    "category|intent|类别|類別|分类|分類|意图",
    "stars?|rating|评分|評分|星级|星級",
    "tags?",
)
_NUMBERED = ("text", "sentence", "question", "query", "句子", "文本", "问题")
PAIRS = (
    *(("texta", "textb"), ("text", "textb"), ("text", "textpair")),
    *((f"{stem}1", f"{stem}2") for stem in _NUMBERED),
    *(("sentencea", "sentenceb"), ("1string", "2string"), ("premise", "hypothesis")),
)
_LABEL_VALUES = re.compile(
    "pos(itive)?|neg(ative)?|neu(tral)?|true|false|yes|other|unknown"
    "|[好中差]评|正[面向]|负[面向]|中[性立]|积极|消极|其他"
)
_BOOKKEEPING = re.compile(
    r"(^|[^a-z])(id|uid|qid|guid|idx|index|url|link|date|time|timestamp|user|username|author"
    r"|nickname|unnamed|split|fold)\d*($|[^a-z])"
    r"|(编号|編號|序号|序號|单号|时间|時間|日期|链接|网址|用户|用户名|昵称|作者|账号)$"
)
_IN_A_HEADER = re.compile(
    "|".join([*TEXT, *LABEL, *(name for pair in PAIRS for name in pair)])
    + r"|id|index|title|column\d+|predictedlabel|reason|编号|序号|标题"
)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CODE = re.compile(
    r"(https?://|www\.)[!-~]+"
    r"|\d{1,4}[-/.年月:]\d[\d\-/.年月日时分秒:+ TZAPM]*"  # a date or a time
    r"|(?=.*\d)[A-Za-z\d_\-.@:/]+"  # an id such as train-17
)


def normalised(name: str) -> str:
    """`Comment Text`, `comment_text` and `commentText` are one name."""
    return re.sub(r"[\s_\-#.:\"'\ufeff]", "", unicodedata.normalize("NFKC", name[:200]).lower())


def best_named(names: list[str], tiers: tuple[str, ...]) -> list[str]:
    """The names in the first tier that has any."""
    found = ([name for name in names if re.fullmatch(tier, normalised(name))] for tier in tiers)
    return next(filter(None, found), [])


def is_usual(name: str) -> bool:
    return bool(_IN_A_HEADER.fullmatch(normalised(name)))


def is_label_value(cell: str) -> bool:
    return bool(_LABEL_VALUES.fullmatch(normalised(cell)))


def is_bookkeeping(name: str) -> bool:
    """Whether the name says that its column holds ids, dates, users or links."""
    return bool(_BOOKKEEPING.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def is_number(cell: str) -> bool:
    return len(cell) < 50 and bool(_NUMBER.fullmatch(cell.strip()))


def is_code(cell: str) -> bool:
    """Whether the cell is a number, an id, a date or a link: anything but prose."""
    return is_number(cell) or (len(cell) < 500 and bool(_CODE.fullmatch(cell.strip())))


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def column_tests(rows: list[list[str]], width: int) -> dict[int, Callable[[str], bool]]:
    """A test for each regular column: numbers, ids, dates, labels. The other columns are prose."""
    whole = [row for row in rows if len(row) >= width > 1 and not filled(row[width:])]
    columns = ([cell for row in whole if (cell := row[c].strip())] for c in range(width))
    return {column: test for column, test in enumerate(map(_column_test, columns)) if test}


def _column_test(cells: list[str]) -> Callable[[str], bool] | None:
    if not cells:
        return lambda cell: not cell.strip()
    for test in (is_number, is_code):
        if sum(map(test, cells)) >= 0.8 * len(cells):
            return test
    values = set(cells)
    longest = max(map(len, values))
    if all(map(is_label_value, values)):
        return is_label_value
    if len(values) > len(cells) / 2 or longest > 30 or re.search("[，。！？]", "".join(values)):
        return None
    if len(cells) > 100 and len(list(groupby(cells))) == len(values):
        # Sorted by label, so other labels will follow the sample.
        return lambda cell: 0 < len(cell) <= longest + 2 and cell.isascii() == cells[0].isascii()
    return lambda cell: cell.strip() in values


@dataclass(frozen=True)
class Header:
    names: list[str]
    rows: int = 0  # of those at the top of the table: any titles, and the header itself
    titles: int = 0

    def tidying(self, scan: Scan) -> Scan:
        """Mark repeats of the header. Under titles, blank rows are spacing and are left out."""

        def tidy(repairs: Counter[str]) -> Iterator[Rows]:
            repairs["title rows left out"] += self.titles
            for rows in scan(repairs):
                if self.rows > 1:
                    repairs["blank rows left out"] += int((blank := rows.blank()).sum())
                    rows = rows.where(~blank)
                if filled(names := self.names[: rows.cells.shape[1]]) > 1:
                    for row in np.flatnonzero(rows.cells.iloc[:, -1] == names[-1]).tolist():
                        if unique_names(rows.cells.iloc[row]) == unique_names(names):
                            rows.problems[row] = "repeats the header"
                yield rows

        return tidy


def find_header(rows: list[list[str]], stated: bool | None) -> Header:
    """The header among a table's first rows. `stated` is the value of --header."""
    for index, row in enumerate([] if stated is False else rows[: MAX_TITLE_ROWS + 1]):
        # Only a title, which is narrower, may stand above a header. Anything else is data.
        titles = [other for other in rows[:index] if filled(other)]
        below_data = any(len(t) == len(row) and filled(t) >= filled(row) for t in titles)
        body = [other for other in rows[index + 1 :] if other != row]
        if not below_data and filled(row) > bool(titles) and _is_header(row, body, bool(titles)):
            return Header(row, index + 1, len(titles))
    return Header(rows[0], 1) if stated and rows else Header([])


def _is_header(row: list[str], body: list[list[str]], under_titles: bool) -> bool:
    names = {column: cell.strip() for column, cell in enumerate(row) if cell.strip()}
    usual = sum(map(is_usual, names.values()))
    if len(names) == 1 and any(sum(map(is_usual, set(other))) > 1 for other in body[:3]):
        return False  # a title may be one usual word too
    if usual > 1 or (usual and all(is_usual(n) or is_bookkeeping(n) for n in names.values())):
        return True
    if not usual and any(len(n) > 40 or re.search("[，。！!]", n) for n in names.values()):
        return False
    tests = {c: t for c, t in column_tests(body, len(row)).items() if c in names and not t("")}
    unlike = [test for c, test in tests.items() if not test(names[c])]
    # A name such as q1 passes for an id, so ids are no sign of data.
    like = any(test(names[c]) for c, test in tests.items() if test is not is_code)
    if usual:
        return bool(unlike) or not (like or under_titles or any(map(is_label_value, row)))
    if len(row) > 1 and row == list(map(str, range(len(row)))):  # pandas' default names
        return len(tests) < len(row)
    wordless = any(not re.search(r"[^\W\d]", name) for name in names.values())
    if len(row) == 1 or like or wordless or any(map(is_label_value, row)):
        return False
    prose = {c: [r[c] for r in body if len(r) > c and r[c]] for c in names if c not in tests}
    if is_number in unlike:  # or else a broken label, whose text is as long as the others
        return all(len(names[c]) <= 8 or names[c].isascii() for c in prose)
    differs = [_is_name(names[c], cells, bool(unlike)) for c, cells in prose.items()]
    return not under_titles and bool(differs or unlike) and all(differs)


def _is_name(first: str, cells: list[str], suspected: bool) -> bool:
    """Whether the first cell of a column of prose is too unlike the others to be one of them."""
    if first.isascii() and first.isidentifier() and sum(map(str.isascii, cells)) < len(cells) / 5:
        return True
    return len(cells) >= 4 and len(first) < 0.75 * (median if suspected else min)(map(len, cells))
