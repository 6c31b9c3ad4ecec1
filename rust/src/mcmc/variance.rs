//! Variances with heavy-tailed priors on their standard deviations, which stay conjugate.

use ndarray::{Array2, ArrayView2};

use crate::linalg::{Cholesky, lower_triangle, product};
use crate::rng::Stream;

const DEGREES_OF_FREEDOM: f64 = 2.0;

/// A factor that is never cut short, however strong a correlation.
pub fn factor(matrix: Array2<f64>) -> Cholesky {
    let sizes = vec![0.0; matrix.nrows()];
    Cholesky::relative_to(matrix, &sizes)
}

/// A covariance matrix with half-t standard deviations and uniform correlations (Huang and Wand 2013).
pub struct Covariance {
    pub matrix: Array2<f64>,
    precision: Array2<f64>,
}

impl Covariance {
    pub fn new(order: usize, variance: f64) -> Self {
        Self { matrix: Array2::eye(order) * variance, precision: Array2::eye(order) / variance }
    }

    /// Given `count` draws whose cross-product is `scatter`.
    pub fn update(&mut self, scatter: ArrayView2<f64>, count: f64, scale: f64, stream: &mut Stream) {
        let (order, mut scatter) = (self.matrix.nrows(), scatter.to_owned());
        for index in 0..order {
            let rate = DEGREES_OF_FREEDOM * self.precision[[index, index]] + scale.powi(-2);
            scatter[[index, index]] +=
                2.0 * DEGREES_OF_FREEDOM * stream.gamma((DEGREES_OF_FREEDOM + order as f64) / 2.0) / rate;
        }
        // Bartlett's decomposition of a Wishart draw.
        let freedom = DEGREES_OF_FREEDOM + order as f64 - 1.0 + count;
        let mut root = Array2::zeros((order, order));
        for (row, column) in lower_triangle(order) {
            root[[row, column]] = if row == column {
                (2.0 * stream.gamma((freedom - row as f64) / 2.0)).sqrt()
            } else {
                stream.normal()
            };
        }
        factor(scatter).backward(root.view_mut());
        self.precision = product(root.view(), root.t());
        self.matrix = factor(self.precision.clone()).inverse();
    }

    /// One column per draw.
    pub fn draw(&self, count: usize, stream: &mut Stream) -> Array2<f64> {
        let mut draws = Array2::from_shape_simple_fn((self.matrix.nrows(), count), || stream.normal());
        factor(self.precision.clone()).backward(draws.view_mut());
        draws
    }
}

/// A half-Cauchy standard deviation as `|multiplier| * sqrt(variance)` (Gelman 2006). The multiplier
/// rescales its coefficients in one move, which carries the chain in and out of the funnel at zero.
#[derive(Clone)]
pub struct Wiggle {
    pub multiplier: f64,
    pub variance: f64,
}

impl Wiggle {
    pub fn precision(&self) -> f64 {
        (self.multiplier.powi(2) * self.variance).max(1e-200).recip()
    }

    /// The log-likelihood of multiplying the coefficients by `1 + k` is `slope * k - curvature * k² / 2`.
    pub fn update(
        &mut self,
        coefficients: &mut [f64],
        slope: f64,
        curvature: f64,
        scale: f64,
        stream: &mut Stream,
    ) {
        // Precise data leave the rescaling no room, so the multiplier is also drawn given the standard deviation.
        self.multiplier = (2.0 * stream.gamma(1.0) / (scale.powi(-2) + self.precision())).sqrt();
        let squares: f64 = coefficients.iter().map(|value| (value / self.multiplier).powi(2)).sum();
        self.variance = (1.0 + squares) / 2.0 / stream.gamma((1 + coefficients.len()) as f64 / 2.0);
        let precision = curvature + (self.multiplier / scale).powi(2);
        let ratio = (slope + curvature) / precision + stream.normal() / precision.sqrt();
        self.multiplier *= ratio;
        coefficients.iter_mut().for_each(|value| *value *= ratio);
    }
}
