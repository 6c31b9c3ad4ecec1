"""Studies beyond the paper's design, for tests, calibration and benchmarks."""

import numpy as np
import pandas as pd


def shape(time):
    return 0.5 + np.sin(np.pi * time)


def draw_study(
    rng,
    subjects=400,
    mediators=200,
    *,
    alpha=(),
    beta=(),
    covariates=2,
    visits=5,
    exposed=0.5,
    spread=1.0,
    dropout=False,
    skewed=False,
    block=1,
    block_correlation=0.0,
    gaps=0.0,
):
    """A binary exposure with a direct effect of 0.3, and β_k(t) = beta[k] · shape(t).

    `spread` multiplies the exposed subjects' mediator errors. It does the same to their outcome
    errors, unless they differ by `dropout`: then the exposed keep all visits and the others two.
    """
    random = np.random.default_rng(rng)
    x = (np.arange(subjects) < exposed * subjects).astype(float)
    z = random.normal(size=(subjects, covariates))
    errors = random.normal(size=(subjects, mediators))
    if block > 1:
        common = random.normal(size=(subjects, -(-mediators // block))).repeat(block, axis=1)[:, :mediators]
        errors = np.sqrt(1 - block_correlation) * errors + np.sqrt(block_correlation) * common
    if skewed:
        errors = (np.exp(errors) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
    values = errors * (spread**x)[:, None] + 0.3 * z[:, :2].sum(axis=1, keepdims=True)
    values[:, : len(alpha)] += np.outer(x, alpha)

    time = np.sort(random.uniform(size=(subjects, visits)), axis=1)
    noise = 0.6 * random.normal(size=(subjects, 1)) + 0.8 * random.normal(size=time.shape)
    y = (0.3 * x + 0.3 * z[:, :2].sum(axis=1))[:, None] + np.sin(3 * time)
    y += (values[:, : len(beta)] @ np.asarray(beta, float))[:, None] * shape(time)
    y += noise * (1 if dropout else spread ** x[:, None])
    subject, visit = np.nonzero(np.arange(visits) < np.where((x == 0) & dropout, 2, visits)[:, None])
    names = [f"z{column + 1}" for column in range(covariates)]
    data = pd.DataFrame(
        {"id": subject, "time": time[subject, visit], "x": x[subject], "y": y[subject, visit]}
    )
    data = pd.concat([data, pd.DataFrame(z[subject], columns=names)], axis=1)
    if gaps:
        values[random.uniform(size=values.shape) < gaps] = np.nan
    index = pd.Index(np.arange(subjects), name="id")
    return data, pd.DataFrame(values, index, [f"m{k}" for k in range(mediators)], copy=False), names
