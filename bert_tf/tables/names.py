"""The names that people give to columns, in English and Chinese."""

import re
import unicodedata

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
)
PAIRS = (
    ("texta", "textb"),
    ("text", "textb"),
    ("text", "textpair"),
    ("text1", "text2"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("1string", "2string"),
    ("question1", "question2"),
    ("query1", "query2"),
    ("premise", "hypothesis"),
    ("句子1", "句子2"),
    ("文本1", "文本2"),
    ("问题1", "问题2"),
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


def normalised(name: str) -> str:
    """`Comment Text`, `comment_text` and `commentText` are one name."""
    return re.sub(r"[\s_\-#.:\"'\ufeff]", "", unicodedata.normalize("NFKC", name[:200]).lower())


def best_named(names: list[str], tiers: tuple[str, ...]) -> list[str]:
    """The names in the first tier that has any."""
    for tier in tiers:
        if found := [name for name in names if re.fullmatch(tier, normalised(name))]:
            return found
    return []


def is_usual(name: str) -> bool:
    return bool(_IN_A_HEADER.fullmatch(normalised(name)))


def is_label_value(cell: str) -> bool:
    return bool(_LABEL_VALUES.fullmatch(normalised(cell)))


def is_bookkeeping(name: str) -> bool:
    """Whether the name says that its column holds ids, dates, users or links."""
    return bool(_BOOKKEEPING.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def is_generated(name: str) -> bool:
    return bool(re.fullmatch(r"column_\d+", name))
