//! Fitting from cross-products.

mod least_squares;

pub use least_squares::LeastSquares;
