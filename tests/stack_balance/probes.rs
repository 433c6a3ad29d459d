//! An allocator that counts and fails on demand, and a payload that counts its drops.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use lua_bridge::{FromLua, IntoLua, Lua, Reflect, Result, Type, Value};

#[derive(Default)]
struct Counts {
    bytes: Cell<usize>,
    requests: Cell<usize>,
    refused: Cell<(usize, usize)>,
}

/// A Lua allocator. Its clones share their counts.
#[derive(Clone, Default)]
pub struct Heap(Rc<Counts>);

impl Heap {
    /// The bytes that have not been freed.
    pub fn bytes(&self) -> usize {
        self.0.bytes.get()
    }

    /// Runs `body`, refusing its requests of these numbers. Also returns how many it made.
    pub fn refusing<R>(&self, refused: Range<usize>, body: impl FnOnce() -> R) -> (R, usize) {
        self.0.requests.set(0);
        self.0.refused.set((refused.start, refused.end));
        let result = body();
        self.0.refused.take();
        (result, self.0.requests.get())
    }

    fn resize(&self, old: usize, new: usize, request: impl FnOnce() -> *mut u8) -> *mut u8 {
        let number = self.0.requests.replace(self.0.requests.get() + 1);
        let (start, end) = self.0.refused.get();
        if (start..end).contains(&number) {
            return std::ptr::null_mut();
        }
        self.0.bytes.set(self.bytes() - old + new);
        request()
    }
}

// SAFETY: each request goes unchanged to the system's allocator, or fails.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        self.resize(0, layout.size(), || unsafe { std::alloc::System.alloc(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        let request = || unsafe { std::alloc::System.realloc(block, layout, size) };
        self.resize(layout.size(), size, request)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0.bytes.set(self.bytes() - layout.size());
        // SAFETY: the caller's promise. The filling makes a use after free show.
        unsafe {
            block.write_bytes(0xAB, layout.size());
            std::alloc::System.dealloc(block, layout);
        }
    }
}

thread_local! {
    static LIVE: Cell<isize> = const { Cell::new(0) };
}

/// A value whose instances on this thread are counted. Scripts see it as a boolean.
#[derive(Debug, PartialEq)]
pub struct Tracked(());

impl Tracked {
    pub fn new() -> Self {
        LIVE.set(LIVE.get() + 1);
        Self(())
    }

    /// How many were made, less how many drops ran.
    pub fn live() -> isize {
        LIVE.get()
    }
}

impl Default for Tracked {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Tracked {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        LIVE.set(LIVE.get() - 1);
    }
}

impl FromLua for Tracked {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        lua.convert::<bool>(value).map(|_| Self::new())
    }
}

impl IntoLua for Tracked {
    fn into_lua(self, _: &mut Lua) -> Result<Value> {
        Ok(Value::Boolean(true))
    }
}

impl Reflect for Tracked {
    fn reflect() -> Type {
        Type::plain::<Self>(Some(Self::new))
    }
}

/// Panics with the payload `"boom"`, and prints nothing.
pub fn boom() {
    std::panic::resume_unwind(Box::new("boom"))
}
