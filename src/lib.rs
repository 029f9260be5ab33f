//! Exact k-nearest-neighbour search. docs/code.md is the map, and docs/search.md has the proofs.

mod batch;
mod bits;
mod buffer;
mod collect;
mod dense;
mod distance;
mod engine;
mod error;
mod index;
mod ladder;
mod matrix;
mod order;
mod part;
mod plan;
mod points;
mod pool;
#[cfg(feature = "python")]
mod python;
mod scan;
mod screen;
mod search;
mod select;
mod simd;
mod smallest;
mod sparse;
mod table;
mod tree;
mod vote;
mod within;

pub use distance::Distance;
pub use error::{Error, Result};
pub use index::{Algorithm, Index, Options, Saved};
pub use matrix::{Matrix, Survey};
pub use pool::{Job, set_thread_limit, thread_count};
pub use search::Search;
pub use simd::Isa;
pub use smallest::Lines;
pub use sparse::Csr;
pub use table::{Rows, Table};
pub use vote::{Ballot, Kind, Layout, Rules, Targets, Voters};
pub use within::Within;
