//! Classes with several bases, and the way from an object to each.

use std::rc::Rc;

use super::type_def::{Category, TypeDef};
use crate::vm::Contained;

/// The way from the address of an object to that of one of its bases.
#[derive(Clone)]
pub(crate) enum Route {
    Offset(usize),
    /// For a base whose place differs between objects, as a virtual one's does in C++.
    Computed(Rc<dyn Fn(*mut u8) -> *mut u8>),
}

impl Route {
    pub fn offset(&self) -> Option<usize> {
        if let Self::Offset(offset) = self { Some(*offset) } else { None }
    }

    /// # Safety
    /// `object` is a live object of the class that the route starts from.
    #[inline]
    pub unsafe fn follow(&self, object: *mut u8) -> *mut u8 {
        match self {
            Self::Offset(offset) => object.wrapping_add(*offset),
            Self::Computed(find) => find(object),
        }
    }

    /// This route, and then one that starts where it ends.
    pub fn then(&self, next: &Self) -> Self {
        if let (Self::Offset(first), Self::Offset(second)) = (self, next) {
            return Self::Offset(first + second);
        }
        let (first, second) = (self.clone(), next.clone());
        // SAFETY: only `follow` calls this, with an object of the class that `first` starts from.
        Self::Computed(Rc::new(move |object| unsafe { second.follow(first.follow(object)) }))
    }
}

impl TypeDef {
    /// Derives a [raw class](Self::raw_class) from one more named class. Where two bases have a
    /// member of one name, the earlier one's counts.
    ///
    /// # Safety
    /// Every object of this class has an object of that class at `offset`.
    pub unsafe fn another_base_at(self, name: impl Into<String>, offset: usize) -> Self {
        self.with_base(name.into(), Route::Offset(offset))
    }

    /// Like [`another_base_at`](Self::another_base_at), for a base that has no fixed place.
    ///
    /// # Safety
    /// Given a live object of this class, `find` only reads it, and gives its part of that class.
    pub unsafe fn another_base_by(
        self,
        name: impl Into<String>,
        find: impl Fn(*mut u8) -> *mut u8 + 'static,
    ) -> Self {
        let find = Contained::new(find);
        self.with_base(name.into(), Route::Computed(Rc::new(move |object| (*find)(object))))
    }

    fn with_base(mut self, name: String, route: Route) -> Self {
        let is_raw = self.category() == Category::Class && self.memory.key.rust_type().is_none();
        self.memory.other_bases.push((name, route));
        self.require(is_raw, "only a raw class has several bases")
    }
}
