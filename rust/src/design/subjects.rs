//! Which rows belong to which subject.

use std::ops::Range;

use crate::error::{Result, require};

/// Subject `i` owns rows `offsets[i]..offsets[i + 1]`.
#[derive(Clone)]
pub struct Subjects {
    offsets: Vec<usize>,
}

impl Subjects {
    pub fn new(offsets: Vec<usize>) -> Result<Self> {
        require(offsets.first() == Some(&0) && offsets.is_sorted(), "row offsets must rise from zero")?;
        Ok(Self { offsets })
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn row_count(&self) -> usize {
        self.offsets[self.count()]
    }

    pub fn rows(&self, subject: usize) -> Range<usize> {
        self.offsets[subject]..self.offsets[subject + 1]
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|pair| pair[0]..pair[1])
    }
}
