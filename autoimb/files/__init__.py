"""Tables in files: reading them as people save them, and writing results."""

from autoimb.files.dialect import Dialect
from autoimb.files.reading import read_batches, read_table
from autoimb.files.writing import write_table

__all__ = ["Dialect", "read_batches", "read_table", "write_table"]
