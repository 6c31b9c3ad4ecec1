//! Rows grouped by subject, their whitening, and the cross-products that fits are made from.

mod subjects;
mod varying;
mod whiten;

pub use subjects::Subjects;
pub use varying::{NormalEquations, VaryingDesign};
pub use whiten::Whitener;
