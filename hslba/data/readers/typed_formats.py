"""Reading of the formats that store their columns' types: Parquet, SPSS and R."""

import bz2
import gzip
import lzma
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat
import rdata
from pyarrow import parquet

from hslba.data.readers.limits import check_table_size, read_compressed_stream
from hslba.data.readers.messages import NoTableError
from hslba.data.readers.type_inference import normalize_stored_types
from hslba.errors import DataError
from hslba.utils.formatting import format_list

R_OPENERS_BY_SIGNATURE: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, with its named index levels as columns."""
    metadata = parquet.read_metadata(path)
    check_table_size(metadata.num_rows, metadata.num_columns)
    table = pd.read_parquet(path)
    index_names = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(index_names).reset_index(drop=True).rename(columns=str)


def read_spss(path: Path) -> pd.DataFrame:
    """Read an SPSS file's codes, with its declared missing values as missing."""
    _, metadata = pyreadstat.read_sav(path, metadataonly=True)
    check_table_size(metadata.number_rows or 0, metadata.number_columns or 0)
    table, _ = pyreadstat.read_sav(path)
    return normalize_stored_types(table)


def read_r_data(path: Path) -> pd.DataFrame:
    """Read the only data frame in an .rds or .RData file."""
    with path.open("rb") as stream:
        open_stream = R_OPENERS_BY_SIGNATURE.get(stream.read(2), open)
    with open_stream(path, "rb") as stream:
        data = read_compressed_stream(stream)
    # rdata warns of each class that it reads as its base class, such as a tibble.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        constructors = dict(rdata.parser.DEFAULT_ALTREP_MAP)
        for name in (b"compact_intseq", b"compact_realseq"):
            constructors[name] = _limit_sequence_length(constructors[name])
        parsed = rdata.parser.parse_data(
            data, extension=path.suffix.lower(), altrep_constructor_dict=constructors
        )
        content = rdata.conversion.convert(parsed, default_encoding="utf-8")
    objects = content if isinstance(content, dict) else {path.stem: content}
    tables = {name: value for name, value in objects.items() if isinstance(value, pd.DataFrame)}
    if not tables:
        raise NoTableError("Found no data frame. Save one with `saveRDS(trials, file)`.")
    if len(tables) > 1:
        raise DataError(
            f"There are several data frames: {format_list(tables)}. "
            "Save the trials alone with `saveRDS(trials, file)`."
        )
    [table] = tables.values()
    check_table_size(*table.shape)
    return normalize_stored_types(table)


def _limit_sequence_length(constructor: Any) -> Any:
    """Wrap rdata's constructor of a range such as `1:n`, which R stores without its elements."""

    def construct_sequence(state: Any) -> Any:
        check_table_size(int(state.value[0]), column_count=2)  # the narrowest table of trials
        return constructor(state)

    return construct_sequence
