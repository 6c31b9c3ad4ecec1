//! The per-mediator tests of a screen.

mod alpha;
mod f_test;
mod mediators;
mod permute;
mod score;

pub use alpha::{AlphaFit, Status, fit_alpha};
pub use f_test::FTest;
pub use mediators::{MediatorMatrix, Residuals};
pub use permute::{PermutationTest, Permutations, Tally, draw_permutations, tally};
pub use score::ScoreTest;
