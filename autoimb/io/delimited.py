"""CSV and its relatives, parsed by Arrow. Arrow counts no lines, so the csv module finds those to name."""

import codecs
import csv
import io
import math
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice, tee
from typing import TextIO

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autoimb.data.parsing.strings import TEXT, bytes_of, stripped
from autoimb.errors import AutoImbWarning, InputError
from autoimb.io.dialect import Dialect
from autoimb.io.header import SAMPLE_ROWS, names_or_positions, warn_of_title
from autoimb.io.layout import NO_SEPARATOR, Layout, find_layout, is_padded, not_text, open_quote
from autoimb.io.parallel import map_ahead
from autoimb.io.records import arff_table, is_arff, is_spaced, spaced_table
from autoimb.io.source import Source
from autoimb.io.table import RawTable, as_batch

#: Among all encodings, short files are often misjudged. Spreadsheets save these, strictest first.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ENCODING_SAMPLE_BYTES = 2**20
#: Some 50,000 numbers for each column, so that the fixed cost of a column in a block is small.
_CHARACTERS_PER_COLUMN = 400_000
_LARGEST_BLOCK = 2**25
_LONGEST_CELL = 2**26

# The csv module's own limit of 131,072 characters is too little for free text.
csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))


def delimited_table(source: Source, dialect: Dialect, known: Collection[str]) -> RawTable:
    encoding = dialect.encoding or _find_encoding(source)

    def all_lines() -> Iterator[str]:
        with _open_text(source, encoding) as text:
            yield from text

    lines = list(islice(all_lines(), SAMPLE_ROWS))
    if is_arff(lines):
        return arff_table(all_lines, source.name)
    layout = find_layout(lines, source.name, dialect.separator, known)
    is_one_column = layout.separator == NO_SEPARATOR
    if dialect.separator == " " or (is_one_column and is_spaced(lines, known)):
        return spaced_table(all_lines, source.name, dialect.has_header, known)
    names = names_or_positions(layout.header, layout.sample, dialect.has_header, known, source.name)
    layout = replace(layout, header=names)
    if dialect.has_header is False:
        layout = replace(layout, header_line=layout.header_line - 1)
    if layout.has_title:
        warn_of_title(source.name, f"line {layout.header_line}")
    file = _DelimitedFile(source, encoding, layout, is_padded(lines, layout.separator))
    usual_decimal = "." if layout.separator == "," or is_one_column else None
    return RawTable(names, file.batches, file.place, usual_decimal, layout.sample)


def _find_encoding(source: Source) -> str:
    with source.open() as stream:
        head = stream.read(_ENCODING_SAMPLE_BYTES)
    end = len(head)
    # A sample cut in the middle of a character would rule out its own encoding.
    while len(head) == _ENCODING_SAMPLE_BYTES and not head[end - 2 : end].isascii():
        end -= 2
    matches = charset_normalizer.from_bytes(
        head[:end], cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise not_text(source.name)
    # The library ranks by likeness to prose, and so takes a column of euro signs in UTF-8 for cp1252.
    encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
    if encoding != "utf_8":
        message = (
            f"{source.name} is not UTF-8, and is read as {codecs.lookup(encoding).name}. If that garbles its "
            "letters, give its encoding with --encoding."
        )
        warnings.warn(message, AutoImbWarning, stacklevel=2)
    return encoding


@contextmanager
def _open_text(source: Source, encoding: str) -> Iterator[TextIO]:
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with io.TextIOWrapper(source.open(), codec, newline="") as text:
            yield text
    except UnicodeError as error:
        raise InputError(
            f"The text of {source.name} is not all in {codecs.lookup(encoding).name}. "
            "Give its encoding with --encoding, such as cp1252, or save it as UTF-8."
        ) from error


@dataclass(frozen=True)
class _DelimitedFile:
    source: Source
    encoding: str
    layout: Layout
    is_padded: bool

    def batches(self) -> Iterator[pa.RecordBatch]:
        is_checked = False
        try:
            for batch, may_have_lost_a_row in map_ahead(self._parse, self._blocks()):
                if may_have_lost_a_row and not is_checked:
                    self._check_lines()
                    is_checked = True
                yield batch
        except pa.ArrowInvalid:
            self._check_lines()
            raise

    def place(self, position: int) -> str:
        return f"line {next(islice(self._line_numbers(), position, None))} of {self.source.name}"

    def _blocks(self) -> Iterator[str]:
        """Whole rows, a few megabytes at a time.

        Arrow's own streaming reader would call this Python stream from a thread that outlives an error,
        which aborts the interpreter at exit.
        """
        size = min(_CHARACTERS_PER_COLUMN * len(self.layout.header), _LARGEST_BLOCK)
        with self._open_below_header() as text:
            while start := text.read(size):
                line = text.readline()
                parts, n_added = [start + line], 0
                in_quotes = self._ends_in_quotes(parts[0], False)
                # Only the last block ends in empty lines.
                while (in_quotes or line.isspace()) and n_added < _LONGEST_CELL and (line := text.readline()):
                    parts.append(line)
                    n_added += len(line)
                    in_quotes = self._ends_in_quotes(line, in_quotes)
                yield "".join(parts)

    def _ends_in_quotes(self, lines: str, starts_in_quotes: bool) -> bool:
        """Whether the lines end within a quoted cell, which their last few quotes mostly tell.

        An even run of quotes changes nothing. An odd run after a separator opens or closes a cell.
        Any other odd run closes a cell or is an inch mark, and either way no cell is open after it.
        """
        is_flipped, start = False, len(lines)
        while end := lines.rfind('"', 0, start) + 1:
            start = _start_of_run(lines, '"', end)
            if (end - start) % 2:
                cell_start = _start_of_run(lines, " ", start) if self.is_padded else start
                if cell_start and lines[cell_start - 1] not in (self.layout.separator, "\r", "\n"):
                    return is_flipped
                is_flipped = not is_flipped
        return is_flipped != starts_in_quotes

    def _parse(self, block: str) -> tuple[pa.RecordBatch, bool]:
        """The block's stripped cells, and whether one of them may have swallowed a row."""
        names, separator = self.layout.header, self.layout.separator
        if self.is_padded and ' "' in block:  # To Arrow, a quote after a space opens no cell.
            block = re.sub(rf'(?<![^{re.escape(separator)}\r\n]) *("[^"]*(?:""[^"]*)*")', r"\1", block)
        if len(names) == 1:  # An empty line is then a missing value, unless only empty lines follow.
            block = block.rstrip("\r\n")
        data = block.encode() or b"\n"
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1 or not block,
                invalid_row_handler=lambda row: "error" if row.text.strip(f'{separator}" \t') else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        columns = as_batch(table).columns
        may_have_lost_a_row = '"' in block and any(map(self._may_have_swallowed_a_row, columns))
        return pa.record_batch([stripped(cells) for cells in columns], names), may_have_lost_a_row

    @contextmanager
    def _open_below_header(self) -> Iterator[TextIO]:
        with _open_text(self.source, self.encoding) as text:
            for _ in range(self.layout.header_line):
                text.readline()
            yield text

    def _may_have_swallowed_a_row(self, cells: pa.Array) -> bool:
        """Arrow accepts a quote that is never closed, and takes the next lines for part of the cell."""
        if bytes_of(cells)[0].min(initial=255) > ord("\r"):
            return False
        multiline = cells.filter(pc.match_substring_regex(cells, "[\r\n]"))
        n_separators = pc.count_substring(multiline, self.layout.separator)
        return bool(pc.any(pc.greater_equal(n_separators, len(self.layout.header) - 1)).as_py())

    def _check_lines(self) -> None:
        """Raise the error of the first bad line, if there is one."""
        for _ in self._line_numbers():
            pass

    def _line_numbers(self) -> Iterator[int]:
        """The line on which each row starts, up to a bad row, which is an error."""
        layout, name, width = self.layout, self.source.name, len(self.layout.header)
        line = layout.header_line + 1
        with self._open_below_header() as text:
            lines, same_lines = tee(text)
            reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=self.is_padded)
            try:
                for row in reader:
                    written = list(islice(same_lines, layout.header_line + reader.line_num + 1 - line))
                    if len(written) > 1:  # Within one line, loose quoting cannot cost a row.
                        next(csv.reader(written, reader.dialect, strict=True))
                    if len(row) == width or (width == 1 and not row):
                        yield line
                    elif any(map(str.strip, row)):
                        raise InputError(
                            f"Line {line} of {name} has {len(row)} {'cells' if len(row) > 1 else 'cell'} "
                            f"where the header has {width}. Mend or delete that line, put quotes round any "
                            f"value that holds {layout.separator!r}, or give another --separator."
                        )
                    line += len(written)
            except csv.Error as error:
                raise open_quote(name, line) from error


def _start_of_run(text: str, character: str, end: int) -> int:
    while end and text[end - 1] == character:
        end -= 1
    return end
