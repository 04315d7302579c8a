"""Tell from their contents which columns could be texts and which could be labels."""

from dataclasses import dataclass

import pandas as pd

from bert_tf.tables.names import is_bookkeeping
from bert_tf.tables.table import Table
from bert_tf.tables.values import is_code, is_number

SAMPLE_ROWS = 2000
MAX_LABELS = 500
MAX_NAME_BYTES = 24  # user names, places and products: eight Chinese characters


@dataclass(frozen=True)
class Profile:
    """A summary of the cells of a column that are not blank."""

    name: str
    count: int
    distinct: int
    length: float  # in UTF-8 bytes, which weigh a Chinese character like a short word
    numbers: bool
    codes: bool
    fractions: bool

    @property
    def repeats(self) -> bool:
        return self.distinct <= min(MAX_LABELS, 0.7 * self.count)


def profile(name: str, column: pd.Series) -> Profile:
    cells = [cell for cell in column.str[:600].str.strip() if cell]
    most = 0.8 * len(cells)
    return Profile(
        name,
        len(cells),
        len(set(cells)),
        sum(len(cell.encode()) for cell in cells) / max(len(cells), 1),
        numbers=sum(map(is_number, cells)) > most,
        codes=sum(map(is_code, cells)) > most,
        fractions=sum(is_number(c) and not float(c).is_integer() for c in cells) > len(cells) / 2,
    )


def profile_columns(table: Table) -> list[Profile]:
    """Sample the whole table, since files are often sorted by label."""
    sample = pd.DataFrame(columns=table.column_names, dtype="str")
    step = 1
    for rows in table.chunks():
        cells = rows.cells
        if len(rows.problems) < len(rows):
            cells = cells.drop(index=list(rows.problems))
        # Drawn at random: every second row of alternating labels would be one class.
        sample = pd.concat([sample, cells.sample(-(-len(cells) // step), random_state=0)])
        while len(sample) > 2 * SAMPLE_ROWS:
            sample, step = sample.sample(frac=0.5, random_state=0), 2 * step
    return [profile(name, sample[name]) for name in table.column_names]


def likely_texts(profiles: list[Profile], wanted: int = 1) -> list[str]:
    """The columns of prose, less those that are plainly labels or names."""
    prose = [p for p in profiles if p.count and not p.codes and not is_bookkeeping(p.name)]
    varied = [p for p in prose if not p.repeats]
    if len(varied) >= wanted:
        prose = varied
    elif wanted == 1:  # even texts that repeat have more values than labels do
        prose = [p for p in prose if 2 * p.distinct > max(other.distinct for other in prose)]
    lengths = sorted((p.length for p in prose), reverse=True)[:wanted]
    return [p.name for p in prose if p.length > min(MAX_NAME_BYTES, lengths[-1] / 1.5)]


def likely_labels(profiles: list[Profile]) -> list[str]:
    """The columns with a few short values."""
    short = [
        p
        for p in profiles
        if p.count and p.length <= 60 and not p.fractions and not is_bookkeeping(p.name)
        if not (p.codes and p.length >= 8 and (p.numbers or p.length > 8))  # dates and long ids
    ]
    found = [p for p in short if p.repeats and p.distinct > 1]
    # In a handful of rows nothing need repeat; and a file may hold only one class.
    found = found or [p for p in short if p.distinct == 1 or p.count <= 5]
    return [p.name for p in found]
