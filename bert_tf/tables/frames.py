"""Tables whose columns have types: DataFrames and Parquet files."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bert_tf.errors import UsageError
from bert_tf.tables.source import Source
from bert_tf.tables.table import (
    CHUNK_CHARACTERS,
    CHUNK_ROWS,
    Record,
    Table,
    in_chunks,
    unique_names,
)
from bert_tf.tables.values import as_cell


def read_frame(frame: pd.DataFrame) -> Table:
    unnamed = isinstance(frame.columns, pd.RangeIndex)
    names = unique_names(["" if unnamed else as_cell(name) for name in frame.columns])
    parts = range(0, len(frame), CHUNK_ROWS)

    def records() -> Iterator[Record]:
        return _records(frame.iloc[start : start + CHUNK_ROWS] for start in parts)

    return Table("the DataFrame", "DataFrame", names, lambda: in_chunks(records(), len(names)))


def read_parquet(source: Source) -> Table:
    def unreadable(error: Exception) -> UsageError:
        return UsageError(f"Cannot read {source.name} as Parquet: {error}")

    try:
        stored = [n for n in pq.read_schema(source.path).names if not n.startswith("__index_level")]
        metadata = pq.read_metadata(source.path)
    except (pa.ArrowException, OSError) as error:
        raise unreadable(error) from error
    size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    batch_size = max(1, min(CHUNK_ROWS, 4 * CHUNK_CHARACTERS * metadata.num_rows // max(size, 1)))

    def frames() -> Iterator[pd.DataFrame]:
        try:
            with pq.ParquetFile(source.path) as file:
                for batch in file.iter_batches(batch_size, columns=stored):
                    # Arrow's types keep a long id exact in a column that has gaps.
                    yield batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
        except (pa.ArrowException, OSError) as error:
            raise unreadable(error) from error

    names = unique_names(stored)
    return Table(source.name, "Parquet", names, lambda: in_chunks(_records(frames()), len(names)))


def _records(frames: Iterable[pd.DataFrame]) -> Iterator[Record]:
    number = 0
    for frame in frames:
        columns = [map(as_cell, column.to_numpy(dtype=object)) for _, column in frame.items()]
        for cells in zip(*columns, strict=True):
            number += 1
            yield number, list(cells), ""
