"""Reading of Excel and OpenDocument workbooks."""

import re
from pathlib import Path
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile, is_zipfile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook

from hslba.data.readers.header_detection import (
    HEADER_SEARCH_ROW_COUNT,
    apply_header,
    find_header_index,
)
from hslba.data.readers.limits import MAX_SHEET_CELL_COUNT, check_table_size
from hslba.data.readers.messages import NoTableError, emit_warning
from hslba.data.readers.type_inference import normalize_decimal_separators
from hslba.errors import DataError
from hslba.utils.formatting import format_list

CODEBOOK_NAME_PATTERN = r"code ?book|dictionary|read ?me|legend|notes?$|variables$|metadata"


def read_workbook(path: Path) -> pd.DataFrame:
    """Read the only sheet that contains a table other than a codebook."""
    _check_sheet_extents(path)
    tables = {}
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            _check_extent(*(index + 1 for index in sheet.end or (0, 0)))
            cells = pd.DataFrame(sheet.to_python(), dtype=object).map(_format_cell)
            rows = cells.head(HEADER_SEARCH_ROW_COUNT).to_numpy().tolist()
            if (header_index := find_header_index(rows)) is not None:
                tables[name] = rows[header_index], cells.iloc[header_index + 1 :]
    if not tables:
        raise NoTableError
    names = [name for name in tables if not _is_codebook(name, tables)] or list(tables)
    if len(names) > 1:
        raise DataError(
            f"Sheets {format_list(names)} each contain a table. Save one sheet per file."
        )
    if len(tables) > 1:
        skipped_names = format_list(name for name in tables if name not in names)
        emit_warning(f"{path}: Read sheet {names[0]!r}, and skipped the codebook {skipped_names}.")
    column_names, cells = tables[names[0]]
    columns = [pa.chunked_array([cells[key].tolist()], pa.large_string()) for key in cells]
    return normalize_decimal_separators(apply_header(column_names, columns), decimal_separator=".")


def _format_cell(value: object) -> str:
    """Return a cell as text. Workbooks store integers as doubles."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _is_codebook(name: str, tables: dict[str, tuple[list[str], pd.DataFrame]]) -> bool:
    """Return whether a sheet is named like a codebook, or lists another sheet's columns."""
    if re.search(CODEBOOK_NAME_PATTERN, name, re.IGNORECASE):
        return True
    own_names, cells = tables[name]
    listed_names = set(cells.iloc[:, :2].to_numpy().ravel()) - {"", *own_names}
    return any(
        len(listed_names.intersection(column_names)) >= max(2, len(column_names) / 2)
        for column_names, _ in tables.values()
    )


def _check_extent(row_count: int, column_count: int) -> None:
    """Raise if the range from A1 to a sheet's last value is too large."""
    if row_count * column_count > MAX_SHEET_CELL_COUNT:
        raise DataError(
            f"A sheet has values as far as row {row_count:,} and column {column_count:,}; the "
            f"limit is {MAX_SHEET_CELL_COUNT:,} cells. Delete the rows and columns beyond the "
            "table (Ctrl+End goes to the last cell), or save the table as CSV."
        )
    check_table_size(row_count, column_count)


def _check_sheet_extents(path: Path) -> None:
    """Measure each sheet in a streaming pass, since calamine allocates its whole range."""
    if not is_zipfile(path):  # .xls, whose format limits a sheet to 65,536 x 256 cells
        return
    with ZipFile(path) as archive:
        for member_name in archive.namelist():
            if member_name.endswith(".bin") and "sheets/" in member_name:
                raise DataError("Binary workbooks are not supported. Save it as .xlsx or CSV.")
            if member_name == "content.xml" or re.search(r"sheets/[^/]+\.xml$", member_name):
                with archive.open(member_name) as stream:
                    _ExtentChecker().check_stream(stream)


class _ExtentChecker:
    """Tracks the last cell with a value in the XML of an .xlsx or .ods sheet."""

    def __init__(self) -> None:
        self.start_sheet()

    def start_sheet(self) -> None:
        """Reset the current position and the extent."""
        self.row_number = 0
        self.column_number = 0
        self.row_count = 0
        self.column_count = 0

    def check_stream(self, stream: IO[bytes]) -> None:
        """Raise at the first value beyond the limits."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self.visit_element
        parser.ParseFile(stream)

    def visit_element(self, qualified_name: str, attributes: dict[str, str]) -> None:
        """Advance the position. .xlsx gives addresses, and .ods gives repeat counts."""
        match qualified_name.rpartition(":")[2]:
            case "c":
                letters = attributes.get("r", "").rstrip("0123456789")
                self.column_number = 0 if letters else self.column_number + 1
                for letter in letters[:8].upper():
                    self.column_number = 26 * self.column_number + ord(letter) - ord("A") + 1
                self.row_number = int(attributes.get("r", "")[len(letters) :] or self.row_number)
            case "v" | "is":
                self.add_value()
            case "row":
                self.row_number = int(attributes.get("r", self.row_number + 1))
                self.column_number = 0
            case "table":
                self.start_sheet()
            case "table-row":
                self.row_number += int(attributes.get("table:number-rows-repeated", 1))
                self.column_number = 0
            case "table-cell" | "covered-table-cell":
                self.column_number += int(attributes.get("table:number-columns-repeated", 1))
                if any("value" in name for name in attributes):
                    self.add_value()

    def add_value(self) -> None:
        """Extend the extent to the current position."""
        if self.row_number > self.row_count or self.column_number > self.column_count:
            self.row_count = max(self.row_count, self.row_number)
            self.column_count = max(self.column_count, self.column_number)
            _check_extent(self.row_count, self.column_count)
