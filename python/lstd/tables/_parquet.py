"""The columns of floats in a Parquet file.

They need no parsing, and Arrow hands them over in half the time that DuckDB takes.
"""

import itertools
import pathlib
from collections.abc import Generator, Sequence
from typing import Any

from lstd._extras import require
from lstd.tables._sql import arrow

# Without a buffer, Arrow would hold a whole row group.
_BUFFER_BYTES = 1 << 16


class ParquetFile:
    def __init__(self, path: pathlib.Path) -> None:
        self._path, self._parquet = path, require("pyarrow.parquet", "tables")
        with self._parquet.ParquetFile(path) as file:
            self._metadata, schema = file.metadata, file.schema_arrow
        self.names: list[str] = schema.names
        self.floats = {f.name for f in schema if f.type in (arrow.float32(), arrow.float64())}

    def batches(
        self, names: Sequence[str], rows: range | None, n_rows: int
    ) -> Generator[Any, None, None]:
        """Those columns of all rows or of `rows`, as Arrow record batches."""
        rows = rows or range(self._metadata.num_rows)
        sizes = (self._metadata.row_group(i).num_rows for i in range(self._metadata.num_row_groups))
        edges = [0, *itertools.accumulate(sizes)]
        groups = [
            i
            for i, (first, stop) in enumerate(itertools.pairwise(edges))
            if first < rows.stop and stop > rows.start
        ]
        options = {"metadata": self._metadata, "pre_buffer": False, "buffer_size": _BUFFER_BYTES}
        try:
            with self._parquet.ParquetFile(self._path, **options) as file:
                for group in groups:
                    first = edges[group]
                    for batch in file.iter_batches(n_rows, [group], names, use_threads=False):
                        if part := batch[max(rows.start - first, 0) : rows.stop - first]:
                            yield part
                        if (first := first + len(batch)) >= rows.stop:
                            break
        except OSError as error:  # which is what Arrow raises for a damaged page
            raise arrow.ArrowInvalid(str(error)) from error
