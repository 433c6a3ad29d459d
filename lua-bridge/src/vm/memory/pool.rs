//! Serves Lua's small blocks from pages that each hold one size.
//!
//! The collector frees in bursts, far more than `malloc`'s own cache holds. Pages also keep objects
//! of one kind together, so a pass over many of them misses the cache less.
//!
//! A script can leave pages nearly empty, which the memory limit does not see. So the pages stay
//! within that limit, and further blocks are *loose*: they come from the system one by one.
//!
//! Pages come from the system in *runs*, and a run goes back once all its pages are idle.
//!
//! Invariant: a page is in the list of its size exactly if it has a free block, and is not idle.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

/// The step between sizes, and the alignment of a page's blocks.
const GRAIN: usize = 16;

const LARGEST: usize = 256;

/// A block finds its page by rounding its address down to this.
const PAGE_ALIGN: usize = 4096;

/// This leaves room for `malloc`'s own header, so that runs lie side by side.
const PAGE_SIZE: usize = PAGE_ALIGN - GRAIN;

/// glibc reuses what it skips to align a run. Other allocators, such as those of musl and Windows,
/// waste a page on that.
const RUN_PAGES: usize = if cfg!(all(unix, target_env = "gnu")) { 1 } else { 64 };

const RUN: Layout = match Layout::from_size_align(RUN_PAGES * PAGE_ALIGN - GRAIN, PAGE_ALIGN) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};

/// How many empty pages wait for reuse.
const IDLE_PAGES: usize = 64;

/// A loose block starts this far into its allocation, and so is told from a page's by its address.
/// That is the alignment that Lua needs.
const LOOSE_OFFSET: usize = GRAIN / 2;

const LINK: usize = size_of::<*mut c_void>();

/// The start of a page. Its blocks follow, so that a table fills exactly one cache line.
#[repr(C, align(64))]
struct Page {
    /// Linked through each block's first word.
    free: *mut c_void,
    in_use: usize,
    previous: *mut Page,
    next: *mut Page,
    /// The first page of its run.
    first: *mut Page,
    /// In a first page: how many of the run's pages are not idle.
    busy: usize,
}

#[derive(Default)]
pub(super) struct Pool {
    lists: [Cell<*mut Page>; LARGEST / GRAIN],
    idle: Cell<*mut Page>,
    idle_count: Cell<usize>,
    /// Those in use, and those that are idle.
    page_count: Cell<usize>,
}

impl Pool {
    #[cfg_attr(optimized, inline(always))]
    pub fn serves(size: usize) -> bool {
        (1..=LARGEST).contains(&size)
    }

    /// Gives a block another size that the pool serves, if both round up to the same step.
    pub fn resize_in_place(block: *mut c_void, old: usize, new: usize) -> bool {
        let fits = old.div_ceil(GRAIN) == new.div_ceil(GRAIN);
        if fits {
            set_used(block, new, new);
        }
        fits
    }

    #[cfg_attr(optimized, inline(always))]
    fn list(&self, size: usize) -> &Cell<*mut Page> {
        &self.lists[size.wrapping_sub(1) / GRAIN % self.lists.len()]
    }

    /// A block of a size that the pool serves, if a page has one.
    #[cfg_attr(optimized, inline(always))]
    pub fn take_ready(&self, size: usize) -> Option<*mut c_void> {
        let list = self.list(size);
        let page = ptr::NonNull::new(list.get())?.as_ptr();
        // SAFETY: a listed page has a free block, which holds the link to the next.
        unsafe {
            let block = (*page).free;
            set_used(block, LINK, LINK);
            (*page).free = block.cast::<*mut c_void>().read();
            set_used(block, size, size);
            (*page).in_use += 1;
            if (*page).free.is_null() {
                unlink(list, page);
            }
            Some(block)
        }
    }

    /// A block of a size that the pool serves, or null. No page is added beyond `limit` bytes.
    pub fn take(&self, size: usize, limit: usize) -> *mut c_void {
        if self.list(size).get().is_null() {
            if self.idle.get().is_null() && self.page_count.get() + RUN_PAGES > limit / PAGE_ALIGN {
                // SAFETY: the layout is not empty.
                let start = ptr::NonNull::new(unsafe { System.alloc(loose_layout(size)) });
                return start
                    .map_or(ptr::null_mut(), |it| it.as_ptr().wrapping_add(LOOSE_OFFSET).cast());
            }
            self.add_page(size);
        }
        self.take_ready(size).unwrap_or_default()
    }

    fn add_page(&self, size: usize) {
        let step = size.clamp(1, LARGEST).next_multiple_of(GRAIN);
        if self.idle.get().is_null() {
            self.add_run();
        }
        let Some(page) = ptr::NonNull::new(self.idle.get()).map(ptr::NonNull::as_ptr) else {
            return;
        };
        // SAFETY: an idle page is ours alone, and each block lies within it.
        unsafe {
            unlink(&self.idle, page);
            self.idle_count.update(|count| count - 1);
            (*(*page).first).busy += 1;
            (*page).free = ptr::null_mut();
            set_used(page.cast(), PAGE_SIZE, 0);
            for index in (0..(PAGE_SIZE - size_of::<Page>()) / step).rev() {
                let block = page.add(1).byte_add(index * step).cast::<*mut c_void>();
                block.write(ptr::replace(&raw mut (*page).free, block.cast()));
            }
            set_used(page.add(1).cast(), 0, PAGE_SIZE - size_of::<Page>());
            link(self.list(size), page);
        }
    }

    /// Adds idle pages, unless the system has no memory.
    fn add_run(&self) {
        // SAFETY: the layout is not empty, and each page lies within it.
        unsafe {
            let first = System.alloc(RUN).cast::<Page>();
            if first.is_null() {
                return;
            }
            for page in pages_of(first).rev() {
                let null = ptr::null_mut::<Page>();
                page.write(Page {
                    free: null.cast(),
                    in_use: 0,
                    previous: null,
                    next: null,
                    first,
                    busy: 0,
                });
                link(&self.idle, page);
            }
        }
        self.page_count.update(|count| count + RUN_PAGES);
        self.idle_count.update(|count| count + RUN_PAGES);
    }

    /// # Safety
    /// `first` is the first page of a run of this pool, whose pages are all idle.
    unsafe fn free_run(&self, first: *mut Page) {
        // SAFETY: idle pages are in that list, and nothing else points to them.
        unsafe {
            pages_of(first).for_each(|page| unlink(&self.idle, page));
            System.dealloc(first.cast(), RUN);
        }
        self.page_count.update(|count| count - RUN_PAGES);
        self.idle_count.update(|count| count - RUN_PAGES);
    }

    /// # Safety
    /// The block came from this pool with this size, and is no longer in use.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn give(&self, block: *mut c_void, size: usize) {
        let page = block.map_addr(|address| address & !(PAGE_ALIGN - 1)).cast::<Page>();
        // SAFETY: the block's page lives until its last block is given back. `take` made a loose
        // one.
        unsafe {
            if is_loose(block) {
                return give_loose(block, size);
            }
            let next = ptr::replace(&raw mut (*page).free, block);
            set_used(block, LINK, 0);
            block.cast::<*mut c_void>().write(next);
            set_used(block, 0, size);
            (*page).in_use -= 1;
            if next.is_null() {
                link(self.list(size), page);
            } else if (*page).in_use == 0 {
                self.retire(page, size);
            }
        }
    }

    /// Takes an empty page out of its list, unless it is the last there.
    #[inline(never)]
    unsafe fn retire(&self, page: *mut Page, size: usize) {
        // SAFETY: the page is listed, and none of its blocks is in use.
        unsafe {
            if (*page).previous.is_null() && (*page).next.is_null() {
                return;
            }
            unlink(self.list(size), page);
            link(&self.idle, page);
            self.idle_count.update(|count| count + 1);
            let first = (*page).first;
            (*first).busy -= 1;
            if (*first).busy == 0 && self.idle_count.get() >= IDLE_PAGES + RUN_PAGES {
                self.free_run(first);
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: Lua is closed, so no block is in use, and every page is in a list.
        unsafe {
            for list in &self.lists {
                while let Some(page) = ptr::NonNull::new(list.get()) {
                    unlink(list, page.as_ptr());
                    link(&self.idle, page.as_ptr());
                    self.idle_count.update(|count| count + 1);
                }
            }
            while let Some(page) = ptr::NonNull::new(self.idle.get()) {
                self.free_run((*page.as_ptr()).first);
            }
        }
    }
}

fn pages_of(first: *mut Page) -> impl DoubleEndedIterator<Item = *mut Page> {
    (0..RUN_PAGES).map(move |index| first.wrapping_byte_add(index * PAGE_ALIGN))
}

#[cfg_attr(optimized, inline(always))]
fn is_loose(block: *mut c_void) -> bool {
    block.addr() & LOOSE_OFFSET != 0
}

fn loose_layout(size: usize) -> Layout {
    let size = size.min(LARGEST).next_multiple_of(GRAIN) + LOOSE_OFFSET;
    Layout::from_size_align(size, GRAIN).unwrap_or(RUN)
}

#[cold]
unsafe fn give_loose(block: *mut c_void, size: usize) {
    // SAFETY: `take` allocated the block, at this offset and for a size of the same step.
    unsafe { System.dealloc(block.byte_sub(LOOSE_OFFSET).cast(), loose_layout(size)) }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn link(list: &Cell<*mut Page>, page: *mut Page) {
    // SAFETY: the page is live and in no list, and the list's pages are live.
    unsafe {
        ((*page).previous, (*page).next) = (ptr::null_mut(), list.replace(page));
        if let Some(next) = (*page).next.as_mut() {
            next.previous = page;
        }
    }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn unlink(list: &Cell<*mut Page>, page: *mut Page) {
    // SAFETY: the page is in this list, whose pages are live.
    unsafe {
        let Page { previous, next, .. } = *page;
        match previous.as_mut() {
            Some(previous) => previous.next = next,
            None => list.set(next),
        }
        if let Some(next) = next.as_mut() {
            next.previous = previous;
        }
    }
}

/// Tells AddressSanitizer that the first `size` bytes of a block are in use, and the rest of its
/// `step` are not. In other builds this does nothing.
#[cfg_attr(optimized, inline(always))]
fn set_used(_block: *mut c_void, _size: usize, _step: usize) {
    #[cfg(asan)]
    {
        unsafe extern "C" {
            safe fn __asan_poison_memory_region(start: *const c_void, size: usize);
            safe fn __asan_unpoison_memory_region(start: *const c_void, size: usize);
        }
        __asan_poison_memory_region(_block, _step.next_multiple_of(GRAIN));
        __asan_unpoison_memory_region(_block, _size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed_pages(pool: &Pool) -> usize {
        // SAFETY: listed pages are live.
        let next = |page: &&Page| unsafe { page.next.as_ref() };
        // SAFETY: the head of a list is null or a live page.
        let firsts = pool.lists.iter().map(|list| unsafe { list.get().as_ref() });
        firsts.map(|first| std::iter::successors(first, next).count()).sum()
    }

    #[test]
    #[cfg(asan)]
    fn the_sanitizer_sees_freed_blocks_and_the_ends_of_live_ones() {
        unsafe extern "C" {
            safe fn __asan_address_is_poisoned(address: *const c_void) -> std::ffi::c_int;
        }
        let pool = Pool::default();
        let block = pool.take(20, usize::MAX);
        let poisoned =
            || [0, 19, 20].map(|at| __asan_address_is_poisoned(block.wrapping_byte_add(at)));
        assert_eq!(poisoned(), [0, 0, 1]);
        // SAFETY: the block has that size, and is not used again.
        unsafe { pool.give(block, 20) };
        assert_eq!(poisoned(), [1, 1, 1]);
    }

    #[test]
    fn blocks_never_overlap_and_pages_are_limited_and_returned() {
        const LIMIT: usize = 1 << 21;
        let (pool, mut held, mut seed, mut loose) = (Pool::default(), Vec::new(), 7u64, 0);
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) as usize % limit
        };
        // Grows, churns, and then shrinks to nothing.
        for (rounds, takes_in_ten) in [(20_000, 9), (20_000, 5), (30_000, 0)] {
            for round in 0..rounds {
                if below(10) < takes_in_ten {
                    let (size, fill) = (1 + below(LARGEST), round as u8);
                    let block = pool.take(size, LIMIT).cast::<u8>();
                    assert_eq!(block.addr() % LOOSE_OFFSET, 0);
                    assert!(pool.page_count.get() * PAGE_ALIGN <= LIMIT);
                    loose += usize::from(is_loose(block.cast()));
                    // SAFETY: the block has that size.
                    unsafe { block.write_bytes(fill, size) };
                    held.push((block, size, fill));
                } else if !held.is_empty() {
                    let (block, size, fill) = held.swap_remove(below(held.len()));
                    // SAFETY: the block is filled, and is given back once.
                    unsafe {
                        assert!(std::slice::from_raw_parts(block, size).iter().all(|&b| b == fill));
                        pool.give(block.cast(), size);
                    }
                }
            }
        }
        assert!(held.is_empty() && loose > 0);
        assert_eq!(listed_pages(&pool), pool.lists.len());
        assert_eq!(pool.page_count.get(), pool.lists.len() + pool.idle_count.get());
        // Each list's last page keeps its run.
        let kept = IDLE_PAGES + (RUN_PAGES - 1) * (pool.lists.len() + 1);
        assert!((IDLE_PAGES..=kept).contains(&pool.idle_count.get()));
    }
}
