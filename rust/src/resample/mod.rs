//! Refitting under subject weights. The bootstrap and cross-validation differ only in the weights.

mod calibration;

pub use calibration::{Calibration, MediatorTerms};

use std::ops::Range;

use rayon::prelude::*;

use crate::error::Result;
use crate::rng::{Purpose, Stream};
use crate::runtime::Job;

#[derive(Clone, Copy)]
pub enum Scheme {
    /// Replicate `r` counts how often each subject is drawn with replacement.
    Bootstrap { seed: u64, replicates: usize },
    /// Replicate `r` gives no weight to fold `r`. With a fold per subject, this is the jackknife.
    CrossValidation { seed: u64, folds: usize },
}

impl Scheme {
    pub fn replicates(self) -> usize {
        match self {
            Self::Bootstrap { replicates, .. } => replicates,
            Self::CrossValidation { folds, .. } => folds,
        }
    }

    pub fn weights(self, replicate: usize, subjects: usize) -> Vec<f64> {
        match self {
            Self::Bootstrap { seed, .. } => {
                let mut stream = Stream::new(seed, Purpose::Bootstrap, replicate as u64);
                let mut weights = vec![0.0; subjects];
                for _ in 0..subjects {
                    weights[stream.below(subjects)] += 1.0;
                }
                weights
            }
            Self::CrossValidation { seed, folds } => {
                let mut order = vec![0; subjects];
                Stream::new(seed, Purpose::Folds, 0).permutation(&mut order);
                order.iter().map(|&place| f64::from(place as usize % folds != replicate)).collect()
            }
        }
    }

    /// Calls `refit` on each replicate's weights in parallel, and keeps the replicates in order.
    pub fn map<T: Send>(
        self,
        replicates: Range<usize>,
        subjects: usize,
        job: &Job,
        refit: impl Fn(&[f64]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        replicates
            .into_par_iter()
            .with_max_len(1)
            .map(|replicate| {
                let outcome = refit(&self.weights(replicate, subjects))?;
                job.advance(1).map(|()| outcome)
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bootstrap_replicate_keeps_the_sample_size() {
        let scheme = Scheme::Bootstrap { seed: 3, replicates: 2 };
        assert_eq!(scheme.weights(0, 50).iter().sum::<f64>(), 50.0);
        assert_ne!(scheme.weights(0, 50), scheme.weights(1, 50));
    }

    #[test]
    fn each_subject_is_held_out_once() {
        let scheme = Scheme::CrossValidation { seed: 3, folds: 4 };
        for subject in 0..10 {
            assert_eq!((0..4).map(|fold| scheme.weights(fold, 10)[subject]).sum::<f64>(), 3.0);
        }
    }
}
