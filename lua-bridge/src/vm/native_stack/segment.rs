//! Stacks of our own, for calls that find too little room on the host's.

use super::bounds::Bounds;

pub(super) use system::run;

const SIZE: usize = 2 * 1024 * 1024;

#[cfg(unix)]
mod system {
    use std::cell::RefCell;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    use super::{Bounds, SIZE};

    /// Inaccessible memory below the stack. It is a multiple of every page size.
    const GUARD: usize = 64 * 1024;
    /// Fibers that yield inside host functions can have many in use at once.
    const MOST_KEPT: usize = 8;

    /// A mapping of `GUARD + SIZE` bytes.
    struct Segment(*mut libc::c_void);

    thread_local! {
        static KEPT: RefCell<Vec<Segment>> = const { RefCell::new(Vec::new()) };
    }

    // Neither is inlined, since a fiber may come back on another thread in between.
    impl Segment {
        #[inline(never)]
        fn take() -> Option<Self> {
            KEPT.try_with(|kept| kept.borrow_mut().pop()).ok().flatten().or_else(Self::map)
        }

        #[inline(never)]
        fn keep(self) {
            _ = KEPT.try_with(|kept| {
                let mut kept = kept.borrow_mut();
                if kept.len() < MOST_KEPT {
                    kept.push(self);
                }
            });
        }

        fn map() -> Option<Self> {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
            #[cfg(target_os = "openbsd")]
            let flags = flags | libc::MAP_STACK;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the system chooses the address, and only the new mapping is protected.
            unsafe {
                let start = libc::mmap(std::ptr::null_mut(), GUARD + SIZE, access, flags, -1, 0);
                let segment = (start != libc::MAP_FAILED).then(|| Self(start))?;
                // WebAssembly cannot protect memory.
                (cfg!(target_family = "wasm") || libc::mprotect(start, GUARD, libc::PROT_NONE) == 0)
                    .then_some(segment)
            }
        }
    }

    impl Drop for Segment {
        fn drop(&mut self) {
            // SAFETY: `map` made this mapping, and nothing runs on it.
            unsafe { libc::munmap(self.0, GUARD + SIZE) };
        }
    }

    /// Runs `body` on a segment. Returns false, without running it, if there is none to be had.
    pub fn run(body: &mut dyn FnMut(Bounds)) -> bool {
        psm::psm_stack_manipulation! {
            yes {
                let Some(segment) = Segment::take() else { return false };
                let low = segment.0.cast::<u8>().wrapping_add(GUARD);
                let body = AssertUnwindSafe(|| body(Bounds { low: low.addr(), size: SIZE }));
                // SAFETY: the segment is aligned to a page and ours alone, and no panic leaves it.
                // Nor does a `longjmp`, since no entry into Lua raises.
                let outcome = unsafe { psm::on_stack(low, SIZE, || catch_unwind(body)) };
                segment.keep();
                outcome.unwrap_or_else(|panic| resume_unwind(panic));
                true
            }
            no {
                return false;
            }
        }
    }
}

/// Windows switches stacks through its fibers, which `stacker` makes anew each time.
#[cfg(not(unix))]
mod system {
    use super::{Bounds, SIZE};

    pub fn run(body: &mut dyn FnMut(Bounds)) -> bool {
        let is_possible = stacker::remaining_stack().is_some();
        if is_possible {
            stacker::grow(SIZE, || body(super::super::bounds::of_thread().unwrap_or_default()));
        }
        is_possible
    }
}
