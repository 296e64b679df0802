"""One reader for every table that a user brings: CSV, TSV, Parquet, JSON, workbooks, feeds and data frames.

Ask for columns by role, each with the header names that it may go by. Names match whatever their case, spaces
and underscores. Every problem is an `InputError` that names the file, line and column.

| Call | Gives |
|---|---|
| `read_history` | Who did what and when, as arrays in time order |
| `read_attributes` | Named values for each item or user |
| `read_exports` | A shop's items, users and history together, with an account of how they were read |
| `read_rows` | A list of the rows of a small file |
| `open_table` | A `Table` whose rows stay in DuckDB, and spill to disk |
"""

from streamrep.tables.attributes import read_attributes
from streamrep.tables.exports import Exports, read_exports
from streamrep.tables.history import History, read_history
from streamrep.tables.options import TableOptions
from streamrep.tables.rows import Row, read_rows
from streamrep.tables.table import Table, open_table

__all__ = [
    "Exports",
    "History",
    "Row",
    "Table",
    "TableOptions",
    "open_table",
    "read_attributes",
    "read_exports",
    "read_history",
    "read_rows",
]
