"""Excel and OpenDocument workbooks."""

import warnings
from collections.abc import Collection

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from autoimb.data.parsing.notation import LONG_CODE, find_decimal, is_number
from autoimb.data.parsing.strings import TEXT
from autoimb.errors import AutoImbWarning, InputError
from autoimb.io.dialect import Dialect
from autoimb.io.header import SAMPLE_ROWS, find_header, names_or_positions, warn_of_title
from autoimb.io.source import Source
from autoimb.io.table import RawTable


def excel_table(source: Source, dialect: Dialect, known: Collection[str]) -> RawTable:
    """One sheet, as text: one column may mix typed cells with numbers and dates keyed in as text."""
    sheet = _main_sheet(source)
    decimal = dialect.decimal or _decimal_of_text_cells(sheet[:SAMPLE_ROWS]) or "."
    rows = {number: [_text(cell, decimal) for cell in row] for number, row in enumerate(sheet, 1)}
    filled = [number for number, row in rows.items() if any(row)]
    if not filled:
        raise InputError(
            f"There is nothing in {source.name}. It needs a row of column names, and then the rows."
        )
    position = find_header([rows[number] for number in filled[:SAMPLE_ROWS]], known)
    header = filled[position]
    if position:
        warn_of_title(source.name, f"row {header}")
    margin = min(
        next(index for index, cell in enumerate(rows[number]) if cell) for number in filled[position:]
    )
    first, *below = (rows[number][margin:] for number in filled[position:][:SAMPLE_ROWS])
    names = names_or_positions(first, below, dialect.has_header, known, source.name)
    start = header if dialect.has_header is False else header + 1
    body = (
        [number for number in filled if number >= start] if len(names) > 1 else range(start, filled[-1] + 1)
    )
    columns = [[rows[number][margin + at] or None for number in body] for at in range(len(names))]
    batch = pa.record_batch([pa.array(cells, TEXT) for cells in columns], names)
    return RawTable(names, lambda: iter([batch]), lambda row: f"row {body[row]} of {source.name}", decimal)


def _main_sheet(source: Source) -> list[list[object]]:
    """The cells of the first visible sheet that looks like a table, and not like a cover note."""
    try:
        with source.path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]
        visible = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = [sheet for sheet in visible if sheet.height]
    except CalamineError as error:
        raise InputError(
            f"Cannot read {source.name} as a workbook ({error}). Save it again, or as CSV."
        ) from error
    if not sheets:
        return []
    first = next((sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1), sheets[0])
    if len(sheets) > 1:
        message = (
            f"Only the sheet {first.name!r} of {source.name} is read. To use another, move it to the front."
        )
        warnings.warn(message, AutoImbWarning, stacklevel=2)
    return [list(row) for row in first.to_python(skip_empty_area=False)]


def _decimal_of_text_cells(rows: list[list[object]]) -> str | None:
    columns = zip(*rows, strict=True)
    keyed_in = ([cell for cell in cells if isinstance(cell, str) and is_number(cell)] for cells in columns)
    return find_decimal(keyed_in, ".")


def _text(cell: object, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell).strip()
    is_whole = cell.is_integer() and abs(cell) < LONG_CODE  # Excel holds every number as a float.
    return str(int(cell)) if is_whole else repr(cell).replace(".", decimal)
