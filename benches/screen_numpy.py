"""The permutation tests as a skilled user would batch them in NumPy. The null model is given for free."""

import numpy as np


def score_test(values, design, scores, permutations, dtype, mediator_block, permutation_block):
    subjects, axes = scores.shape
    random = np.random.default_rng(0)
    residuals = np.ascontiguousarray((values - design @ (design.T @ values)).T, dtype)
    squares, scores = residuals**2, scores.astype(dtype)
    norms = np.sum(scores**2, axis=1)
    observed = (
        np.sum((residuals @ scores) ** 2, axis=1) / (squares @ norms) * (1 - design.shape[1] / subjects)
    )
    counts = np.zeros(len(residuals), dtype=int)
    for first in range(0, permutations, permutation_block):
        size = min(permutation_block, permutations - first)
        orders = random.permuted(np.tile(np.arange(subjects), (size, 1)), axis=1)
        permuted, permuted_norms = scores.T[:, orders].reshape(-1, subjects), norms[orders]
        for start in range(0, len(residuals), mediator_block):
            block = slice(start, start + mediator_block)
            sums = (residuals[block] @ permuted.T).reshape(-1, axes, size)
            numerators = np.einsum("kjs,kjs->ks", sums, sums)
            counts[block] += np.sum(
                numerators >= observed[block, None] * (squares[block] @ permuted_norms.T), axis=1
            )
    return (counts + 1) / (permutations + 1)


def f_test(values, design, grams, scores, permutations):
    """By the Schur complement, with packed symmetric blocks. `grams` holds each subject's Ψ'Ψ."""
    subjects, size = scores.shape
    rows, columns = np.tril_indices(size)
    unpack = np.zeros((size, size), dtype=int)
    unpack[rows, columns] = unpack[columns, rows] = np.arange(len(rows))
    packed = grams[:, rows, columns]
    features = np.hstack([scores, (design[:, :, None] * packed[:, None, :]).reshape(subjects, -1)])
    null = np.einsum("ia,ib,ilm->albm", design, design, grams, optimize=True).reshape(
        design.shape[1] * size, -1
    )
    root = np.linalg.inv(np.linalg.cholesky(null)).T
    gather = size + (np.arange(design.shape[1])[None, :, None] * len(rows) + unpack[:, None, :]).reshape(
        size, -1
    )
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(subjects), (permutations + 1, 1)), axis=1)
    orders[0] = np.arange(subjects)
    p_values = np.empty(values.shape[1])
    for place, mediator in enumerate((values - values.mean(axis=0)).T):
        permuted = mediator[orders]
        sums = permuted @ features
        cross = (sums.take(gather.ravel(), axis=1).reshape(-1, len(root)) @ root).reshape(
            len(orders), size, -1
        )
        schur = (permuted**2 @ packed)[:, unpack] - cross @ cross.transpose(0, 2, 1)
        drops = np.einsum("sl,sl->s", sums[:, :size], np.linalg.solve(schur, sums[:, :size, None])[:, :, 0])
        p_values[place] = np.mean(drops >= drops[0])
    return p_values
