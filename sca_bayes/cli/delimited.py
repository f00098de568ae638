"""Delimited text, plain or compressed, as rows of cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Collection
from itertools import accumulate
from pathlib import Path
from typing import Any

import clevercsv

from sca_bayes.errors import TooLargeError
from sca_bayes.memory import get_memory_limit

Rows = dict[int, list[str]]  # by line number

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MEMORY_PER_BYTE, _MEMORY_PER_ROW = 15, 350  # measured at the peak of reading
_SAMPLE_SIZE = 20_000  # characters from which the separator is detected
_COMMENT = re.compile(r"[#%]([\s#%]|$)")
# NetworkX ends each edge with a dict of its attributes.
_ATTRIBUTES = re.compile(r"(?P<ends>[^{]+)[\t ,;|](?P<dict>\{('.*)?\})\s*")
_ATTRIBUTE = re.compile(r"'([^']+)': (?:np\.\w+\()?'?([^,')}]*)")


def require_room(path: Path, n_bytes: int, n_rows: int = 0) -> None:
    total = get_memory_limit()
    if _MEMORY_PER_BYTE * n_bytes + _MEMORY_PER_ROW * n_rows > 0.75 * total:
        raise TooLargeError(
            f"{path} is too large to read within the memory limit of {total / 1e9:,.1f} GB. "
            "Leave out columns, or pass arrays or a sparse matrix to sca_bayes in Python."
        )


def read_rows(path: Path, encoding: str, separator: str | None, ids: Collection[str] | None) -> Rows:
    """`ids` is None for a table with a header, and for a list of pairs holds the ids known so far."""
    lines = io.StringIO(read_text(path, encoding)).readlines()
    separator = separator and separator.replace("\\t", "\t")
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.I)):
        separator, lines[0] = declared[1], ""
    if line_number := next((number for number, line in enumerate(lines, 1) if "\0" in line), None):
        raise ValueError(
            f"{path}, line {line_number} has a NUL character, so the file is binary or UTF-16. "
            "Save it as UTF-8 text, or pass --encoding."
        )
    attributes = {} if ids is None else _take_attributes(lines)
    separator = separator or _detect_separator(lines)
    if len(separator) != 1:
        raise ValueError(f"--separator must be one character, not {separator!r}.")
    _blank_comments(lines, separator, ids)
    if separator == " ":
        lines = [line.partition(" # ")[0].replace("\t", " ").strip() + "\n" for line in lines]
    rows = _split(path, lines, separator)
    if attributes:
        names = list(dict.fromkeys(name for each in attributes.values() for name in each))
        blanks = {name: "1" if name == "weight" else "" for name in names}  # as NetworkX counts it
        cells = {n: row + list((blanks | attributes.get(n, {})).values()) for n, row in rows.items()}
        return {0: ["source", "target", *names], **cells}
    if _lacks_a_name_for_row_names(rows, lines, separator):
        next(iter(rows.values())).insert(0, "")
    return rows


def read_text(path: Path, encoding: str) -> str:
    require_room(path, path.stat().st_size)  # at once; packed text is checked again as it grows
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as file:
            parts, size, n_rows = [], 0, 0
            while part := file.read(2**24):
                require_room(path, size := size + len(part), n_rows := n_rows + part.count("\n"))
                parts.append(part)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). "
            "Save it as UTF-8, or pass --encoding."
        ) from error
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path} is truncated, or is not compressed as its name says ({error}).") from error
    return "".join(parts)


def _take_attributes(lines: list[str]) -> dict[int, dict[str, str]]:
    attributes = {}
    for place, line in enumerate(lines):
        if "{" in line and (edge := _ATTRIBUTES.fullmatch(line)):
            lines[place], attributes[place + 1] = edge["ends"], dict(_ATTRIBUTE.findall(edge["dict"]))
    return attributes


def _detect_separator(lines: list[str]) -> str:
    """Return the separator of the first data lines, or a space if they have one column."""
    sample = [line for line in lines[:1000] if line.strip() and not _COMMENT.match(line)]
    line_count = 2 + sum(size < _SAMPLE_SIZE for size in accumulate(map(len, sample)))
    sample = sample[:line_count]
    # Unrestricted, it would split the names in "Lee, Ann;Wu, Bo" at their commas or spaces.
    candidates = [mark for mark in "\t;" if all(mark in line for line in sample)] or list("\t;,| ")
    dialect = clevercsv.Sniffer().sniff("".join(sample), delimiters=candidates)
    return (dialect and dialect.delimiter) or " "


def _blank_comments(lines: list[str], separator: str, ids: Collection[str] | None) -> None:
    """A line that starts with # may also be a header, as NumPy writes it, or have an id such as #python."""
    in_heading = True
    for place, line in enumerate(lines):
        if not line.startswith(("#", "%")):
            in_heading = in_heading and not line.strip()
            continue
        cells, marked = line.lower().lstrip("#% ").strip().split(separator), _COMMENT.match(line)
        if ids is None:
            is_header = in_heading and len(cells) > 1 and (separator != " " or "id" in cells)
        else:
            is_header = in_heading and cells[:2] in (["source", "target"], ["from", "to"])
        if is_header:
            lines[place], in_heading = line.removeprefix("# "), False
        elif line.split(separator)[0].strip() in (ids or ()):
            in_heading = False
        else:
            could_be_a_row = (
                (ids is None or not marked) if separator != " " else not (marked or ids or cells[2:])
            )
            lines[place] = line if could_be_a_row and len(cells) > 1 else ""


def _split(path: Path, lines: list[str], separator: str) -> Rows:
    reader, rows = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True), {}
    end = 0
    try:
        for row in reader:
            if row and reader.line_num > len(lines):  # it swallowed the line that was added
                raise csv.Error("the row runs to the end of the file")
            end = reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise ValueError(f"{path}, line {end + 1}: {error}. Is a quote left open?") from error
    return rows


def _lacks_a_name_for_row_names(rows: Rows, lines: list[str], separator: str) -> bool:
    """R's write.table does this. Between commas, an extra cell is more likely a decimal comma."""
    if len(rows) < 2:
        return False
    header, *body = rows.values()
    quoted = lines[next(reversed(rows)) - 1].startswith('"')
    one_more = len(header) > 1 and all(len(row) == len(header) + 1 for row in body)
    return one_more and any(row[-1] for row in body) and (quoted or separator != ",")
