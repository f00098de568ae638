"""Each kind of file, by its name's ending, through its usual library."""

import re
import zipfile
from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from sca_bayes.cli.delimited import OPENERS, Rows, read_rows, require_room
from sca_bayes.errors import DataWarning, TooLargeError, require_memory, some, warn

_WORKBOOK = re.compile(r"(?P<file>.*\.xls[xm])(:(?P<sheet>.+))?", re.I)
# By what they hold. Each would fail as delimited text with a misleading message, or be misread.
_UNSUPPORTED_SUFFIXES = {
    "a network format": ".mpx .dl .paj .gdf .gml .mtx .dot .gv .gt .tlp .xgmml .cx .cx2 .cys .gephi "
    ".sif .vna .lgl .leda .gw .graph6 .g6 .s6 .adjlist .gpickle .graphmlz .##h .##d .rdf .ttl .nt",
    "an array format": ".npy .npz .mat .h5 .hdf .hdf5 .h5ad .nc .pt .pth .safetensors .bin",
    "a statistics package's format": ".rds .rda .rdata .sav .zsav .por .dta .sas7bdat .xpt .arff .jasp .omv",
    "a serialization format": ".pkl .pickle .joblib .json .jsonl .ndjson .xml .yaml .yml .feather .arrow "
    ".ipc .orc .avro .fst",
    "a database": ".db .sqlite .sqlite3 .duckdb .mdb .accdb .dbf",
    "a spreadsheet or document format": ".xls .xlsb .ods .numbers .doc .docx .pdf .rtf .html .htm",
    "an archive": ".zip .tar .tgz .7z .rar .zst .lz4",
}
_UNCOMPRESSED_SUFFIXES = (".xlsx", ".xlsm", ".parquet", ".pq", ".graphml", ".gexf", ".net")


def file_of(path: Path) -> Path:
    """The path without the sheet's name, as in book.xlsx:Links."""
    return Path(workbook["file"]) if (workbook := _WORKBOOK.fullmatch(str(path))) else path


def is_graph(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".graphml", ".gexf", ".net"))


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


@contextmanager
def about(path: Path | str) -> Iterator[None]:
    """Puts the file's name before an error in what it holds."""
    try:
        yield
    except ValueError as error:
        error.args = (f"{path}: " + error.args[0], *error.args[1:])
        raise


def _require_supported_format(path: Path) -> None:
    """Raise ValueError if the suffix of `path` names a format that is neither text nor a workbook."""
    is_compressed = path.suffix.lower() in OPENERS
    suffix = Path(path.stem).suffix if is_compressed else path.suffix
    if is_compressed and suffix.lower() in _UNCOMPRESSED_SUFFIXES:
        raise ValueError(f"{path}: {suffix}{path.suffix} files are not read. Decompress it first.")
    for description, suffixes in _UNSUPPORTED_SUFFIXES.items():
        if suffix.lower() in suffixes.split():
            raise ValueError(
                f"{path}: {suffix} is {description}, and such files are not read. Export it as .csv, .xlsx, "
                ".parquet or .graphml, or load it in Python and pass it to PairData."
            )


def read_cells(path: Path, options: Namespace, ids: Collection[str] | None = None) -> pd.DataFrame:
    """A sheet or delimited text as stripped text, indexed by line number, without blank rows and columns."""
    _require_supported_format(path)
    if workbook := _WORKBOOK.fullmatch(str(path)):
        with reading(file := file_of(path), "an Excel workbook", "excel"):
            rows = _read_sheet(file, workbook["sheet"], options.decimal)
    else:
        rows = read_rows(path, options.encoding, options.separator, ids)
    if not rows:
        raise ValueError(f"{path} is empty.")
    width = max(map(len, rows.values()))
    require_memory(24 * width * len(rows), f"{path}, with a row of {width:,} cells,", "Check its separator.")
    for row in rows.values():
        row.extend([""] * (width - len(row)))
    cells = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="line"), dtype=object)
    cells = cells.loc[:, (cells != "").any()]
    filled = (cells.iloc[:100] != "").sum(axis=1)
    if filled.iloc[0] == 1 and cells.iloc[0, 0] and filled.max() > 1:
        raise ValueError(
            f"{path}, line {cells.index[0]}: {cells.iloc[0, 0]!r} looks like a title above the header. "
            "Delete the lines before the header."
        )
    return cells


@contextmanager
def reading(path: Path, kind: str, extra: str) -> Iterator[None]:
    path.open("rb").close()  # a missing file is reported as missing, not as damaged
    try:
        yield
    except ImportError as error:
        raise ValueError(f"To read {path}, run: pip install 'sca-bayes[{extra}]'") from error
    except TooLargeError:
        raise
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"{path} could not be read as {kind}: {error}") from error


def read_parquet(path: Path) -> pd.DataFrame:
    with reading(path, "Parquet", "parquet"):
        from pyarrow import parquet

        size = parquet.read_metadata(path)
        require_room(path, 2 * size.num_rows * size.num_columns, size.num_rows // 2)
        table = parquet.read_table(path).to_pandas(integer_object_nulls=True)
    if table.index.name is not None or not table.index.equals(pd.RangeIndex(len(table))):
        names = [name or "" for name in table.index.names]
        table = table.reset_index(drop=set(names) <= set(table), names=names)
    return numbered(table)


def numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _read_sheet(path: Path, name: str | None, decimal: str) -> Rows:
    """Rows of text, as Excel shows them."""
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        require_room(path, sum(member.file_size for member in archive.infolist()))
    book = load_workbook(path, data_only=True)
    sheet, names = book[name] if name else book.worksheets[0], book.sheetnames
    if name is None and len(names) > 1:
        warn(
            f"Reading the first of the sheets {some(names)}. Name another as {path}:{names[1]}.", DataWarning
        )
    with closing(load_workbook(path, read_only=True)) as written:
        written[sheet.title].reset_dimensions()  # some programs declare a wrong size
        formulas = [c.coordinate for row in written[sheet.title].rows for c in row if c.data_type == "f"]
    if unsaved := [at for at in formulas if sheet[at].value is None and sheet[at].data_type == "n"]:
        raise ValueError(
            f"the formula in {some(unsaved)} has no saved result. Open the workbook, and save it."
        )
    errors = [cell for row in sheet.rows for cell in row if cell.data_type == "e" and cell.value != "#N/A"]
    if failed := [f"{cell.coordinate} {cell.value}" for cell in errors]:
        warn(f"{path}: cells with an error are read as blanks: {some(failed)}.", DataWarning)
    rows: Rows = {}
    for number, row in enumerate(sheet.rows, 1):
        if any(texts := [_as_typed(cell, decimal) for cell in row]):
            rows[number] = texts
    top = min(rows, default=0)
    for block in sheet.merged_cells.ranges:
        # Only a block's first cell holds its value. One that spans the top row is a title, and is left so.
        if block.min_row in rows and block.min_row != top:
            text = rows[block.min_row][block.min_col - 1]
            for number, column in block.cells:
                rows.setdefault(number, [""] * len(rows[top]))[column - 1] = text
    return dict(sorted(rows.items()))


def _as_typed(cell: Any, decimal: str) -> str:
    if cell.value is None or cell.data_type == "e":
        return ""
    if isinstance(cell.value, float):
        return str(cell.value).removesuffix(".0").replace(".", decimal)
    return str(cell.value).strip().removesuffix(" 00:00:00")
