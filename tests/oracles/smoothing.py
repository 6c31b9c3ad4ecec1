"""Penalised regression from its definition: dense matrices, and a derivative-free search."""

import numpy as np
from scipy import optimize, special


def likelihood(family, predictor, y):
    """Minus twice the log-likelihood, with the log-likelihood's slope and curvature."""
    if family.name == "gaussian":
        return np.sum((y - predictor) ** 2), y - predictor, np.ones(len(y))
    mean = special.expit(predictor) if family.link == "logit" else np.exp(predictor)
    if family.name == "poisson":
        return 2 * np.sum(mean - y * predictor), y - mean, mean
    loss = -2 * np.sum(np.log(np.where(y == 1, mean, np.maximum(1 - mean, 1e-300))))
    if family.link == "logit":
        return loss, y - mean, mean * (1 - mean)
    return loss, (y - mean) / (1 - mean), (1 - y) * mean / (1 - mean) ** 2


def smooth_predictors(design, penalties, y, family, method):
    """The penalties must not overlap."""
    ranks = np.array([np.linalg.matrix_rank(penalty) for penalty in penalties])
    coefficients = np.linalg.lstsq(design, np.full(len(y), -1.5))[0]

    def criterion(log_smoothing):
        nonlocal coefficients
        penalty = np.tensordot(np.exp(log_smoothing), penalties, 1)
        for _ in range(200):
            loss, slope, curvature = likelihood(family, design @ coefficients, y)
            gram = design.T * curvature @ design
            step = np.linalg.solve(gram + penalty, design.T @ slope - penalty @ coefficients)
            if np.abs(step).max() < 1e-8:
                break
            coefficients = coefficients + step / max(1, 4 * np.abs(step).max() * (family.name != "gaussian"))
        if method == "gcv":
            edf = np.trace(np.linalg.solve(gram + penalty, gram))
            return (
                len(y) * np.log(loss / (len(y) - edf) ** 2) if family.name == "gaussian" else loss + 2 * edf
            )
        loss += coefficients @ penalty @ coefficients
        if family.name == "gaussian":
            loss = (len(y) - design.shape[1] + ranks.sum()) * np.log(loss)
        return loss + np.linalg.slogdet(gram + penalty)[1] - ranks @ log_smoothing

    count = len(penalties)
    options = {"xatol": 1e-4, "fatol": 1e-7, "initial_simplex": np.vstack([np.zeros(count), np.eye(count)])}
    criterion(
        optimize.minimize(
            criterion, np.zeros(count), method="Nelder-Mead", bounds=[(-12, 15)] * count, options=options
        ).x
    )
    return design @ coefficients
