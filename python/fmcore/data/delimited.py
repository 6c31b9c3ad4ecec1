"""CSV and TSV files as people save them. The header is the first line that names the id column."""

import csv
import gzip
import re
import warnings
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import pandas as pd

from fmcore.errors import DataError, listing

SEPARATORS = ",;\t|"
HEAD_LINES = 50
# Narrower than the pandas list, which would turn a treatment arm called "None" into missing values.
MISSING_WORDS = ("", ".", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")

_DOTTED_THOUSANDS = r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"
_MARKED_NUMBER = re.compile(r"[-+]?\d+[,.]\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def fold(name: object) -> str:
    return str(name).strip().casefold()


def read_delimited(path: Path, id_names: Sequence[str]) -> pd.DataFrame:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as text:
            return _read(text, path, id_names)
    except UnicodeDecodeError as error:
        raise DataError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is cut short or is not a gzip file. Copy it again.") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise DataError(
            f"{path} has a row that does not fit its header ({str(error).strip()}). "
            "Quote any cell that holds the separator, and keep the header on one line."
        ) from error


def _read(text: IO[str], path: Path, id_names: Sequence[str]) -> pd.DataFrame:
    head = list(islice(text, HEAD_LINES))
    start, separator, header = _find_header(head, path, id_names)
    wanted = {fold(name) for name in id_names}
    id_places = [place for place, name in enumerate(header) if fold(name) in wanted]
    sample = [
        cell.strip()
        for row in csv.reader(head[start + 1 :], delimiter=separator)
        for place, cell in enumerate(row[:200])
        if place not in id_places
    ]
    decimal = _decimal_mark(sample, separator, path)
    _rewind(text, start + 1)
    with warnings.catch_warnings():
        # pandas only warns when it cuts off the cells that the header has no name for.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        frame = pd.read_csv(
            text,
            sep=separator,
            decimal=decimal,
            names=range(len(header)),
            index_col=False,
            dtype=dict.fromkeys(id_places, str),
            na_values=MISSING_WORDS,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    last_named = max(place for place, name in enumerate(header) if name)
    if frame[last_named].isna().any():
        # pandas pads a short row, which would put the cells after a lost one in the wrong columns.
        _rewind(text, start + 1)
        for number, row in enumerate(csv.reader(text, delimiter=separator), start + 2):
            if len(row) <= last_named and sum(bool(cell.strip()) for cell in row) > 1:
                raise DataError(
                    f"Line {number} of {path} has {len(row)} cells and the header {last_named + 1}. Check that "
                    "the file is complete, and keep the separator of every empty cell."
                )
    if decimal == ",":
        for _, cells in frame.drop(columns=id_places).select_dtypes(exclude=["number", "bool"]).items():
            dotted = cells[cells.astype("string").str.fullmatch(_DOTTED_THOUSANDS, na=False)]
            if len(dotted):
                raise _ambiguous(dotted.iloc[0], path)
    # Row numbers from R or pandas, and a spreadsheet's empty margins, have no name.
    unnamed = [place for place, name in enumerate(header) if not name]
    for place in unnamed:
        if place > 0 and frame[place].notna().any():
            raise DataError(f"Column {place + 1} of {path} has values but no name. Name it or delete it.")
    frame = frame.drop(columns=unnamed) if unnamed else frame
    frame.columns = pd.Index([name for name in header if name])
    return frame


def _find_header(head: list[str], path: Path, id_names: Sequence[str]) -> tuple[int, str, list[str]]:
    wanted = {fold(name) for name in id_names}
    for number, line in enumerate(head):
        for separator in filter(line.__contains__, SEPARATORS):
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error:  # A wide line is one oversized field under the wrong separator.
                continue
            if wanted <= set(map(fold, cells)):
                return number, separator, [cell.strip() for cell in cells]
    if not any(line.strip() for line in head):
        raise DataError(f"{path} is empty. It needs a header row and data.")
    raise DataError(
        f"There is no column {listing(id_names)} in {path}, which begins {head[0].strip()[:80]!r}. "
        "Name the id column as its header does, and separate columns by commas, semicolons or tabs."
    )


def _rewind(text: IO[str], lines: int) -> None:
    text.seek(0)
    for _ in range(lines):
        text.readline()


def _decimal_mark(cells: list[str], separator: str, path: Path) -> str:
    if separator == ",":
        return "."
    marked = [cell for cell in cells if _MARKED_NUMBER.fullmatch(cell)]
    with_comma = [cell for cell in marked if "," in cell]
    # Where semicolons are the custom, a point may group thousands too.
    doubtful = with_comma or (marked if separator == ";" else [])
    if doubtful and all(map(_THOUSANDS.fullmatch, doubtful)):
        raise _ambiguous(doubtful[0], path)
    return "," if with_comma else "."


def _ambiguous(cell: str, path: Path) -> DataError:
    return DataError(
        f"In {path}, the mark in {cell!r} could separate decimals or thousands. Save the file with commas "
        "between columns, decimal points and no thousands separators."
    )
