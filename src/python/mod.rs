//! The Python binding, as python/nearkin/_core.pyi describes it.

mod arrays;
mod ballot;
mod index;

use std::sync::OnceLock;

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use self::arrays::{Array, c_ordered, finished, output, pieces, same_shape};
use crate::{Error, Isa, Job, Lines};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(text) => PyValueError::new_err(text),
            Error::Memory(_) => PyMemoryError::new_err(error.to_string()),
            Error::Stopped => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// Runs `work` without the GIL. Signal handlers and `progress` run now and then, and an exception
/// from either stops the work.
fn run<R: Send>(
    py: Python,
    n_jobs: Option<isize>,
    progress: Option<&Py<PyAny>>,
    work: impl FnOnce(&Job) -> crate::Result<R> + Send,
) -> PyResult<R> {
    run_for(usize::MAX, py, n_jobs, progress, work)
}

/// As `run`, given a guess at the cycles. Work that is over in a moment keeps the GIL, since getting
/// it back can take far longer.
fn run_for<R: Send>(
    cycles: usize,
    py: Python,
    n_jobs: Option<isize>,
    progress: Option<&Py<PyAny>>,
    work: impl FnOnce(&Job) -> crate::Result<R> + Send,
) -> PyResult<R> {
    const MOMENT_CYCLES: usize = 10_000;
    let raised = OnceLock::new();
    let poll = |answered: usize| {
        let outcome = Python::try_attach(|py| {
            py.check_signals()?;
            progress.map_or(Ok(()), |progress| progress.call1(py, (answered,)).map(drop))
        });
        outcome.is_some_and(|outcome| outcome.map_err(|error| raised.set(error)).is_ok())
    };
    let work = || work(&Job::new(n_jobs, &poll));
    let outcome = if cycles < MOMENT_CYCLES { work() } else { py.detach(work) };
    raised.into_inner().map_or(Ok(outcome), Err)?.map_err(PyErr::from)
}

#[pymodule]
mod _core {
    use super::*;

    #[pymodule_export]
    use super::ballot::PyBallot;
    #[pymodule_export]
    use super::index::{PyDistance, PyIndex};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn read_the_environment(_module: &Bound<PyModule>) -> PyResult<()> {
        crate::pool::environment_limit();
        Ok(())
    }

    #[pyfunction]
    #[pyo3(signature = (keys, k, *, rows=None, n_jobs=None))]
    fn smallest<'py>(
        py: Python<'py>,
        keys: PyReadonlyArray2<f64>,
        k: usize,
        rows: Option<PyReadonlyArray2<i64>>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Array<'py>, Array<'py>)> {
        let shape = keys.shape();
        rows.as_ref().map_or(Ok(()), |rows| same_shape(shape, rows.shape(), "rows"))?;
        let rows = rows.as_ref().map(|rows| c_ordered(rows, "rows")).transpose()?;
        let lines = Lines { keys: c_ordered(&keys, "keys")?, rows, width: shape[1] };
        lines.check(k)?;
        let (mut keys, mut rows) = (output(py, [shape[0], k])?, output(py, [shape[0], k])?);
        let out = (keys.as_slice_mut()?, rows.as_slice_mut()?);
        run(py, n_jobs, None, |job| lines.smallest(k, out.0, out.1, job))?;
        Ok((finished(keys), finished(rows)))
    }

    #[pyfunction]
    fn split<'py>(flat: Array<'py>, offsets: PyReadonlyArray1<i64>) -> PyResult<Array<'py>> {
        let offsets = c_ordered(&offsets, "offsets")?;
        match flat.extract::<PyReadonlyArray1<f64>>() {
            Ok(distances) => pieces(&distances, offsets),
            Err(_) => pieces::<i64>(&flat.extract()?, offsets),
        }
    }

    #[pyfunction]
    fn crc32(py: Python, data: &[u8], start: u32) -> PyResult<u32> {
        let mut sum = crc32fast::Hasher::new_with_initial(start);
        run_for(data.len(), py, None, None, |job| {
            data.chunks(1 << 24).try_for_each(|piece| job.check().map(|()| sum.update(piece)))
        })?;
        Ok(sum.finalize())
    }

    #[pyfunction]
    fn instruction_sets() -> PyResult<Vec<&'static str>> {
        Ok(Isa::allowed()?.into_iter().map(Isa::name).collect())
    }

    #[pyfunction]
    #[pyo3(signature = (n_jobs=None))]
    fn thread_count(n_jobs: Option<isize>) -> usize {
        crate::thread_count(n_jobs)
    }

    #[pyfunction]
    fn set_thread_limit(limit: Option<usize>) {
        crate::set_thread_limit(limit);
    }
}
