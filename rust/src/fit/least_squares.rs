//! Least squares from normal equations.

use ndarray::Array2;

use crate::design::NormalEquations;
use crate::linalg::Cholesky;

pub struct LeastSquares {
    /// Coefficients by responses; zero where [`Cholesky::is_aliased`].
    pub coefficients: Array2<f64>,
    pub factor: Cholesky,
}

impl LeastSquares {
    pub fn solve(equations: NormalEquations) -> Self {
        let factor = Cholesky::new(equations.gram);
        let mut coefficients = equations.moments;
        factor.solve(coefficients.view_mut());
        Self { coefficients, factor }
    }

    pub fn aliased(&self) -> Vec<bool> {
        (0..self.factor.order()).map(|column| self.factor.is_aliased(column)).collect()
    }
}
