//! The `Ballot` class.

use numpy::ndarray::IntoDimension;
use numpy::prelude::*;
use numpy::{Element, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use zerocopy::{FromBytes, IntoBytes};

use super::arrays::{Array, Results, c_ordered, same_shape};
use super::run;
use crate::buffer::collected;
use crate::vote::{Ballot, Kind, Layout, Rules, Targets, Voters};

enum Held {
    Classes(Py<PyArray2<i32>>),
    Values(Py<PyArray2<f64>>),
}

#[pyclass(frozen, name = "Ballot", module = "nearkin._core")]
pub struct PyBallot {
    rules: Rules,
    targets: Held,
}

#[pymethods]
impl PyBallot {
    #[new]
    #[pyo3(signature = (
        kind, targets, *, n_classes=Vec::new(), by_distance=false, class_weight=None,
        nearest_breaks_ties=false
    ))]
    fn new(
        kind: &str,
        targets: Bound<numpy::PyUntypedArray>,
        n_classes: Vec<u32>,
        by_distance: bool,
        class_weight: Option<PyReadonlyArray1<f64>>,
        nearest_breaks_ties: bool,
    ) -> PyResult<Self> {
        let kind = match kind {
            "label" => Kind::Label,
            "proba" => Kind::Proba,
            "mean" => Kind::Mean,
            "spread" => Kind::Spread,
            _ => return Err(PyValueError::new_err(format!("unknown kind of ballot {kind:?}"))),
        };
        let outputs = targets.shape().last().map_or(0, |&outputs| outputs);
        let targets = match kind {
            Kind::Label | Kind::Proba => targets.cast_into().map(|a| Held::Classes(a.unbind())),
            Kind::Mean | Kind::Spread => targets.cast_into().map(|a| Held::Values(a.unbind())),
        }
        .map_err(|_| {
            PyValueError::new_err("targets must be 2-D: int32 class numbers, or float64 values")
        })?;
        let factors = class_weight.map(|w| collected(w.as_array().iter().copied())).transpose()?;
        let mut rules = Rules::new(kind, outputs, &n_classes, factors.as_deref())?;
        (rules.by_distance, rules.nearest_breaks_ties) = (by_distance, nearest_breaks_ties);
        Ok(Self { rules, targets })
    }

    #[pyo3(signature = (distances, rows, *, offsets=None, weights=None, n_jobs=None))]
    fn count<'py>(
        &self,
        py: Python<'py>,
        distances: PyReadonlyArrayDyn<f64>,
        rows: PyReadonlyArrayDyn<i64>,
        offsets: Option<PyReadonlyArray1<i64>>,
        weights: Option<PyReadonlyArrayDyn<f64>>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py>> {
        let voters = voters(&distances, &rows, offsets.as_ref(), weights.as_ref())?;
        self.results(py, [voters.queries(), self.width()], |ballot, out| {
            run(py, n_jobs, None, |job| ballot.count(&voters, out, job))
        })
    }

    #[pyo3(signature = (distances, rows, ks, *, n_jobs=None))]
    fn count_each<'py>(
        &self,
        py: Python<'py>,
        distances: PyReadonlyArrayDyn<f64>,
        rows: PyReadonlyArrayDyn<i64>,
        ks: Vec<usize>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array<'py>> {
        let voters = voters(&distances, &rows, None, None)?;
        self.results(py, [ks.len(), voters.queries(), self.width()], |ballot, out| {
            run(py, n_jobs, None, |job| ballot.count_each(&voters, &ks, out, job))
        })
    }

    #[pyo3(signature = (distances, rows, *, offsets=None, weights=None))]
    fn shares<'py>(
        &self,
        py: Python<'py>,
        distances: PyReadonlyArrayDyn<f64>,
        rows: PyReadonlyArrayDyn<i64>,
        offsets: Option<PyReadonlyArray1<i64>>,
        weights: Option<PyReadonlyArrayDyn<f64>>,
    ) -> PyResult<Array<'py>> {
        let voters = voters(&distances, &rows, offsets.as_ref(), weights.as_ref())?;
        self.fill::<f64>(py, [voters.rows.len(), self.rules.outputs], |ballot, out| {
            run(py, Some(1), None, |job| ballot.shares(&voters, out, job))
        })
    }
}

impl PyBallot {
    pub fn width(&self) -> usize {
        self.rules.width()
    }

    /// A new array of this ballot's results, which `work` fills.
    pub fn results<'py>(
        &self,
        py: Python<'py>,
        shape: impl IntoDimension,
        work: impl FnOnce(Ballot, &mut [u64]) -> PyResult<()>,
    ) -> PyResult<Array<'py>> {
        match self.rules.kind {
            Kind::Label => self.fill::<i64>(py, shape, work),
            _ => self.fill::<f64>(py, shape, work),
        }
    }

    fn fill<'py, T: Element + Copy + Default + FromBytes + IntoBytes>(
        &self,
        py: Python<'py>,
        shape: impl IntoDimension,
        work: impl FnOnce(Ballot, &mut [u64]) -> PyResult<()>,
    ) -> PyResult<Array<'py>> {
        let (classes, values): (PyReadonlyArray2<i32>, PyReadonlyArray2<f64>);
        let targets = match &self.targets {
            Held::Classes(array) => {
                classes = array.bind(py).try_readonly()?;
                Targets::Classes(c_ordered(&classes, "targets")?)
            }
            Held::Values(array) => {
                values = array.bind(py).try_readonly()?;
                Targets::Values(c_ordered(&values, "targets")?)
            }
        };
        let mut array = Results::<T, _>::new(py, shape)?;
        let bits = <[u64]>::mut_from_bytes(array.values()?.as_mut_bytes());
        work(Ballot { rules: &self.rules, targets }, bits.unwrap_or_default())?;
        Ok(array.finished(py))
    }
}

fn voters<'a>(
    distances: &'a PyReadonlyArrayDyn<f64>,
    rows: &'a PyReadonlyArrayDyn<i64>,
    offsets: Option<&'a PyReadonlyArray1<i64>>,
    weights: Option<&'a PyReadonlyArrayDyn<f64>>,
) -> PyResult<Voters<'a>> {
    same_shape(distances.shape(), rows.shape(), "rows")?;
    weights.map_or(Ok(()), |weights| same_shape(distances.shape(), weights.shape(), "weights"))?;
    let layout = match (distances.shape(), offsets) {
        (&[queries, k], None) => Layout::Even { queries, k },
        (&[_], Some(offsets)) => Layout::Offsets(c_ordered(offsets, "offsets")?),
        (shape, _) => {
            return Err(PyValueError::new_err(format!(
                "distances must be 2-D, or else flat and with offsets; got shape {shape:?}"
            )));
        }
    };
    Ok(Voters {
        distances: c_ordered(distances, "distances")?,
        rows: c_ordered(rows, "rows")?,
        weights: weights.map(|weights| c_ordered(weights, "weights")).transpose()?,
        layout,
    })
}
