//! Allocations that fail with an error. Anything whose size follows the input comes from here.

use std::cell::Cell;
use std::ops::{Deref, DerefMut, Range};

use bytes::Bytes;
use memmap2::MmapMut;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Error, Result};

/// From this size on a buffer is mapped: huge pages then save more than the system call costs.
pub const HUGE_PAGE: usize = 1 << 21;

/// The address space kept free for the small allocations that would abort if they failed.
const HEADROOM: usize = 4 << 20;

/// Fails unless the headroom is still there.
pub fn check_headroom() -> Result<()> {
    MmapMut::map_anon(HEADROOM).map(drop).map_err(|_| Error::Memory(HEADROOM))
}

/// Counts an allocation, and checks the headroom whenever a part of it may have been used up.
pub fn allocated(bytes: usize) -> Result<()> {
    thread_local!(static UNCHECKED: Cell<usize> = const { Cell::new(0) });
    let unchecked = UNCHECKED.take().saturating_add(bytes);
    if unchecked < HEADROOM / 4 { Ok(UNCHECKED.set(unchecked)) } else { check_headroom() }
}

#[inline(always)]
pub fn reserve<T>(vec: &mut Vec<T>, more: usize) -> Result<()> {
    if vec.capacity() - vec.len() >= more { Ok(()) } else { grow(vec, more) }
}

#[inline(never)]
fn grow<T>(vec: &mut Vec<T>, more: usize) -> Result<()> {
    let before = vec.capacity();
    vec.try_reserve(more).map_err(|_| Error::Memory(more.saturating_mul(size_of::<T>())))?;
    allocated((vec.capacity() - before) * size_of::<T>()).inspect_err(|_| vec.shrink_to(before))
}

pub fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut vec = Vec::new();
    resize(&mut vec, len, value).map(|()| vec)
}

pub fn resize<T: Clone>(vec: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    reserve(vec, len.saturating_sub(vec.len()))?;
    vec.resize(len, value);
    Ok(())
}

pub fn collected<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let mut vec = Vec::new();
    reserve(&mut vec, items.size_hint().0)?;
    items.try_for_each(|item| reserve(&mut vec, 1).map(|()| vec.push(item)))?;
    Ok(vec)
}

pub trait Plain: FromBytes + IntoBytes + Immutable + Copy + Send + Sync {}
impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync> Plain for T {}

/// Zeroed numbers that start on a cache line. The pages of a large buffer are first touched by
/// whichever threads fill it, so making one is not a serial step.
pub enum Buffer<T> {
    Heap {
        padded: Vec<T>,
        skip: usize,
    },
    Mapped(MmapMut, Range<usize>),
    /// Finished values that came from elsewhere, and are only read.
    Shared(Bytes),
}

impl<T: Plain> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes < HUGE_PAGE {
            let mut padded = filled(len + 64 / size_of::<T>(), T::new_zeroed())?;
            let skip = padded.as_ptr().addr().wrapping_neg() % 64 / size_of::<T>();
            padded.truncate(skip + len);
            return Ok(Self::Heap { padded, skip });
        }
        // Only whole, aligned huge pages are given. Pages that are never touched take no memory.
        let size = bytes.saturating_add(2 * HUGE_PAGE);
        let map = MmapMut::map_anon(size).map_err(|_| Error::Memory(bytes))?;
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        #[cfg(target_os = "linux")]
        {
            let advised = bytes.next_multiple_of(HUGE_PAGE).min(bytes + bytes / 8);
            let _ = map.advise_range(memmap2::Advice::HugePage, start, advised); // Only a hint.
        }
        allocated(bytes).map(|()| Self::Mapped(map, start..start + bytes))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&**self)
    }
}

impl<T: Plain> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Heap { padded, skip } => &padded[*skip..],
            Self::Mapped(map, part) => {
                <[T]>::ref_from_bytes(&map[part.clone()]).unwrap_or_default()
            }
            Self::Shared(bytes) => <[T]>::ref_from_bytes(bytes).unwrap_or_default(),
        }
    }
}

impl<T: Plain> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Heap { padded, skip } => &mut padded[*skip..],
            Self::Mapped(map, part) => {
                <[T]>::mut_from_bytes(&mut map[part.clone()]).unwrap_or_default()
            }
            Self::Shared(_) => unreachable!("a store is not written once it is made"),
        }
    }
}
