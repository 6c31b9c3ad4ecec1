//! Proportional odds for the classes: `logit P(class <= l) = cut_l - slopes · z`.

use ndarray::{Array1, Array2, ArrayView1};

use super::MixtureModel;
use crate::rng::Stream;

const TARGET_ACCEPTANCE: f64 = 0.44;

pub struct Membership {
    cut_count: usize,
    /// The first cut, the logarithm of each gap to the next, and the slopes.
    parameters: Vec<f64>,
    /// Of the random walk on each parameter, and on the scale of them all.
    log_steps: Vec<f64>,
    adaptations: f64,
}

fn cuts(parameters: &[f64]) -> Vec<f64> {
    let mut cut = 0.0;
    let rises =
        parameters.iter().enumerate().map(|(index, &value)| if index == 0 { value } else { value.exp() });
    rises
        .map(|rise| {
            cut += rise;
            cut
        })
        .collect()
}

/// From the odds `exp(-cut)` at the two ends of a class and `exp(slopes · z)`, without cancellation.
#[inline]
fn probability(odds: &[f64], class: usize, tilt: f64) -> f64 {
    let above = odds.get(class).map_or(0.0, |odds| odds * tilt);
    match class.checked_sub(1).map(|below| odds[below] * tilt) {
        None => (1.0 + above).recip(),
        Some(below) => (below - above) / ((1.0 + below) * (1.0 + above)),
    }
    .max(1e-30)
}

impl Membership {
    pub fn new(classes: usize, covariates: usize) -> Self {
        let mut parameters = vec![0.0; classes - 1 + covariates];
        if classes > 1 {
            parameters[0] = 1.0 - classes as f64 / 2.0;
        }
        Self {
            cut_count: classes - 1,
            log_steps: vec![-1.0; parameters.len() + 1],
            parameters,
            adaptations: 0.0,
        }
    }

    pub fn slopes(&self) -> &[f64] {
        &self.parameters[self.cut_count..]
    }

    fn odds_and_tilts(&self, model: &MixtureModel, parameters: &[f64]) -> (Vec<f64>, Array1<f64>) {
        let (own, slopes) = parameters.split_at(self.cut_count);
        let bounded_exp = |value: f64| value.clamp(-100.0, 100.0).exp();
        let tilts = model.covariates.dot(&ArrayView1::from(slopes)).mapv_into(bounded_exp);
        (cuts(own).into_iter().map(|cut| bounded_exp(-cut)).collect(), tilts)
    }

    /// Subjects by classes.
    pub fn probabilities(&self, model: &MixtureModel) -> Array2<f64> {
        let (odds, tilts) = self.odds_and_tilts(model, &self.parameters);
        Array2::from_shape_fn((tilts.len(), self.cut_count + 1), |(subject, class)| {
            probability(&odds, class, tilts[subject])
        })
    }

    fn log_density(&self, model: &MixtureModel, parameters: &[f64], classes: &[usize]) -> f64 {
        let (odds, tilts) = self.odds_and_tilts(model, parameters);
        let (own, slopes) = parameters.split_at(self.cut_count);
        let squares: f64 = cuts(own).iter().chain(slopes).map(|value| value * value).sum();
        // Eight probabilities at a time cannot underflow, and save most of the logarithms.
        let chunks = classes.chunks(8).zip(tilts.as_slice().expect("contiguous").chunks(8));
        let log_product = |(classes, tilts): (&[usize], &[f64])| {
            classes
                .iter()
                .zip(tilts)
                .map(|(&class, &tilt)| probability(&odds, class, tilt))
                .product::<f64>()
                .ln()
        };
        chunks.map(log_product).sum::<f64>() - squares / (2.0 * model.priors.membership_sd.powi(2))
            + own[1..].iter().sum::<f64>()
    }

    pub fn update(&mut self, model: &MixtureModel, classes: &[usize], adapt: bool, stream: &mut Stream) {
        if self.cut_count == 0 {
            return;
        }
        let (count, gaps) = (self.parameters.len(), 1..self.cut_count);
        let mut density = self.log_density(model, &self.parameters, classes);
        self.adaptations += f64::from(adapt);
        for index in 0..=count {
            let (mut trial, step) = (self.parameters.clone(), self.log_steps[index].exp() * stream.normal());
            let mut log_jacobian = 0.0;
            if index < count {
                trial[index] += step;
            } else {
                // Covariates that nearly separate the classes leave the overall scale loose.
                for (place, value) in trial.iter_mut().enumerate() {
                    *value = if gaps.contains(&place) { *value + step } else { *value * step.exp() };
                }
                log_jacobian = step * (count - gaps.len()) as f64;
            }
            let proposed = self.log_density(model, &trial, classes);
            let is_accepted = stream.uniform().ln() < proposed - density + log_jacobian;
            if is_accepted {
                (self.parameters, density) = (trial, proposed);
            }
            if adapt {
                self.log_steps[index] +=
                    (f64::from(is_accepted) - TARGET_ACCEPTANCE) / self.adaptations.sqrt();
            }
        }
    }
}
