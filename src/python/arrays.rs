//! NumPy arrays in and out.

use numpy::ndarray::{self, Array2, ArrayView2, Dimension, IntoDimension};
use numpy::prelude::*;
use numpy::{
    Element, PyArray, PyArray2, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2,
    PyReadwriteArray, PyUntypedArray,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PySlice};
use zerocopy::FromBytes;

use super::run;
use crate::buffer::{allocated, filled};
use crate::matrix::{Values, each_type};
use crate::{Csr, Index, Matrix, Rows, Table};

pub type Array<'py> = Bound<'py, PyAny>;

/// Below this many values, copying an array costs less than the numpy crate's record of a borrow.
const FEW_VALUES: usize = 128;

/// A caller's array, borrowed or copied.
pub enum Held<'py, T: Element> {
    Borrowed(PyReadonlyArray2<'py, T>),
    Copied(Array2<T>),
}

impl<'py, T: Element> Held<'py, T> {
    fn new(array: &Bound<'py, PyAny>) -> Option<Self> {
        let array = array.cast::<PyArray2<T>>().ok().filter(|array| array.is_aligned())?;
        if array.len() < FEW_VALUES && array.is_c_contiguous() {
            return Array2::from_shape_vec(array.dims(), array.to_vec().ok()?)
                .ok()
                .map(Self::Copied);
        }
        array.try_readonly().ok().map(Self::Borrowed)
    }

    fn as_array(&self) -> ArrayView2<'_, T> {
        match self {
            Self::Borrowed(array) => array.as_array(),
            Self::Copied(array) => array.view(),
        }
    }
}

/// A caller's rows.
pub enum Input<'py> {
    F64(Held<'py, f64>),
    F32(Held<'py, f32>),
    U8(Held<'py, u8>),
    I64(Held<'py, i64>),
    Csr(
        (PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, i32>, PyReadonlyArray1<'py, i64>, usize),
    ),
}

impl<'py> FromPyObject<'_, 'py> for Input<'py> {
    type Error = PyErr;

    fn extract(rows: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let dtype = rows.cast::<PyUntypedArray>().map(|array| array.dtype());
        // A long double is a float64 on some platforms, and is refused on the others.
        let dense = dtype.ok().and_then(|dtype| match dtype.char() {
            b'd' | b'g' => Held::new(&rows).map(Self::F64),
            b'f' => Held::new(&rows).map(Self::F32),
            b'B' => Held::new(&rows).map(Self::U8),
            _ => Held::new(&rows).map(Self::I64),
        });
        dense
            .or_else(|| rows.extract().ok().map(Self::Csr))
            .ok_or_else(|| {
                PyTypeError::new_err(
                    "rows must be an aligned 2-D array of float64, float32, int64 or uint8; or \
                     sparse: float64 values, int32 columns, int64 offsets and the number of features",
                )
            })
    }
}

impl Input<'_> {
    pub fn table(&self) -> PyResult<Table<'_>> {
        Ok(Table::Dense(match self {
            Self::F64(array) => Matrix::F64(array.as_array()),
            Self::F32(array) => Matrix::F32(array.as_array()),
            Self::U8(array) => Matrix::U8(array.as_array()),
            Self::I64(array) => Matrix::I64(array.as_array()),
            Self::Csr((values, columns, offsets, features)) => {
                let (values, columns) =
                    (c_ordered(values, "values")?, c_ordered(columns, "columns")?);
                let csr = Csr::new(values, columns, c_ordered(offsets, "offsets")?, *features)?;
                return Ok(Table::Sparse(csr));
            }
        }))
    }
}

/// An array's values row by row. The numpy crate's `as_slice` would take Fortran order too.
pub fn c_ordered<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<T, D>,
    name: &str,
) -> PyResult<&'a [T]> {
    let values = (array.is_c_contiguous() && array.is_aligned()).then(|| array.as_slice().ok());
    values
        .flatten()
        .ok_or_else(|| PyValueError::new_err(format!("{name} must be aligned and C-ordered")))
}

pub fn same_shape(wanted: &[usize], got: &[usize], name: &str) -> PyResult<()> {
    if wanted == got {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("{name} must have shape {wanted:?}, got {got:?}")))
}

/// A new array to fill. A large one comes through Python, which raises MemoryError where the
/// numpy crate would panic.
pub fn output<'py, T: Element, D: Dimension>(
    py: Python<'py>,
    shape: impl IntoDimension<Dim = D>,
) -> PyResult<PyReadwriteArray<'py, T, D>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let shape = shape.into_dimension();
    let array = match shape.size_checked() {
        Some(..FEW_VALUES) => PyArray::zeros(py, shape, false),
        Some(..0x1_0000_0000_0000) => EMPTY
            .import(py, "numpy", "empty")?
            .call1((shape.slice(), T::get_dtype(py)))?
            .cast_into()?,
        _ => return Err(crate::Error::Memory(usize::MAX).into()),
    };
    allocated(array.len() * size_of::<T>())?;
    Ok(array.try_into_readwrite()?)
}

/// The array itself, once it is filled.
pub fn finished<'py, T: Element, D: Dimension>(
    array: PyReadwriteArray<'py, T, D>,
) -> Bound<'py, PyAny> {
    array.as_any().clone()
}

/// Numbers to fill, which then become an array.
pub enum Results<'py, T: Element, D: Dimension> {
    Few(ndarray::Array<T, D>),
    Many(PyReadwriteArray<'py, T, D>),
}

impl<'py, T: Element + Copy + Default, D: Dimension> Results<'py, T, D> {
    pub fn new(py: Python<'py>, shape: impl IntoDimension<Dim = D>) -> PyResult<Self> {
        let shape = shape.into_dimension();
        match shape.size_checked() {
            Some(len @ 1..FEW_VALUES) => {
                let array = ndarray::Array::from_shape_vec(shape, filled(len, T::default())?);
                Ok(Self::Few(array.expect("as many values as cells")))
            }
            _ => output(py, shape).map(Self::Many),
        }
    }

    pub fn values(&mut self) -> PyResult<&mut [T]> {
        match self {
            Self::Few(array) => Ok(array.as_slice_mut().unwrap_or_default()),
            Self::Many(array) => Ok(array.as_slice_mut()?),
        }
    }

    pub fn finished(self, py: Python<'py>) -> Array<'py> {
        match self {
            Self::Few(array) => array.to_pyarray(py).into_any(),
            Self::Many(array) => finished(array),
        }
    }
}

pub fn copied<'py, T: Element + Copy, D: Dimension>(
    py: Python<'py>,
    shape: impl IntoDimension<Dim = D>,
    values: &[T],
) -> PyResult<Bound<'py, PyAny>> {
    let mut array = output(py, shape)?;
    array.as_slice_mut()?.copy_from_slice(values);
    Ok(finished(array))
}

/// An object array of the parts between offsets. Short ones are copies, which cost less than views.
pub fn pieces<'py, T: Element>(
    flat: &PyReadonlyArray1<'py, T>,
    offsets: &[i64],
) -> PyResult<Array<'py>> {
    const LONGEST_COPY: usize = 64;
    /// More than an array takes beside its values.
    const HEADER_BYTES: usize = 256;
    let (py, values) = (flat.py(), c_ordered(flat, "the flat array")?);
    let mut parts = output::<Py<PyAny>, _>(py, offsets.len().saturating_sub(1))?;
    for (out, ends) in parts.as_slice_mut()?.iter_mut().zip(offsets.windows(2)) {
        let part = values.get(ends[0] as usize..ends[1] as usize);
        let part = part.ok_or_else(|| PyValueError::new_err("offsets must ascend in the array"))?;
        allocated(HEADER_BYTES + LONGEST_COPY.min(part.len()) * size_of::<T>())?;
        *out = match part.len() {
            ..=LONGEST_COPY => PyArray::from_slice(py, part).into_any(),
            _ => flat.get_item(PySlice::new(py, ends[0] as isize, ends[1] as isize, 1))?,
        }
        .unbind();
    }
    Ok(finished(parts))
}

/// A copy of an index's rows: an array of the narrowest type that holds them, or as `Input::Csr`.
pub fn rows_of<'py>(py: Python<'py>, index: &Index) -> PyResult<Array<'py>> {
    fn dense<'py, T: Element + crate::matrix::Element>(
        py: Python<'py>,
        index: &Index,
        _like: &[T],
    ) -> PyResult<Array<'py>> {
        let mut rows = output::<T, _>(py, index.shape())?;
        let out = rows.as_slice_mut()?;
        run(py, None, None, |job| index.write_rows(out, job))?;
        Ok(finished(rows))
    }
    if !index.sparse {
        return each_type!(index.survey.values(0)?, like => dense(py, index, &like));
    }
    let rows = run(py, None, None, |job| index.rows(0..index.shape().0, job))?;
    let Rows::Sparse(store) = rows else { unreachable!("the rows are sparse") };
    let values = copied(py, store.values.len(), &store.values)?;
    let columns = copied(py, store.columns.len(), &store.columns)?;
    let offsets = copied(py, store.offsets.len(), &store.offsets)?;
    Ok((values, columns, offsets, store.features).into_pyobject(py)?.into_any())
}

/// A copy of an index's dense rows as Python bytes, with the name of their type.
pub fn packed<'py>(py: Python<'py>, index: &Index) -> PyResult<(Array<'py>, &'static str)> {
    fn bytes<'py, T: crate::matrix::Element>(
        py: Python<'py>,
        index: &Index,
        _like: &[T],
    ) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, index.shape().0 * index.shape().1 * size_of::<T>(), |out| {
            let out =
                <[T]>::mut_from_bytes(out).expect("Python aligns bytes as it does any object");
            run(py, None, None, |job| index.write_rows(out, job))
        })
    }
    let like = index.survey.values(0)?;
    let dtype = match like {
        Values::U8(_) => "uint8",
        Values::F32(_) => "float32",
        Values::F64(_) => "float64",
    };
    Ok((each_type!(like, like => bytes(py, index, &like))?.into_any(), dtype))
}
