//! Naming each draw's classes after those of one fixed partition (Papastamoulis and Iliopoulos 2010).

/// The label for each of `count` classes under which the most subjects agree with `pivot`.
pub fn align(classes: &[usize], pivot: &[usize], count: usize) -> Vec<usize> {
    let mut shared = vec![0; count * count];
    for (&class, &label) in classes.iter().zip(pivot) {
        shared[class * count + label] += 1;
    }
    // For each set of labels, the best way to give them to the first so many classes, and its last label.
    let mut best = vec![(0_usize, 0_usize); 1 << count];
    for taken in 1..best.len() {
        let class = taken.count_ones() as usize - 1;
        let options = (0..count).filter(|label| taken >> label & 1 == 1);
        let agreement = |label: usize| (best[taken ^ 1 << label].0 + shared[class * count + label], label);
        best[taken] = options.map(agreement).max().expect("the set is not empty");
    }
    let (mut labels, mut taken) = (vec![0; count], best.len() - 1);
    for label in labels.iter_mut().rev() {
        *label = best[taken].1;
        taken ^= 1 << *label;
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_best_labels_where_a_greedy_choice_would_not() {
        let classes = [0, 0, 0, 0, 0, 1, 1, 3];
        let pivot = [0, 0, 0, 1, 1, 0, 0, 2];
        assert_eq!(align(&classes, &pivot, 4), [1, 0, 3, 2]);
    }
}
