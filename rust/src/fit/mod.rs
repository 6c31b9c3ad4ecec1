//! Fitting from cross-products: least squares, and penalised regression with chosen smoothing.

mod criterion;
mod family;
mod least_squares;
mod penalised;
mod search;
mod smooth;

pub use criterion::{Criterion, Method};
pub use family::Family;
pub use least_squares::LeastSquares;
pub use search::Optimum;
pub use smooth::{Observations, Replicate, SmoothModel};
