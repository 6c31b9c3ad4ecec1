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

_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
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
            "Quote any cell that holds the separator."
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
    text.seek(0)
    for _ in range(start + 1):
        text.readline()
    with warnings.catch_warnings():
        # pandas only warns when it cuts off the cells that the header has no name for.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        frame = pd.read_csv(
            text,
            sep=separator,
            decimal=_decimal_mark(sample, separator, path),
            names=range(len(header)),
            index_col=False,
            dtype=dict.fromkeys(id_places, str),
            na_values=MISSING_WORDS,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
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


def _decimal_mark(cells: list[str], separator: str, path: Path) -> str:
    with_comma = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    if separator == "," or not with_comma:
        return "."
    if separator != ";" and all(map(_THOUSANDS.fullmatch, with_comma)):
        raise DataError(
            f"In {path}, the comma in {with_comma[0]!r} could mark decimals or thousands. "
            "Save the file with decimal points and no thousands separators."
        )
    return ","
