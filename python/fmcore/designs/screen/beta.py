"""The path from each mediator to the outcome curve: the test, and how long to keep permuting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from fmcore import _fmcore
from fmcore.arrays import Bools, Floats, Ints
from fmcore.designs.screen.alpha import MediatorModels
from fmcore.designs.screen.outcome_model import OutcomeModel
from fmcore.errors import DataError
from fmcore.runtime import Runtime

TestName = Literal["score", "f"]

MAX_PERMUTATIONS = 100_000_000
MAX_F_TEST_BYTES = 4e9
ENOUGH_EXCEEDANCES = 100
"""Gives a p-value to within about 10% (Besag and Clifford 1991)."""
FIRST_LOOKS = (150, 240, 384, 600, 960, 1440, 2040)
"""Every mediator goes through these until it has enough exceedances."""
RARE_EXCEEDANCES = 5
SHARPENING_BUDGET = 30
"""Permutations per round, averaged over all mediators."""
DOUBT = 0.005
"""The one-sided error of the limits that decide whether more permutations could matter."""


def smooth_axes(scores: Floats) -> Floats:
    """Scores rotated to uncorrelated axes from smooth to wiggly, with axis j scaled by j^(-1/4)."""
    spread, axes = np.linalg.eigh(scores.T @ scores)
    usable = spread > 1e-12 * spread[-1]
    whitening = axes[:, usable] / np.sqrt(spread[usable])
    differences = np.diff(whitening, axis=0)
    by_roughness = np.linalg.eigh(differences.T @ differences)[1]
    return scores @ (whitening @ by_roughness * np.arange(1, usable.sum() + 1) ** -0.25)


def make_test(null: OutcomeModel, name: TestName) -> _fmcore.BetaTest:
    residuals = null.residuals()
    scores = null.scores(residuals / np.sqrt(np.sum(residuals**2)))
    design = null.variables.mediator_design
    subjects, columns = design.shape
    if name == "score":
        # The observed residuals are orthogonal to the covariates, and permuted ones are not. A subject
        # alone at a covariate level has no residual, and counts for nothing on either side.
        alone = np.count_nonzero(np.sum(np.linalg.qr(design)[0] ** 2, axis=1) > 1 - 1e-8)
        return _fmcore.BetaTest.score(smooth_axes(scores), (subjects - alone) / (subjects - columns))
    needed = 12 * subjects * null.basis.size * len(null.fit[0])
    if needed > MAX_F_TEST_BYTES:
        raise DataError(
            f'test="f" would need {needed / 1e9:.0f} GB here, and the limit is {MAX_F_TEST_BYTES / 1e9:.0f}. '
            'Use test="score", or fewer knots or covariates.'
        )
    return _fmcore.BetaTest.f(null.core, scores)


@dataclass(eq=False)
class Permuter:
    """Running counts for the `mediators` that can be tested. All share one sequence of permutations."""

    test: _fmcore.BetaTest
    models: MediatorModels
    mediators: Ints
    seed: int
    runtime: Runtime
    q_values: Callable[[Floats], Floats]
    """From p_beta."""
    p_alpha: Floats
    fdr: float

    def __post_init__(self) -> None:
        self.statistics = np.zeros(len(self.mediators))
        self.exceedances = np.zeros(len(self.mediators), dtype=np.int64)
        self.permutations = np.zeros(len(self.mediators), dtype=np.int64)

    @property
    def p_values(self) -> Floats:
        return (self.exceedances + 1) / (self.permutations + 1)

    def run_fixed(self, count: int) -> None:
        self._extend(np.ones(len(self.mediators), dtype=bool), count)

    def run_adaptive(self) -> None:
        for count in FIRST_LOOKS:
            self._extend(self.exceedances < ENOUGH_EXCEEDANCES, count)
        # While it is cheap, sharpen the smallest p-values, or a Q-Q plot would show a false plateau.
        while count < len(self.mediators) and (rare := self.exceedances < RARE_EXCEEDANCES).any():
            if rare.sum() * count > SHARPENING_BUDGET * len(self.mediators):
                break
            count *= 2
            self._extend(rare, count)
        # Enough to resolve the smallest threshold that one discovery among all these mediators needs.
        limit = int(np.clip(8 * len(self.mediators) / self.fdr, 20_000, MAX_PERMUTATIONS))
        while count < limit and (open_cases := self._could_change_selection()).any():
            count = min(2 * count, limit)
            self._extend(open_cases, count)

    def hidden_by_resolution(self) -> int:
        """How many more mediators would be selected if a count of zero meant a p-value of zero."""
        hopeful = np.where((self.exceedances == 0) & (self.p_alpha <= self.fdr), 0.0, self.p_values)
        return int(np.sum(self._selects(hopeful) & ~self._selects(self.p_values) & (self.exceedances == 0)))

    def _selects(self, p_beta: Floats) -> Bools:
        return self.q_values(p_beta) <= self.fdr

    def _could_change_selection(self) -> Bools:
        unsettled = self.exceedances < ENOUGH_EXCEEDANCES
        hits, draws, now = self.exceedances[unsettled], self.permutations[unsettled], self.p_values
        low, high = now.copy(), now.copy()
        low[unsettled] = np.where(
            hits > 0, special.betaincinv(np.maximum(hits, 1), draws - hits + 1, DOUBT), 0
        )
        high[unsettled] = special.betaincinv(hits + 1, draws - hits, 1 - DOUBT)
        # A mediator that cannot be selected counts against the others when its p_beta is small, so
        # its best case is not theirs.
        contender = self.p_alpha <= max(self.fdr, 0.1)
        outcomes = [self._selects(p_beta) for p_beta in (np.where(contender, low, now), now, high)]
        undecided = np.any(outcomes, axis=0) & ~np.all(outcomes, axis=0)
        return unsettled & (low <= np.maximum(self.p_alpha, high)[undecided].max(initial=-1.0))

    def _extend(self, chosen: Bools, count: int) -> None:
        for start in np.unique(self.permutations[chosen]).tolist():
            group = np.flatnonzero(chosen & (self.permutations == start))
            with self.runtime.stage(f"Permutations, up to {count:,}", len(group) * (count - start)):
                statistics, hits = self.test.tally(
                    self.models, self.mediators[group], self.seed, (start, count), self.runtime
                )
            self.statistics[group] = statistics
            self.exceedances[group] += hits
            self.permutations[group] = count
