"""Any supported table as a pandas frame, and its columns by name."""

import difflib
import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fmcore.data.delimited import fold, read_delimited
from fmcore.errors import DataError, listing

Table = Any
"""A pandas, polars or Arrow frame, or the path of a delimited text or Parquet file."""


def read_table(source: Table, label: str, id_names: Sequence[str]) -> pd.DataFrame:
    """`label` is the argument's name, for messages."""
    try:
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            return (
                _read_parquet(path) if path.suffix.lower() == ".parquet" else read_delimited(path, id_names)
            )
        if isinstance(source, pd.DataFrame):
            return source
        if hasattr(source, "to_pandas"):
            return source.to_pandas()
    except ImportError as error:
        raise DataError(f"Reading `{label}` needs pyarrow: install fmcore-mediation[arrow].") from error
    except OSError as error:
        raise DataError(f"Cannot read {source}: {error.strerror or error}. Check the path.") from error
    raise DataError(
        f"`{label}` must be a pandas, polars or Arrow frame or a file path, not {type(source).__name__}."
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except ValueError as error:
        raise DataError(f"{path} is not a complete Parquet file ({error}). Write it again.") from error


def find_column(frame: pd.DataFrame, name: object, label: str) -> int | None:
    """The position of the column `name`, or else of the one that differs only in case or padding."""
    if not isinstance(name, Hashable):
        raise DataError(f"Expected the name of one column of `{label}`, not a {type(name).__name__}.")
    names = frame.columns
    if names.nlevels > 1:
        raise DataError(f"`{label}` has {names.nlevels} levels of column names. Flatten them to one.")
    if name in names:
        place = names.get_loc(name)
        if isinstance(place, int):
            return place
    wanted = fold(name)
    matches = [place for place, other in enumerate(names.tolist()) if fold(other) == wanted]
    if len(matches) > 1:
        raise DataError(f"`{label}` has {len(matches)} columns named {name!r}. Rename or drop all but one.")
    return matches[0] if matches else None


def get_column(frame: pd.DataFrame, name: str, label: str) -> "pd.Series[Any] | None":
    """A column or named index level."""
    if is_index_level(frame, name):
        return pd.Series(frame.index.get_level_values(name))
    place = find_column(frame, name, label)
    return None if place is None else frame[frame.columns[place]]


def is_index_level(frame: pd.DataFrame, name: str) -> bool:
    return name is not None and name in list(frame.index.names) and name not in frame.columns


def missing_column(name: object, label: str, available: Sequence[Hashable]) -> DataError:
    names = [str(other) for other in available]
    close = difflib.get_close_matches(str(name), names[:5000], n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(names, limit=12)}."
    return DataError(f"There is no column {name!r} in {label}. {hint}")
