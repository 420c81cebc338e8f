"""Values from logged tables: what `lstd fit` and `lstd predict` run (docs/logs.md).

A log goes through these modules in turn:

    _sources, _table               find the files and frames, and open each in DuckDB
    _delimited, _parquet           what those two formats need besides
    _survey, _schema               states, and how numbers and dates are written
    _cells, _reader, _records      cells to checked columns, and those to records
    _split, _partition, _spool     records dealt out by episode, and sorted
    _steps, _successors, _passes   rows as features, where cut rows lead, and the evaluation
    _model, _export                the result, and its predictions

`_log` drives them, on threads (`_local`) or on a cluster (`_dask`). `_faults` words what only the
sorted rows show to be wrong.
"""

from lstd.tables._log import Log, fit, read
from lstd.tables._model import TableModel
from lstd.tables._sources import files_named

__all__ = ["Log", "TableModel", "files_named", "fit", "read"]
