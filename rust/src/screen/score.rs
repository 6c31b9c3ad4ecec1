//! The studentised score test of β(t) = 0: `T = ‖Σ m_i u_i‖² / Σ m_i² ‖u_i‖²`, for a mediator's
//! residuals `m` and the subjects' scores `u`.
//!
//! The permuted sums are a matrix product in single precision. Vector lanes hold mediators, and the
//! scores are read through the permutation, so no permuted matrix and no product is ever stored.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};
use pulp::{Simd, WithSimd, bytemuck};

use super::permute::TIE_TOLERANCE;
use super::{PermutationTest, Permutations, Residuals, Tally};
use crate::error::{Result, require};
use crate::linalg::{add_scaled, dot};
use crate::runtime::Job;

/// Permutations in flight: with four vectors of mediators, their sums fill 24 of 32 registers.
const TILE: usize = 6;
const TILES_PER_REPORT: usize = 16;
const GROUP: usize = 8;
/// Subjects summed at a time, so that their part of the panel stays in the second-level cache.
const STRETCH: usize = 512;

pub struct ScoreTest {
    subjects: usize,
    /// Each axis of the scores, then their squared norms, by subjects.
    single: Array2<f32>,
    /// Per subject, `‖u‖²` and then `u`, zero-padded to whole groups and stored group by group.
    double: Vec<[f64; GROUP]>,
    permuted_factor: f64,
}

impl ScoreTest {
    /// `scores` has a row per subject. Each permuted statistic is multiplied by `permuted_factor`.
    pub fn new(scores: ArrayView2<f64>, permuted_factor: f64) -> Result<Self> {
        let (subjects, axes) = scores.dim();
        let total: f64 = scores.iter().map(|score| score * score).sum();
        require(total > 0.0 && total.is_finite(), "the scores must be finite and not all zero")?;
        // With unit mediators, both sums of T are then near one, which the error bound relies on.
        let scores = &scores * (subjects as f64 / total).sqrt();
        let norms: Vec<f64> = scores.rows().into_iter().map(|row| row.dot(&row)).collect();

        let single = Array2::from_shape_fn((axes + 1, subjects), |(axis, subject)| {
            *scores.get((subject, axis)).unwrap_or(&norms[subject]) as f32
        });
        let mut double = vec![[0.0; GROUP]; (axes + 1).div_ceil(GROUP) * subjects];
        for (subject, row) in scores.rows().into_iter().enumerate() {
            for (place, &value) in [norms[subject]].iter().chain(row).enumerate() {
                double[place / GROUP * subjects + subject][place % GROUP] = value;
            }
        }
        Ok(Self { subjects, single, double, permuted_factor })
    }

    /// T in double precision, pairing `mediator[i]` with the scores of subject `order[i]`.
    #[inline(always)]
    fn statistic(&self, mediator: &[f64], order: &[u32]) -> f64 {
        let (mut numerator, mut denominator) = (0.0, 0.0);
        for (index, group) in self.double.chunks_exact(self.subjects).enumerate() {
            let (mut sums, mut weighted_norms) = ([0.0; GROUP], 0.0);
            for (&value, &subject) in mediator.iter().zip(order) {
                let entries = &group[subject as usize];
                add_scaled(&mut sums, value, entries);
                weighted_norms += value * value * entries[0];
            }
            if index == 0 {
                (denominator, sums[0]) = (weighted_norms, 0.0);
            }
            numerator += dot(&sums, &sums);
        }
        numerator / denominator.max(f64::MIN_POSITIVE)
    }

    /// Tallies up to `VECTORS` vectors of unit-length mediators, laid out one after another.
    #[inline(always)]
    fn tally_panel<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        mediators: &[f64],
        tallies: &mut [Tally],
        orders: Permutations,
        job: &Job,
    ) -> Result<()> {
        let (subjects, width) = (self.subjects, VECTORS * S::F32_LANES);
        let mediator = |lane: usize| &mediators[lane * subjects..][..subjects];
        let identity: Vec<u32> = (0..subjects as u32).collect();
        let zero = [simd.splat_f32s(0.0); VECTORS];
        let mut values = vec![zero; subjects];
        let mut thresholds = vec![0.0; tallies.len()];
        for (lane, tally) in tallies.iter_mut().enumerate() {
            tally.statistic = self.statistic(mediator(lane), &identity);
            thresholds[lane] = tally.statistic * (1.0 - TIE_TOLERANCE) / self.permuted_factor;
            let lanes: &mut [f32] = bytemuck::cast_slice_mut(values.as_flattened_mut());
            for (subject, &value) in mediator(lane).iter().enumerate() {
                lanes[subject * width + lane] = value as f32;
            }
        }
        let mut squares = values.clone();
        for vector in squares.as_flattened_mut() {
            *vector = simd.mul_f32s(*vector, *vector);
        }
        let rough_thresholds: Vec<f32> = thresholds.iter().map(|&threshold| threshold as f32).collect();
        // Rounding moves a sum of k steps by at most 4 sqrt(k) 2^-24 ‖m‖ ‖u‖ (Higham and Mary's
        // probabilistic bound), and so the two sides of the comparison by less than this share of them.
        let steps = subjects.min(STRETCH) + subjects / STRETCH + 8;
        let doubt = 2.5 * f32::EPSILON * ((subjects * steps) as f32).sqrt();

        let axes = self.single.nrows() - 1;
        let axis = |index: usize| self.single.row(index).to_slice().expect("rows are contiguous");
        let mut counts = vec![0_u32; tallies.len()];
        let mut sums = vec![[zero; TILE]; axes + 1];
        let mut unreported = 0;
        for first in (0..orders.count()).step_by(TILE) {
            let used = TILE.min(orders.count() - first);
            let tile: [&[u32]; TILE] = std::array::from_fn(|offset| orders.get(first + offset.min(used - 1)));
            sums.fill([zero; TILE]);
            for start in (0..subjects).step_by(STRETCH) {
                let stretch = start..subjects.min(start + STRETCH);
                for (index, sums) in sums.iter_mut().enumerate() {
                    let panel = if index < axes { &values } else { &squares };
                    let part = permuted_sums(simd, panel, axis(index), tile, stretch.clone());
                    for (sum, &term) in sums.as_flattened_mut().iter_mut().zip(part.as_flattened()) {
                        *sum = simd.add_f32s(*sum, term);
                    }
                }
            }
            let (mut numerators, denominators) = ([zero; TILE], &sums[axes]);
            for sums in &sums[..axes] {
                for (total, &sum) in numerators.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                    *total = simd.mul_add_e_f32s(sum, sum, *total);
                }
            }

            for offset in 0..used {
                let numerators: &[f32] = bytemuck::cast_slice(&numerators[offset]);
                let denominators: &[f32] = bytemuck::cast_slice(&denominators[offset]);
                let gaps = numerators.iter().zip(denominators).zip(&rough_thresholds).map(
                    |((reached, scale), threshold)| {
                        let needed = threshold * scale;
                        (reached - needed, doubt * (reached + needed + 1.0))
                    },
                );
                let mut near_ties = 0;
                for (count, (excess, margin)) in counts.iter_mut().zip(gaps.clone()) {
                    *count += u32::from(excess > margin);
                    near_ties += u32::from(excess.abs() <= margin);
                }
                if near_ties > 0 {
                    for (lane, _) in gaps.enumerate().filter(|(_, (excess, margin))| excess.abs() <= *margin)
                    {
                        counts[lane] +=
                            u32::from(self.statistic(mediator(lane), tile[offset]) >= thresholds[lane]);
                    }
                }
            }
            unreported += used;
            if unreported >= TILES_PER_REPORT * TILE {
                job.advance(std::mem::take(&mut unreported) * counts.len())?;
            }
        }
        for (tally, &count) in tallies.iter_mut().zip(&counts) {
            tally.exceedances = count.into();
        }
        job.advance(unreported * counts.len())
    }
}

/// `Σ_i panel[i] * scores[order[i]]` over a stretch of subjects, for each order of the tile.
#[inline(always)]
fn permuted_sums<S: Simd, const VECTORS: usize>(
    simd: S,
    panel: &[[S::f32s; VECTORS]],
    scores: &[f32],
    tile: [&[u32]; TILE],
    stretch: Range<usize>,
) -> [[S::f32s; VECTORS]; TILE] {
    assert!(scores.len() == panel.len() && tile.iter().all(|order| order.len() == panel.len()));
    let mut sums = [[simd.splat_f32s(0.0); VECTORS]; TILE];
    for (values, place) in panel[stretch.clone()].iter().zip(stretch) {
        for (sums, order) in sums.iter_mut().zip(tile) {
            // SAFETY: all lengths are equal, and a permutation holds only indices below its length.
            let score = unsafe { *scores.get_unchecked(*order.get_unchecked(place) as usize) };
            let score = simd.splat_f32s(score);
            for (sum, &value) in sums.iter_mut().zip(values) {
                *sum = simd.mul_add_e_f32s(value, score, *sum);
            }
        }
    }
    sums
}

struct Block<'a> {
    test: &'a ScoreTest,
    mediators: &'a [f64],
    orders: Permutations<'a>,
    job: &'a Job,
}

impl WithSimd for Block<'_> {
    type Output = Result<Vec<Tally>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let Self { test, mediators, orders, job } = self;
        let mut tallies = vec![Tally::default(); mediators.len() / test.subjects];
        let width = if S::REGISTER_COUNT >= 32 { 4 } else { 2 } * S::F32_LANES;
        for (mediators, tallies) in mediators.chunks(width * test.subjects).zip(tallies.chunks_mut(width)) {
            match tallies.len().div_ceil(S::F32_LANES) {
                1 => test.tally_panel::<S, 1>(simd, mediators, tallies, orders, job)?,
                2 => test.tally_panel::<S, 2>(simd, mediators, tallies, orders, job)?,
                _ => test.tally_panel::<S, 4>(simd, mediators, tallies, orders, job)?,
            }
        }
        Ok(tallies)
    }
}

impl PermutationTest for ScoreTest {
    const BLOCK: usize = 64;

    fn subject_count(&self) -> usize {
        self.subjects
    }

    fn tally(
        &self,
        source: &Residuals,
        mediators: &[usize],
        orders: Permutations,
        job: &Job,
    ) -> Result<Vec<Tally>> {
        let mut residuals = source.residuals(mediators);
        let mediators = residuals.as_slice_mut().expect("rows are contiguous");
        mediators.chunks_exact_mut(self.subjects).for_each(super::mediators::scale_to_unit_length);
        pulp::Arch::new().dispatch(Block { test: self, mediators, orders, job })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::screen::mediators::scale_to_unit_length;
    use crate::screen::permute::with_test_permutations;

    /// Few distinct values make exact ties common, which single precision alone would miscount.
    #[test]
    fn every_instruction_set_counts_as_double_precision_does() {
        let (subjects, count) = (12, 70);
        let scores =
            Array2::from_shape_fn((subjects, 9), |(i, j)| ((i % 3 + 1) as f64 * (j + 1) as f64).sin());
        let test = ScoreTest::new(scores.view(), 1.0).unwrap();
        let mut mediators: Vec<f64> =
            (0..subjects * count).map(|i| f64::from(i * i % 7 % 2 == 0) - 0.4).collect();
        mediators.chunks_exact_mut(subjects).for_each(scale_to_unit_length);
        let identity: Vec<u32> = (0..subjects as u32).collect();

        with_test_permutations(subjects, 101, |orders| {
            let expected: Vec<u64> = mediators
                .chunks_exact(subjects)
                .map(|mediator| {
                    let threshold = test.statistic(mediator, &identity) * (1.0 - TIE_TOLERANCE);
                    (0..101).filter(|&index| test.statistic(mediator, orders.get(index)) >= threshold).count()
                        as u64
                })
                .collect();
            let job = Job::default();
            let block = || Block { test: &test, mediators: &mediators, orders, job: &job };
            let mut outcomes =
                vec![pulp::Arch::new().dispatch(block()), Simd::vectorize(pulp::Scalar::new(), block())];
            #[cfg(target_arch = "x86_64")]
            outcomes.extend(pulp::x86::V3::try_new().map(|simd| Simd::vectorize(simd, block())));
            for outcome in outcomes {
                assert_eq!(
                    outcome.unwrap().iter().map(|tally| tally.exceedances).collect::<Vec<_>>(),
                    expected
                );
            }
        });
    }
}
