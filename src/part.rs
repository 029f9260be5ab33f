//! One part of an index, which is scanned until a faster way would repay the time to build it.
//!
//! So a fit and a few queries never cost much more than a scan, and many queries never cost much
//! more than if the way had been built at once.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::dense::Dense;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::index::Options;
use crate::pool::Job;

/// Building comes early, since queries that have cost this share of it are seldom the last.
const SHARE: usize = 2;
/// However few their queries, this many calls are a sign of many more.
const CALLS: usize = 3;

pub struct Part {
    pub rows: Range<usize>,
    built: OnceLock<Arc<dyn Engine>>,
    /// The scan, until there is a built engine.
    plain: Mutex<Option<Dense>>,
    /// The cycles that scans have cost so far.
    spent: AtomicUsize,
    /// The process in which a thread is building, or 0. A forked child does not wait for its parent's.
    builder: AtomicU32,
}

impl Part {
    pub fn built(rows: Range<usize>, engine: impl Engine + 'static) -> Self {
        Self::new(rows, (Arc::new(engine) as Arc<dyn Engine>).into(), None)
    }

    pub fn deferred(rows: Range<usize>, plain: Dense) -> Self {
        Self::new(rows, OnceLock::new(), Some(plain))
    }

    fn new(rows: Range<usize>, built: OnceLock<Arc<dyn Engine>>, plain: Option<Dense>) -> Self {
        Self { rows, built, plain: plain.into(), spent: 0.into(), builder: 0.into() }
    }

    fn plain(&self) -> MutexGuard<'_, Option<Dense>> {
        self.plain.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The scan, or the built engine once there is one.
    fn state(&self) -> std::result::Result<Dense, Arc<dyn Engine>> {
        let plain = self.built.get().is_none().then(|| self.plain().clone()).flatten();
        plain.ok_or_else(|| Arc::clone(self.built.wait()))
    }

    /// A guess at the cycles for one query, or `usize::MAX` until the engine is built.
    pub fn cycles(&self) -> usize {
        self.built.get().map_or(usize::MAX, |engine| engine.habits().cycles)
    }

    /// The engine as it is now.
    pub fn engine(&self) -> Arc<dyn Engine> {
        self.state().map_or_else(|built| built, |plain| Arc::new(plain))
    }

    /// The engine for this many queries, which is built now if it is time.
    pub fn engine_for(
        &self,
        queries: usize,
        options: Options,
        job: &Job,
    ) -> Result<Arc<dyn Engine>> {
        let plain = match self.state() {
            Ok(plain) => plain,
            Err(built) => return Ok(built),
        };
        let price = plain.build_cycles() / SHARE;
        let cost =
            queries.saturating_mul(plain.habits().cycles).clamp(price.div_ceil(CALLS), price);
        if self.spent.fetch_add(cost, Relaxed) + cost < price {
            return Ok(Arc::new(plain));
        }
        let process = std::process::id();
        while self.builder.swap(process, Relaxed) == process {
            if cost < price || self.built.get().is_some() {
                return Ok(self.engine());
            }
            std::thread::sleep(Duration::from_millis(1));
            job.check()?;
        }
        let _building = Building(&self.builder);
        if self.built.get().is_none() {
            let engine = match plain.clone().improved(None, options, job) {
                // The scan needs no more memory, and gives the same answers.
                Err(Error::Memory(_)) => plain,
                other => other?,
            };
            let _ = self.built.set(Arc::new(engine));
            *self.plain() = None;
        }
        Ok(self.engine())
    }
}

struct Building<'a>(&'a AtomicU32);

impl Drop for Building<'_> {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}
