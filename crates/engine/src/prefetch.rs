//! Asks the processor to load memory before it is used.
//!
//! Without this, a profile of 1,000 listeners had a tenth of the time in cache misses on the
//! connection and its user.

/// What an `Rc` keeps in front of its value.
const COUNTS_BYTES: usize = 2 * size_of::<usize>();

/// Starts loading all of an `Rc`'s value into the cache. Between two frames of one connection, a
/// thousand others have pushed its state out, and these misses would otherwise come one by one.
#[inline]
pub(crate) fn prefetch<T>(value: *const T) {
    prefetch_bytes(value.cast::<u8>().wrapping_sub(COUNTS_BYTES), COUNTS_BYTES + size_of::<T>());
}

/// Like [`prefetch`], for a value whose size is only known at run time.
#[inline]
pub(crate) fn prefetch_unsized<T: ?Sized>(value: &std::rc::Rc<T>) {
    let start = std::rc::Rc::as_ptr(value).cast::<u8>().wrapping_sub(COUNTS_BYTES);
    prefetch_bytes(start, COUNTS_BYTES + size_of_val(&**value));
}

#[inline]
pub(crate) fn prefetch_bytes(start: *const u8, length: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..start.addr() % 64 + length).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(offset).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, length);
}
