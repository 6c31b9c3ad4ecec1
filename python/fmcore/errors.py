"""Errors, warnings, and the wording that their messages share."""

from collections.abc import Iterable

import numpy as np


class DataError(ValueError):
    """The data or an argument cannot be analysed. The message names the cause and the way out."""


class FmcoreWarning(UserWarning):
    """Base class of every warning that fmcore gives."""


class ResamplingWarning(FmcoreWarning):
    """There were too few usable permutations or bootstrap replicates for a firm answer."""


class ExtrapolationWarning(FmcoreWarning):
    """An effect rests on times or covariates at which some group has no data."""


class ConvergenceWarning(FmcoreWarning):
    """The Markov chains disagree, or have too few effective draws."""


def listing(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, quoted, and a count of the rest."""
    values = list(items)
    shown = ", ".join(repr(item.item() if isinstance(item, np.generic) else item) for item in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
