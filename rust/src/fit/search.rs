//! Newton's method for the log smoothing parameters.
//!
//! Once a penalty has removed nearly all it can, the criterion is `c · exp(-ρ)`, and plain Newton
//! crawls along it one unit at a time in either direction. Such steps are stretched.

use ndarray::{Array1, Array2, Axis};

use super::criterion::{Criterion, Point, Slopes};
use super::penalised::Sample;
use crate::error::Result;
use crate::linalg::Cholesky;
use crate::runtime::Job;

/// Penalties are scaled to balance the data at ρ = 0, so these bounds act as zero and infinity.
const BOUND: f64 = 20.0;
const MAX_STEP: f64 = 4.0;
const STRETCHED_STEP: f64 = 9.0;
/// Degrees of freedom below which a smooth counts as being on the plateau.
pub const PLATEAU: f64 = 0.25;
const MAX_ITERATIONS: usize = 200;
const MAX_HALVINGS: usize = 12;

pub struct Optimum {
    pub point: Point,
    pub slopes: Slopes,
    pub converged: bool,
}

/// Stops when no slope exceeds `tolerance`. `None` if there is no fit at the start.
pub fn minimise(
    criterion: &Criterion,
    sample: &Sample,
    log_smoothing: Array1<f64>,
    coefficients: &[f64],
    tolerance: f64,
    job: &Job,
) -> Result<Option<Optimum>> {
    let evaluate =
        |log_smoothing, start: &[f64]| criterion.at(sample, log_smoothing, start, tolerance * tolerance);
    let Some(mut point) = evaluate(log_smoothing, coefficients) else { return Ok(None) };
    let mut iterations = 0;
    loop {
        job.advance(0)?;
        let slopes = criterion.slopes(sample, &point);
        let steepest = |j: usize| {
            let slope = slopes.gradient[j];
            let blocked = point.log_smoothing[j] * -slope.signum() >= BOUND;
            if blocked { 0.0 } else { slope.abs() }
        };
        // Far out on the plateau, a slope that points back is tiny but leads to a real gain.
        let turns_back = |j: usize| {
            slopes.freedom[j] < PLATEAU
                && slopes.gradient[j] > 0.01 * slopes.freedom[j].max(1e-9)
                && slopes.hessian[[j, j]] < 0.0
        };
        let all = 0..slopes.gradient.len();
        if all.clone().all(|j| steepest(j) < tolerance && !turns_back(j)) {
            return Ok(Some(Optimum { point, slopes, converged: true }));
        }
        let moving: Vec<usize> =
            all.clone().filter(|&j| steepest(j) > 0.1 * tolerance || turns_back(j)).collect();
        let step = newton_step(&slopes, &moving);

        // Rounding in the value must not block the last steps, which only the gradient can judge.
        let slack = 1e-12 * point.value.abs() + 0.01 * tolerance;
        let better = (0..MAX_HALVINGS).find_map(|halvings| {
            let trial = (&point.log_smoothing + &step * 0.5_f64.powi(halvings as i32)).clamp(-BOUND, BOUND);
            // Shrinkage saturates as ρ grows, so the coefficients do not follow a long step linearly.
            let change = (&trial - &point.log_smoothing).mapv(f64::tanh);
            let guess =
                change.dot(&slopes.coefficient_slopes) + Array1::from(point.mode.coefficients.clone());
            evaluate(trial, guess.as_slice().expect("contiguous"))
                .filter(|next| next.value < point.value + slack)
        });
        iterations += 1;
        match better {
            Some(next) if iterations < MAX_ITERATIONS => point = next,
            _ => {
                let converged = all.map(steepest).all(|slope| slope < 0.05);
                return Ok(Some(Optimum { point, slopes, converged }));
            }
        }
    }
}

/// A step along the plateau, if parameter `j` is on it and has far to go.
fn stretched_step(slopes: &Slopes, j: usize) -> Option<f64> {
    let (slope, curvature, freedom) = (slopes.gradient[j], slopes.hessian[[j, j]], slopes.freedom[j]);
    if freedom >= PLATEAU {
        None
    } else if slope < 0.0 {
        // A parabola in exp(-ρ) through this point has no minimum short of infinity.
        (curvature < -2.0 * slope).then_some(STRETCHED_STEP)
    } else {
        (curvature < 0.0).then(|| -(PLATEAU / freedom.max(1e-9)).ln().max(1.0))
    }
}

/// Always downhill: the stretched steps are each so, and the Newton step is for the other parameters alone.
fn newton_step(slopes: &Slopes, moving: &[usize]) -> Array1<f64> {
    let (mut step, mut rest) = (Array1::zeros(slopes.gradient.len()), Vec::new());
    for &j in moving {
        match stretched_step(slopes, j) {
            Some(length) => step[j] = length,
            None => rest.push(j),
        }
    }
    let gradient = slopes.gradient.select(Axis(0), &rest);
    let mut hessian =
        Array2::from_shape_fn((rest.len(), rest.len()), |(j, k)| slopes.hessian[[rest[j], rest[k]]]);
    for (curvature, slope) in hessian.diag_mut().iter_mut().zip(&gradient) {
        *curvature = curvature.abs().max(slope.abs() / MAX_STEP);
    }
    let one_by_one = -&gradient / hessian.diag();
    let factor = Cholesky::new(hessian);
    let mut newton = -gradient.clone().insert_axis(Axis(1));
    factor.solve(newton.view_mut());
    let newton = newton.remove_axis(Axis(1)).clamp(-MAX_STEP, MAX_STEP);
    let is_sound = (0..rest.len()).all(|j| !factor.is_aliased(j)) && newton.dot(&gradient) < 0.0;
    for (&j, &length) in rest.iter().zip(if is_sound { &newton } else { &one_by_one }) {
        step[j] = length;
    }
    step
}
