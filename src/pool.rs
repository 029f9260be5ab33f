//! Threads: how many a call may use, and how its work is shared out and stopped.
//!
//! The calling thread always works, and helpers from a rayon pool join it when the work repays
//! waking them. No global lock is ever waited for, so none can hang a forked child.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::buffer::check_headroom;
use crate::error::{Error, Result};

/// Cycles of work that repay waking one more thread.
const CYCLES_PER_THREAD: usize = 150_000;
/// Cycles of work that repay one helper if it is still awake.
const SHORT_CYCLES: usize = 40_000;
/// About how long rayon keeps a helper awake after its work.
const AWAKE: Duration = Duration::from_micros(20);
/// How long short calls do without a helper after one was late.
const REST: Duration = Duration::from_millis(10);
/// Cycles of work beside which two system calls cost nothing.
const LONG_CYCLES: usize = 2_000_000;
/// Trades the delay of Ctrl-C against taking the GIL back.
const POLL_EVERY: Duration = Duration::from_millis(50);
/// How long the caller spins for its helpers before it sleeps: waking costs about as much.
const SPIN: Duration = Duration::from_micros(100);

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The process id in the high half, and the helpers at work in that process in the low half.
static AT_WORK: AtomicU64 = AtomicU64::new(0);
/// Idle pools, with the process that made them. A call locks the first one that is free.
static POOLS: [Mutex<Option<(u32, ThreadPool)>>; 64] = [const { Mutex::new(None) }; 64];

/// Caps the threads of every later call, or lifts the cap.
pub fn set_thread_limit(limit: Option<usize>) {
    LIMIT.store(limit.unwrap_or(usize::MAX), Relaxed);
}

/// The threads for `n_jobs`: a number up to the cores that affinity and cgroup quota allow; or all
/// that the environment allows too, less one for each step below -1.
pub fn thread_count(n_jobs: Option<isize>) -> usize {
    let wanted = match n_jobs.unwrap_or(-1) {
        n @ 1.. => n.unsigned_abs(),
        n => environment_limit().min(cores()).saturating_sub(n.unsigned_abs().saturating_sub(1)),
    };
    wanted.min(cores()).min(LIMIT.load(Relaxed)).max(1)
}

/// Read once in each process, as OpenMP does: a local Dask cluster sets these variables in its
/// parent too, meaning them for its workers alone.
pub fn environment_limit() -> usize {
    /// The process id in the high half, and its limit in the low half.
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let (process, mut known) = (u64::from(std::process::id()), KNOWN.load(Relaxed));
    if known >> 32 != process {
        let limit = ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"]
            .iter()
            .filter_map(|name| std::env::var(name).ok()?.split(',').next()?.trim().parse().ok())
            .filter(|&threads| threads > 0)
            .fold(u32::MAX, u32::min);
        known = process << 32 | u64::from(limit);
        KNOWN.store(known, Relaxed);
    }
    known as u32 as usize
}

/// `available_parallelism` reads files, so each thread keeps its answer for a moment.
fn cores() -> usize {
    thread_local!(static KNOWN: Cell<Option<(u32, Instant, usize)>> = const { Cell::new(None) });
    let process = std::process::id();
    match KNOWN.get() {
        Some((id, time, cores)) if id == process && time.elapsed() < POLL_EVERY => cores,
        _ => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            KNOWN.set(Some((process, Instant::now(), cores)));
            cores
        }
    }
}

/// Called on the caller's thread with the number of queries answered. False stops the work.
pub type Poll<'a> = &'a (dyn Fn(usize) -> bool + Sync);

/// One call's threads, progress and stop flag.
pub struct Job<'a> {
    n_jobs: Option<isize>,
    threads: OnceLock<usize>,
    /// Known once there has been work that only a helper who is awake would speed up.
    follows_closely: OnceLock<bool>,
    poll: Poll<'a>,
    polled: Mutex<Option<Instant>>,
    answered: AtomicUsize,
    failure: OnceLock<Error>,
    sharing: AtomicBool,
}

impl<'a> Job<'a> {
    pub fn new(n_jobs: Option<isize>, poll: Poll<'a>) -> Self {
        Self {
            n_jobs,
            threads: OnceLock::new(),
            follows_closely: OnceLock::new(),
            poll,
            polled: Mutex::new(None),
            answered: AtomicUsize::new(0),
            failure: OnceLock::new(),
            sharing: AtomicBool::new(false),
        }
    }

    /// The threads worth using for about this many cycles of work.
    pub fn threads(&self, cycles: usize) -> usize {
        let is_short = (SHORT_CYCLES..2 * CYCLES_PER_THREAD).contains(&cycles);
        let wakeful = is_short && *self.follows_closely.get_or_init(follows_closely);
        match if wakeful { 2 } else { cycles / CYCLES_PER_THREAD } {
            0 | 1 => 1,
            useful => useful.min(*self.threads.get_or_init(|| thread_count(self.n_jobs))),
        }
    }

    /// Whether the threads are already at work, so that more work would get no help.
    pub fn is_sharing(&self) -> bool {
        self.sharing.load(Relaxed)
    }

    pub fn advance(&self, queries: usize) {
        self.answered.fetch_add(queries, Relaxed);
    }

    /// Fails once the job has failed or been stopped. Long loops call it every few milliseconds.
    pub fn check(&self) -> Result<()> {
        if rayon::current_thread_index().is_none() && self.failure.get().is_none() {
            let mut polled = self.polled.lock().unwrap_or_else(PoisonError::into_inner);
            if polled.get_or_insert_with(Instant::now).elapsed() >= POLL_EVERY {
                if !(self.poll)(self.answered.load(Relaxed)) {
                    let _ = self.failure.set(Error::Stopped);
                }
                *polled = None;
            }
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs `work` on every item, in any order. `cycles` is a guess at the whole cost.
    pub fn each<I: Iterator + Send>(
        &self,
        cycles: usize,
        items: I,
        work: impl Fn(I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        self.each_with(cycles, items, |(): &mut (), item| work(item))
    }

    /// As `each`, with scratch space that a thread keeps from one item to the next.
    pub fn each_with<S: Default, I: Iterator + Send>(
        &self,
        cycles: usize,
        items: I,
        work: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.threads(cycles).min(items.size_hint().1.unwrap_or(usize::MAX));
        if threads <= 1 && cycles < CYCLES_PER_THREAD {
            let mut scratch = S::default();
            return items.into_iter().try_for_each(|item| work(&mut scratch, item));
        }
        if cycles > LONG_CYCLES {
            check_headroom()?;
        }
        let items = Mutex::new(items);
        let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
        self.share(threads, &|| {
            let mut scratch = S::default();
            while let Some(item) = next() {
                self.check()?;
                work(&mut scratch, item)?;
            }
            Ok(())
        })
    }

    /// Runs `worker` here and on up to `threads - 1` helpers. A nested call gets no helpers.
    fn share(&self, threads: usize, worker: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
        if threads <= 1 || self.sharing.swap(true, Relaxed) {
            return worker();
        }
        let run = || {
            if let Err(error) = worker() {
                let _ = self.failure.set(error);
            }
        };
        let helpers = Helpers::hire(threads - 1);
        let shared = with_pool(helpers.0, |pool| {
            pool.in_place_scope(|scope| {
                let (working, finished) = mpsc::channel::<()>();
                for working in std::iter::repeat_n(working, helpers.0) {
                    scope.spawn(move |_| {
                        run();
                        drop(working);
                    });
                }
                run();
                let start = Instant::now();
                while finished.try_recv() == Err(mpsc::TryRecvError::Empty) {
                    if start.elapsed() > SPIN {
                        let _ = finished.recv_timeout(POLL_EVERY);
                        let _ = self.check();
                        LAST_WAIT.set(Some(Instant::now()));
                    }
                }
            });
        });
        shared.unwrap_or_else(run);
        self.sharing.store(false, Relaxed);
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

thread_local! {
    /// When this thread's last short call ended, and when a helper last kept it waiting.
    static LAST_END: Cell<Option<Instant>> = const { Cell::new(None) };
    static LAST_WAIT: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if self.follows_closely.get().is_some() {
            LAST_END.set(Some(Instant::now()));
        }
    }
}

/// Whether this thread makes short calls back to back, so that a helper stays awake between them,
/// and has a core to itself.
fn follows_closely() -> bool {
    let is_within = |time: Option<Instant>, span| time.is_some_and(|time| time.elapsed() < span);
    is_within(LAST_END.get(), AWAKE) && !is_within(LAST_WAIT.get(), REST)
}

/// A share of the cores, so that calls from many threads do not each bring a full crew.
struct Helpers(usize);

impl Helpers {
    fn hire(wanted: usize) -> Self {
        let (process, spare) = (u64::from(std::process::id()), cores() as u64 - 1);
        let mut hired = 0;
        let _ = AT_WORK.fetch_update(Relaxed, Relaxed, |state| {
            let busy = if state >> 32 == process { state & 0xffff_ffff } else { 0 };
            hired = spare.saturating_sub(busy).min(wanted as u64);
            Some(process << 32 | (busy + hired))
        });
        Self(hired as usize)
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        AT_WORK.fetch_sub(self.0 as u64, Relaxed);
    }
}

/// Lends a pool of at least this size. None if there is none to be had, as under a memory cap.
fn with_pool(threads: usize, work: impl FnOnce(&ThreadPool)) -> Option<()> {
    let mut slot = POOLS.iter().find_map(|slot| slot.try_lock().ok()).filter(|_| threads > 0)?;
    let process = std::process::id();
    // A pool inherited through fork has no threads, and dropping it could wait for their locks.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
    if slot.as_ref().is_none_or(|(_, pool)| pool.current_num_threads() < threads) {
        let builder = ThreadPoolBuilder::new().thread_name(|i| format!("nearkin-{i}"));
        *slot = Some((process, builder.num_threads(threads).build().ok()?));
    }
    slot.as_ref().map(|(_, pool)| work(pool))
}
