import multiprocessing
import warnings

import numpy as np

import fmcore as fm


def replicate(function, count):
    """`function(seed)` for each seed, on all cores, stacked. Each call should keep to one thread."""
    with warnings.catch_warnings(action="ignore", category=fm.FmcoreWarning), multiprocessing.Pool() as pool:
        return np.array(pool.map(function, range(count)), dtype=float)


def mean_and_error(values, digits=3):
    """With the Monte Carlo standard error in brackets."""
    return f"{np.mean(values):.{digits}f} ({np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f})"


def table(title, *header):
    print(f"\n### {title}\n")
    row(*header)
    row(*["---"] * len(header))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
