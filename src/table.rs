//! Rows of either kind, dense or sparse, as an index takes them and gives them back.

use crate::buffer::{filled, reserve};
use crate::distance::Distance;
use crate::error::{Error, Result, require};
use crate::matrix::{Matrix, Store, Survey, TASK_VALUES};
use crate::pool::Job;
use crate::simd::Isa;
use crate::sparse::{Csr, CsrStore};

/// Borrowed rows.
#[derive(Clone, Copy)]
pub enum Table<'a> {
    Dense(Matrix<'a>),
    Sparse(Csr<'a>),
}

/// Owned rows.
pub enum Rows {
    Dense(Store),
    Sparse(CsrStore),
}

impl<'a> Table<'a> {
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(matrix) => matrix.shape(),
            Self::Sparse(csr) => csr.shape(),
        }
    }

    /// The same rows under a shorter borrow.
    pub fn view(&self) -> Table<'_> {
        match self {
            Self::Dense(matrix) => Table::Dense(matrix.view()),
            Self::Sparse(csr) => Table::Sparse(*csr),
        }
    }

    pub fn dense(&self) -> Result<&Matrix<'a>> {
        match self {
            Self::Dense(matrix) => Ok(matrix),
            Self::Sparse(_) => {
                Err(Error::Invalid("X is sparse, but the training rows are dense".into()))
            }
        }
    }

    pub fn sparse(&self) -> Result<&Csr<'a>> {
        match self {
            Self::Sparse(csr) => Ok(csr),
            Self::Dense(_) => {
                Err(Error::Invalid("X is dense, but the training rows are sparse".into()))
            }
        }
    }

    /// One of these rows beside one of `other`, less the columns that neither stores.
    pub fn beside(&self, row: usize, other: &Table, other_row: usize) -> Result<[Vec<f64>; 2]> {
        match self {
            Self::Dense(matrix) => {
                let (mut a, mut b) = (filled(self.shape().1, 0.0)?, filled(self.shape().1, 0.0)?);
                matrix.read(row, &mut a);
                other.dense()?.read(other_row, &mut b);
                Ok([a, b])
            }
            Self::Sparse(csr) => {
                let (own, other) = (csr.row(row), other.sparse()?.row(other_row));
                let mut pair = [Vec::new(), Vec::new()];
                pair.iter_mut()
                    .try_for_each(|side| reserve(side, own.values.len() + other.values.len()))?;
                own.merge(other, |a, b| {
                    pair[0].push(a);
                    pair[1].push(b);
                });
                Ok(pair)
            }
        }
    }

    /// Adds the values to a `known` survey, and names the first that `distance` cannot take.
    pub fn check(&self, known: Survey, distance: &Distance, isa: Isa, job: &Job) -> Result<Survey> {
        match self {
            Self::Dense(matrix) => {
                let survey = matrix.survey(known, isa, job)?;
                if !survey.tame() || (survey.has_nan() && !distance.takes_nan()) {
                    let mut values = filled(matrix.shape().1, 0.0)?;
                    for row in 0..matrix.shape().0 {
                        matrix.read(row, &mut values);
                        for (column, &value) in values.iter().enumerate() {
                            check_value(value, row, column, distance)?;
                        }
                        if row % 1024 == 0 {
                            job.check()?;
                        }
                    }
                }
                Ok(survey)
            }
            Self::Sparse(csr) => {
                let (mut all, mut unchecked) = (known, 0);
                for row in 0..csr.shape().0 {
                    let cells = csr.check_row(row)?;
                    let survey = Survey::of(cells.values);
                    if !survey.tame() || survey.has_nan() {
                        for (&column, &value) in cells.columns.iter().zip(cells.values) {
                            check_value(value, row, column as usize, distance)?;
                        }
                    }
                    (all, unchecked) = (all.and(survey), unchecked + 1 + cells.values.len());
                    if unchecked > TASK_VALUES {
                        unchecked = 0;
                        job.check()?;
                    }
                }
                Ok(all)
            }
        }
    }
}

#[inline]
fn check_value(value: f64, row: usize, column: usize, distance: &Distance) -> Result<()> {
    require!(
        value.is_finite() || (value.is_nan() && distance.takes_nan()),
        "Input X contains {} at row {row}, column {column}; every value must be finite",
        if value.is_nan() { "NaN" } else { "infinity" }
    );
    require!(
        value.is_nan() || value.abs() <= distance.largest_value(),
        "Input X contains {value:e} at row {row}, column {column}; float64 cannot rank these distances beyond {:e}, \
         so rescale the data",
        distance.largest_value()
    );
    Ok(())
}

impl Rows {
    /// The rows of all `parts`, which are of one kind and width, in order.
    pub fn join(parts: &[Table], survey: Survey, isa: Isa, job: &Job) -> Result<Self> {
        if let [Table::Sparse(first), ..] = parts {
            let parts = parts.iter().map(Table::sparse).collect::<Result<Vec<_>>>()?;
            let rows = parts.iter().flat_map(|csr| (0..csr.shape().0).map(|row| csr.row(row)));
            return CsrStore::copy(rows, first.shape().1).map(Self::Sparse);
        }
        let parts = parts.iter().map(|part| part.dense().copied()).collect::<Result<Vec<_>>>()?;
        Ok(Self::Dense(Store::copy(&parts, survey, isa, job)?))
    }

    pub fn view(&self) -> Table<'_> {
        match self {
            Self::Dense(store) => Table::Dense(store.view()),
            Self::Sparse(store) => Table::Sparse(store.view()),
        }
    }
}
