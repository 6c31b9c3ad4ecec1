"""Rank-normalised split R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021)."""

import numpy as np
from scipy import fft, special

from fmcore.arrays import Floats


def convergence(draws: Floats) -> dict[str, Floats]:
    """`draws` is chains by draws by quantities. A constant quantity counts as converged."""
    half = draws.shape[1] // 2
    split = np.ascontiguousarray(np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1))
    low, median, high = np.quantile(split, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
    ranked = _normal_scores(split)
    return {
        "r_hat": np.maximum(_r_hat(ranked), _r_hat(_normal_scores(np.abs(split - median)))),
        "ess_bulk": _effective_size(ranked),
        "ess_tail": np.minimum(_effective_size((split <= low) * 1.0), _effective_size((split <= high) * 1.0)),
    }


def _normal_scores(split: Floats) -> Floats:
    flat = split.reshape(len(split), -1)
    count = flat.shape[1]
    # Tied values share their mean rank, which is a whole or a half number.
    scores = special.ndtri((np.arange(2 * count - 1) / 2 + 1 - 0.375) / (count + 0.25))
    result = np.empty_like(flat)
    for target, values, order in zip(result, flat, np.argsort(flat, axis=1), strict=True):
        edges = np.flatnonzero(np.diff(values[order], prepend=-np.inf, append=np.inf))
        target[order] = np.repeat(scores[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return result.reshape(split.shape)


def _variances(split: Floats) -> tuple[Floats, Floats]:
    """Within the chains, and overall."""
    within = split.var(axis=2, ddof=1).mean(axis=1) + 1e-20
    return within, within * (1 - 1 / split.shape[2]) + split.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(split: Floats) -> Floats:
    within, overall = _variances(split)
    return np.sqrt(overall / within)


def _effective_size(split: Floats) -> Floats:
    """By Geyer's initial monotone sequence."""
    _, chains, length = split.shape
    within, overall = _variances(split)
    padded = fft.next_fast_len(2 * length, real=True)
    spectra = fft.rfft(split - split.mean(axis=2, keepdims=True), padded)
    covariances = fft.irfft(np.mean(spectra.real**2 + spectra.imag**2, axis=1), padded)[:, :length] / length
    correlations = 1 - (within[:, None] - covariances) / overall[:, None]
    correlations[:, 0] = 1
    pairs = correlations[:, : length // 2 * 2].reshape(len(split), -1, 2).sum(axis=2)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=1).sum(axis=1) - 1
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
