//! Where the running thread's own stack is.

use std::cell::OnceCell;

/// A range of addresses.
#[derive(Clone, Copy, Default)]
pub(super) struct Bounds {
    pub low: usize,
    pub size: usize,
}

impl Bounds {
    pub fn between(low: usize, high: usize) -> Self {
        Self { low, size: high.saturating_sub(low) }
    }

    pub fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.low) < self.size
    }

    /// What is left without the lowest `bytes`.
    pub fn above(self, bytes: usize) -> Self {
        Self::between(self.low.saturating_add(bytes), self.low + self.size)
    }
}

/// The most of a stack that we trust. With no limit, the system reports that it reaches down to the
/// heap, which may grow into that range and hold fibers' stacks.
const LARGEST: usize = 1 << 30;

/// `None` if the system does not tell.
pub(super) fn of_thread() -> Option<Bounds> {
    thread_local! {
        static KNOWN: OnceCell<Option<Bounds>> = const { OnceCell::new() };
    }
    // These two answer quickly, and for the running fiber.
    let known = match cfg!(any(windows, target_os = "emscripten")) {
        true => ask_system(),
        false => KNOWN.with(|known| *known.get_or_init(ask_system)),
    };
    known.map(|it| it.above(it.size.saturating_sub(LARGEST))).or_else(guess)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn ask_system() -> Option<Bounds> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only if the first call has made them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        let status = libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        let (low, high) = (low.addr(), low.addr() + size);
        #[cfg(target_env = "musl")]
        let low = musl_floor(high).map_or(low, |floor| floor.min(low));
        (status == 0).then(|| Bounds::between(low, high))
    }
}

/// Of the process's first stack, musl reports only what has been used. If the stack that starts at
/// `high` is that one, this is how far it can grow.
#[cfg(all(target_os = "linux", target_env = "musl"))]
fn musl_floor(high: usize) -> Option<usize> {
    const USUAL: usize = 8 << 20;
    const MARGIN: usize = 64 << 10;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: these only ask. The program's name lies at the very top of the first stack.
    let top = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::getauxval(libc::AT_EXECFN) as usize
    };
    let floor = top.checked_sub(limit.rlim_cur.min(USUAL as _) as usize)? + MARGIN;
    (top.abs_diff(high) < USUAL).then_some(floor)
}

#[cfg(target_vendor = "apple")]
fn ask_system() -> Option<Bounds> {
    // SAFETY: both calls only read the running thread's record.
    let (high, size) = unsafe {
        let thread = libc::pthread_self();
        (libc::pthread_get_stackaddr_np(thread).addr(), libc::pthread_get_stacksize_np(thread))
    };
    Some(Bounds { low: high.checked_sub(size)?, size })
}

#[cfg(windows)]
fn ask_system() -> Option<Bounds> {
    /// Windows keeps the lowest pages for handling an overflow.
    const GUARD: usize = 32 * 1024;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetCurrentThreadStackLimits(low: &mut usize, high: &mut usize);
    }
    let (mut low, mut high) = (0, 0);
    GetCurrentThreadStackLimits(&mut low, &mut high);
    Some(Bounds::between(low, high).above(GUARD))
}

#[cfg(target_os = "emscripten")]
fn ask_system() -> Option<Bounds> {
    unsafe extern "C" {
        safe fn emscripten_stack_get_end() -> usize;
        safe fn emscripten_stack_get_base() -> usize;
    }
    Some(Bounds::between(emscripten_stack_get_end(), emscripten_stack_get_base()))
}

#[cfg(not(any(
    target_os = "linux",
    target_os = "android",
    target_os = "emscripten",
    target_vendor = "apple",
    windows
)))]
fn ask_system() -> Option<Bounds> {
    None
}

/// Asks `stacker`, which knows only the low end. A fiber's stack that lies above the thread's is
/// therefore mistaken for it.
fn guess() -> Option<Bounds> {
    // The callers' frames lie a little above this one.
    const CALLERS: usize = 4096;
    let (here, remaining) = (super::stack_pointer(), stacker::remaining_stack()?);
    let is_plausible = (1..LARGEST).contains(&remaining);
    Some(Bounds { low: here - remaining, size: if is_plausible { remaining + CALLERS } else { 0 } })
}
