//! Random streams keyed by seed, purpose and index, so that no draw depends on scheduling.

use rand_distr::{Distribution, Gamma, Open01, StandardNormal};
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// What a stream is for. The numbers are part of what a seed means: never change them.
#[derive(Clone, Copy)]
pub enum Purpose {
    Permutation = 1,
    Bootstrap = 2,
    Folds = 3,
    Chain = 4,
}

pub struct Stream(Xoshiro256PlusPlus);

impl Stream {
    pub fn new(seed: u64, purpose: Purpose, index: u64) -> Self {
        let mix = |value| SplitMix64::seed_from_u64(value).next_u64();
        let key = mix(mix(mix(seed) ^ purpose as u64) ^ index);
        Self(Xoshiro256PlusPlus::seed_from_u64(key))
    }

    /// Uniform on `0..bound`, with a bias below `bound / 2^64`. Written out because `rand` does not
    /// promise the same values from one release to the next.
    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Strictly between zero and one.
    pub fn uniform(&mut self) -> f64 {
        Open01.sample(&mut self.0)
    }

    pub fn normal(&mut self) -> f64 {
        StandardNormal.sample(&mut self.0)
    }

    /// With unit scale.
    pub fn gamma(&mut self, shape: f64) -> f64 {
        Gamma::new(shape, 1.0).expect("the shape is positive").sample(&mut self.0)
    }

    /// Fills `order` with a uniform permutation of `0..order.len()`.
    pub fn permutation(&mut self, order: &mut [u32]) {
        for next in 0..order.len() {
            let place = self.below(next + 1);
            order[next] = order[place];
            order[place] = next as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn every_part_of_the_key_changes_the_stream() {
        let first = |seed, purpose, index| Stream::new(seed, purpose, index).below(1 << 60);
        let base = first(1, Purpose::Bootstrap, 2);
        assert_eq!(base, first(1, Purpose::Bootstrap, 2));
        assert_ne!(base, first(2, Purpose::Bootstrap, 1));
        assert_ne!(base, first(1, Purpose::Permutation, 2));
        assert_ne!(base, first(1, Purpose::Bootstrap, 3));
    }

    #[test]
    fn all_orders_are_equally_likely() {
        let mut seen = HashMap::new();
        for index in 0..24_000 {
            let mut order = [0; 4];
            Stream::new(0, Purpose::Permutation, index).permutation(&mut order);
            *seen.entry(order).or_insert(0.0) += 1.0;
        }
        let chi_square: f64 = seen.values().map(|n: &f64| (n - 1000.0).powi(2) / 1000.0).sum();
        assert_eq!(seen.len(), 24);
        assert!(chi_square < 57.0, "{chi_square} exceeds the 0.9999 quantile on 23 df");
    }
}
