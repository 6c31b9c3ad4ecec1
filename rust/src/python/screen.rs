//! Bindings for the per-mediator tests.

use ndarray::{Array1, Array2, Array3};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Runtime;
use super::linear::{LinearModel, indices};
use crate::error::{Result, require};
use crate::screen::{self, AlphaFit, FTest, MediatorMatrix, Residuals, ScoreTest, Status};

#[pyfunction]
pub fn fit_alpha<'py>(
    py: Python<'py>,
    values: PyReadonlyArray2<f64>,
    rows: PyReadonlyArray1<i64>,
    design: PyReadonlyArray2<f64>,
    tested: usize,
    robust: bool,
    runtime: Runtime,
) -> PyResult<Bound<'py, PyDict>> {
    let (rows, design) = (indices(&rows)?, design.as_array());
    let matrix = MediatorMatrix::new(values.as_array(), &rows)?;
    let fits = runtime.run(py, |job| screen::fit_alpha(matrix, design, tested, robust, job))?;

    let count = fits.len();
    let get =
        |mediator: usize, field: &dyn Fn(&AlphaFit) -> f64| fits[mediator].as_ref().map_or(f64::NAN, field);
    let column =
        |field: &dyn Fn(&AlphaFit) -> f64| Array1::from_shape_fn(count, |k| get(k, field)).into_pyarray(py);
    let (status, observed): (Vec<_>, Vec<_>) = fits
        .iter()
        .map(|fit| fit.as_ref().map_or_else(|&failure| failure, |fit| (Status::Testable, fit.observed)))
        .map(|(status, observed)| (status as i64, observed as i64))
        .unzip();
    let coefficients =
        Array2::from_shape_fn((count, design.ncols()), |(k, j)| get(k, &|fit| fit.coefficients[j]));
    let covariance =
        Array3::from_shape_fn((count, tested, tested), |(k, i, j)| get(k, &|fit| fit.covariance[[i, j]]));

    let output = PyDict::new(py);
    output.set_item("status", status.into_pyarray(py))?;
    output.set_item("observed", observed.into_pyarray(py))?;
    output.set_item("coefficients", coefficients.into_pyarray(py))?;
    output.set_item("covariance", covariance.into_pyarray(py))?;
    output.set_item("wald", column(&|fit| fit.wald))?;
    output.set_item("df", column(&|fit| fit.df))?;
    output.set_item("pooled_wald", column(&|fit| fit.pooled_wald))?;
    output.set_item("residual_df", column(&|fit| fit.residual_df as f64))?;
    output.set_item("tie_rate", column(&|fit| fit.tie_rate))?;
    output.set_item("residual_skewness", column(&|fit| fit.residual_skewness))?;
    output.set_item("own_skewness", column(&|fit| fit.contrast_skewness[0]))?;
    output.set_item("pooled_skewness", column(&|fit| fit.contrast_skewness[1]))?;
    Ok(output)
}

/// The attributes of `MediatorModels` in the Python layer.
#[derive(FromPyObject)]
pub struct MediatorModels<'py> {
    values: PyReadonlyArray2<'py, f64>,
    rows: PyReadonlyArray1<'py, i64>,
    design: PyReadonlyArray2<'py, f64>,
    coefficients: PyReadonlyArray2<'py, f64>,
}

impl MediatorModels<'_> {
    fn residuals<'a>(&'a self, rows: &'a [usize], mediators: &[usize]) -> Result<Residuals<'a>> {
        let matrix = MediatorMatrix::new(self.values.as_array(), rows)?;
        require(mediators.iter().all(|&index| index < matrix.count()), "no such mediator")?;
        Residuals::new(matrix, self.design.as_array(), self.coefficients.as_array())
    }
}

#[pyfunction]
pub fn mediator_residuals<'py>(
    py: Python<'py>,
    models: MediatorModels,
    mediators: PyReadonlyArray1<i64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (rows, mediators) = (indices(&models.rows)?, indices(&mediators)?);
    let source = models.residuals(&rows, &mediators)?;
    Ok(py.detach(|| source.residuals(&mediators)).reversed_axes().into_pyarray(py))
}

#[pyfunction]
pub fn permutations(
    py: Python<'_>,
    seed: u64,
    count: usize,
    subjects: usize,
    runtime: Runtime,
) -> PyResult<Bound<'_, PyArray2<u32>>> {
    require(subjects > 0, "there are no subjects to permute")?;
    let mut orders = Array2::zeros((count, subjects));
    runtime.run(py, |_| {
        screen::draw_permutations(seed, 0, subjects, orders.as_slice_mut().expect("rows are contiguous"));
        Ok(())
    })?;
    Ok(orders.into_pyarray(py))
}

enum Kind {
    Score(ScoreTest),
    F(Box<FTest>),
}

#[pyclass(frozen, module = "fmcore._fmcore")]
pub struct BetaTest(Kind);

type Tallies<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<i64>>);

#[pymethods]
impl BetaTest {
    #[staticmethod]
    fn score(scores: PyReadonlyArray2<f64>, permuted_factor: f64) -> PyResult<Self> {
        Ok(Self(Kind::Score(ScoreTest::new(scores.as_array(), permuted_factor)?)))
    }

    #[staticmethod]
    fn f(py: Python<'_>, null: &LinearModel, scores: PyReadonlyArray2<f64>) -> PyResult<Self> {
        let scores = scores.as_array();
        Ok(Self(Kind::F(Box::new(py.detach(|| FTest::new(&null.0, scores))?))))
    }

    fn tally<'py>(
        &self,
        py: Python<'py>,
        models: MediatorModels,
        mediators: PyReadonlyArray1<i64>,
        seed: u64,
        span: (usize, usize),
        runtime: Runtime,
    ) -> PyResult<Tallies<'py>> {
        let (rows, mediators) = (indices(&models.rows)?, indices(&mediators)?);
        let source = models.residuals(&rows, &mediators)?;
        let tallies = runtime.run(py, |job| match &self.0 {
            Kind::Score(test) => screen::tally(test, &source, &mediators, seed, span.0..span.1, job),
            Kind::F(test) => screen::tally(test.as_ref(), &source, &mediators, seed, span.0..span.1, job),
        })?;
        let (statistics, counts): (Vec<_>, Vec<_>) =
            tallies.iter().map(|tally| (tally.statistic, tally.exceedances as i64)).unzip();
        Ok((statistics.into_pyarray(py), counts.into_pyarray(py)))
    }
}
