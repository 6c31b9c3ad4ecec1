"""A design's effects and curves, as tables and by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fmcore.arrays import Floats
from fmcore.errors import DataError, listing
from fmcore.inference import intervals
from fmcore.results.curves import Curve

GRID_POINTS = 101


class Key(NamedTuple):
    """None is the sum over mediators, the whole sample, or "does not apply"."""

    effect: str
    scale: str
    exposure: Any = None
    mediator: Any = None
    group: Any = None


def default_grid(times: Floats) -> Floats:
    return np.unique(np.linspace(times.min(), times.max(), GRID_POINTS))


@dataclass(frozen=True, eq=False)
class Estimates:
    effect_keys: list[Key]
    effect_table: pd.DataFrame
    curves: Mapping[Key, Curve]
    grid: Floats
    level: float
    link_scale: str
    """The label of the model's own scale, which `scale="link"` also finds."""
    band_df: float

    @classmethod
    def of(
        cls,
        effects: Mapping[Key, Floats],
        curves: Mapping[Key, Curve],
        grid: Floats,
        level: float,
        link_scale: str = "link",
        band_df: float = np.inf,
    ) -> "Estimates":
        """Each effect is its estimate followed by its draws."""
        keys, values = list(effects), np.array(list(effects.values())).T
        columns = intervals.summarise(values, level) | {"p_value": intervals.p_values(values)}
        return cls(keys, _keyed_frame(keys, 1, columns), curves, grid, level, link_scale, band_df)

    @cached_property
    def curve_table(self) -> pd.DataFrame:
        parts = [self._curve_columns(curve, None) for curve in self.curves.values()]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return _keyed_frame(list(self.curves), len(self.grid), columns)

    def effect(self, wanted: Key) -> "pd.Series[Any]":
        key = self._find(self.effect_keys, wanted, "effect")
        return self.effect_table.iloc[self.effect_keys.index(key)].rename(key.effect)

    def curve(self, wanted: Key, at: ArrayLike | None) -> pd.DataFrame:
        curve = self.curves[self._find(list(self.curves), wanted, "curve")]
        return pd.DataFrame(self._curve_columns(curve, None if at is None else self._check_times(at)))

    def _curve_columns(self, curve: Curve, times: Floats | None) -> dict[str, Floats]:
        on_grid = curve(self.grid)
        values = on_grid if times is None else curve(times)
        return (
            {"time": self.grid if times is None else times}
            | intervals.summarise(values, self.level)
            | intervals.band(values, on_grid, self.level, self.band_df)
        )

    def _check_times(self, at: ArrayLike) -> Floats:
        start, end = self.grid[0], self.grid[-1]
        try:
            times = np.asarray(at, dtype=float).ravel()
        except (TypeError, ValueError) as error:
            raise DataError(f"at must hold times as numbers, not {at!r}.") from error
        slack = 1e-9 * (end - start)
        outside = ~((times >= start - slack) & (times <= end + slack))
        if outside.any():
            raise DataError(
                f"The data cover times from {float(start)!r} to {float(end)!r}, and curves are not "
                f"extrapolated to {listing(times[outside])}. Ask for times in that range."
            )
        return times

    def _find(self, keys: Sequence[Key], wanted: Key, noun: str) -> Key:
        """Narrows `keys` one field at a time, so that an error can list the choices that remain."""
        for field, value in wanted._asdict().items():
            choices = list(dict.fromkeys(getattr(key, field) for key in keys))
            matches = [choice for choice in choices if choice == value]
            matches = matches or [choice for choice in choices if str(choice) == str(value)]
            if not matches and field == "scale" and value == "link":
                matches = [choice for choice in choices if choice == self.link_scale]
            # A lone choice need not be named, and a path that no exposure enters takes any.
            if not matches and (
                (value is None and len(choices) == 1) or (field == "exposure" and choices == [None])
            ):
                matches = choices
            if not matches:
                named = listing((choice for choice in choices if choice is not None), limit=10)
                if field == "effect":
                    raise DataError(f"There is no {noun} {value!r}. Choose from {named}.")
                problem = f"needs {field}=" if value is None else f"has no {field} {value!r}"
                raise DataError(
                    f"The {noun} {wanted.effect!r} {problem}. "
                    + (f"Choose from {named}." if named else f"Leave out {field}=.")
                )
            keys = [key for key in keys if getattr(key, field) == matches[0]]
        return keys[0]


def _keyed_frame(keys: list[Key], repeats: int, columns: Mapping[str, Floats]) -> pd.DataFrame:
    labels = {
        field: pd.Series([getattr(key, field) for key in keys], dtype=object)
        .repeat(repeats)
        .reset_index(drop=True)
        for field in Key._fields
    }
    return pd.DataFrame({**labels, **columns})
