//! Rows of either kind, dense or sparse, as an index takes them and gives them back.

use crate::distance::Distance;
use crate::error::{Result, require};
use crate::matrix::{Matrix, Store, Survey};
use crate::pool::Job;
use crate::simd::Isa;

/// Borrowed rows.
#[derive(Clone, Copy)]
pub enum Table<'a> {
    Dense(Matrix<'a>),
}

/// Owned rows.
pub enum Rows {
    Dense(Store),
}

impl<'a> Table<'a> {
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(matrix) => matrix.shape(),
        }
    }

    /// The same rows under a shorter borrow.
    pub fn view(&self) -> Table<'_> {
        match self {
            Self::Dense(matrix) => Table::Dense(matrix.view()),
        }
    }

    pub fn dense(&self) -> Result<&Matrix<'a>> {
        match self {
            Self::Dense(matrix) => Ok(matrix),
        }
    }

    /// Writes a row out in full.
    pub fn read(&self, row: usize, out: &mut [f64]) {
        match self {
            Self::Dense(matrix) => matrix.read(row, out),
        }
    }

    /// Surveys the values, and names the first that `distance` cannot take.
    pub fn check(&self, distance: &Distance, isa: Isa, job: &Job) -> Result<Survey> {
        match self {
            Self::Dense(matrix) => {
                let survey = matrix.survey(isa, job)?;
                if !survey.tame() || (survey.has_nan() && !distance.takes_nan()) {
                    let mut values = crate::buffer::filled(matrix.shape().1, 0.0)?;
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
        let parts = parts.iter().map(|part| part.dense().copied()).collect::<Result<Vec<_>>>()?;
        Ok(Self::Dense(Store::copy(&parts, survey, isa, job)?))
    }

    pub fn view(&self) -> Table<'_> {
        match self {
            Self::Dense(store) => Table::Dense(store.view()),
        }
    }
}
