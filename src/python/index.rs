//! The `Distance` and `Index` classes.

use std::sync::Arc;

use bytes::Bytes;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, Input, Results, copied, finished, output, packed, rows_of};
use super::ballot::PyBallot;
use super::{run, run_for};
use crate::buffer::collected;
use crate::{Algorithm, Distance, Index, Isa, Options, Saved, Search, Survey};

#[pyclass(frozen, name = "Distance", module = "nearkin._core")]
pub struct PyDistance(Arc<Distance>);

#[pymethods]
impl PyDistance {
    #[new]
    #[pyo3(signature = (name, *, p=2.0, weights=None, matrix=None, origin=None))]
    fn new(
        name: &str,
        p: f64,
        weights: Option<PyReadonlyArray1<f64>>,
        matrix: Option<PyReadonlyArray2<f64>>,
        origin: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<Self> {
        let weights = weights.map(|weights| weights.as_array().to_vec());
        let matrix =
            matrix.map(|matrix| collected(matrix.as_array().iter().copied())).transpose()?;
        let origin = origin.map(|origin| origin.as_array().to_vec());
        Ok(Self(Arc::new(Distance::new(
            name,
            p,
            weights,
            matrix.as_deref().zip(origin.as_deref()),
        )?)))
    }

    fn root<'py>(&self, py: Python<'py>, keys: PyReadonlyArray2<f64>) -> PyResult<Array<'py>> {
        let mut distances = output(py, keys.as_array().raw_dim())?;
        distances
            .as_array_mut()
            .zip_mut_with(&keys.as_array(), |out, &key| *out = self.0.root(key));
        Ok(finished(distances))
    }
}

#[pyclass(frozen, name = "Index", module = "nearkin._core")]
pub struct PyIndex(Index);

#[pymethods]
impl PyIndex {
    #[new]
    #[pyo3(signature = (rows, distance, *, algorithm="auto", leaf_size=30, k=5, defer=false, n_jobs=None, memory=None, survey=None))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        rows: Input,
        distance: &PyDistance,
        algorithm: &str,
        leaf_size: usize,
        k: usize,
        defer: bool,
        n_jobs: Option<isize>,
        memory: Option<Bytes>,
        survey: Option<u8>,
    ) -> PyResult<Self> {
        let algorithm = match algorithm {
            "auto" => Algorithm::Auto,
            "brute" => Algorithm::Brute,
            "kd_tree" => Algorithm::KdTree,
            "ball_tree" => Algorithm::BallTree,
            _ => return Err(PyValueError::new_err(format!("unknown algorithm {algorithm:?}"))),
        };
        let (rows, options, isa) =
            (rows.table()?, Options { algorithm, leaf_size, k: k.max(1), defer }, Isa::best()?);
        let (saved, distance) =
            (Saved { memory, survey: survey.map(Survey) }, Arc::clone(&distance.0));
        run(py, n_jobs, None, |job| Index::reopened((&rows, &saved), distance, options, isa, job))
            .map(Self)
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.0.shape().0
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.shape().1
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.0.bytes()
    }

    #[pyo3(signature = (*, n_jobs=None))]
    fn plan(&self, py: Python, n_jobs: Option<isize>) -> PyResult<String> {
        run(py, n_jobs, None, |job| self.0.plan(job))
    }

    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Array<'py>> {
        rows_of(py, &self.0)
    }

    fn packed<'py>(&self, py: Python<'py>) -> PyResult<(Array<'py>, &'static str, u8)> {
        packed(py, &self.0).map(|(bytes, dtype)| (bytes, dtype, self.0.survey.0))
    }

    #[pyo3(signature = (rows, *, n_jobs=None))]
    fn appended(&self, py: Python, rows: Input, n_jobs: Option<isize>) -> PyResult<Self> {
        let rows = rows.table()?;
        run(py, n_jobs, None, |job| self.0.appended(&rows, job)).map(Self)
    }

    #[pyo3(signature = (queries, k, n_jobs=None, *, root=true, progress=None))]
    fn nearest<'py>(
        &self,
        py: Python<'py>,
        queries: Option<Input>,
        k: usize,
        n_jobs: Option<isize>,
        root: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Array<'py>, Array<'py>)> {
        let queries = queries.as_ref().map(Input::table).transpose()?;
        let count = Search::check_k(&self.0, queries.as_ref(), k)?;
        let (mut distances, mut rows) =
            (Results::new(py, [count, k])?, Results::new(py, [count, k])?);
        let out = (distances.values()?, rows.values()?);
        run_for(self.0.cycles(count, k), py, n_jobs, progress.as_ref(), |job| {
            Search::new(&self.0, queries.as_ref(), job)?.nearest(0..count, k, root, out.0, out.1)
        })?;
        Ok((distances.finished(py), rows.finished(py)))
    }

    #[pyo3(signature = (queries, k, ballot, n_jobs=None, *, progress=None))]
    fn predict<'py>(
        &self,
        py: Python<'py>,
        queries: Option<Input>,
        k: usize,
        ballot: &PyBallot,
        n_jobs: Option<isize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Array<'py>> {
        let queries = queries.as_ref().map(Input::table).transpose()?;
        let count = Search::check_k(&self.0, queries.as_ref(), k)?;
        ballot.results(py, [count, ballot.width()], |ballot, out| {
            run_for(self.0.cycles(count, k), py, n_jobs, progress.as_ref(), |job| {
                Search::new(&self.0, queries.as_ref(), job)?.predict(k, &ballot, out)
            })
        })
    }

    #[pyo3(signature = (queries, radii, *, n_jobs=None, progress=None))]
    fn within<'py>(
        &self,
        py: Python<'py>,
        queries: Option<Input>,
        radii: PyReadonlyArray1<f64>,
        n_jobs: Option<isize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Array<'py>, Array<'py>, Array<'py>)> {
        let (queries, radii) = (
            queries.as_ref().map(Input::table).transpose()?,
            collected(radii.as_array().iter().copied())?,
        );
        let mut found = run(py, n_jobs, progress.as_ref(), |job| {
            Search::new(&self.0, queries.as_ref(), job)?.within(&radii)
        })?;
        let offsets = found.offsets()?;
        let total = offsets[offsets.len() - 1] as usize;
        let (mut distances, mut rows) = (output(py, total)?, output(py, total)?);
        let out = (distances.as_slice_mut()?, rows.as_slice_mut()?);
        run(py, n_jobs, None, |job| found.write(&offsets, out.0, out.1, job))?;
        Ok((finished(distances), finished(rows), copied(py, offsets.len(), &offsets)?))
    }
}
