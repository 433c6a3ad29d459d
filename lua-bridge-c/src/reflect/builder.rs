//! What building any descriptor needs.

use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::{Result, Type};

use crate::callback::{UserData, lb_finalizer};
use crate::context::Context;
use crate::input::lb_name;

/// The class or struct that members belong to.
#[derive(Clone)]
pub(crate) struct DeclaringType {
    pub name: String,
    pub structure: Option<Type>,
}

/// Gathers the `data` of one API call's descriptors, to take it over if the call succeeds.
pub(super) struct Builder<'a> {
    pub context: &'a Rc<Context>,
    data: RefCell<Vec<Rc<UserData>>>,
}

impl<'a> Builder<'a> {
    pub fn new(context: &'a Rc<Context>) -> Self {
        Self { context, data: RefCell::default() }
    }

    pub fn run<R>(context: &'a Rc<Context>, build: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        let builder = Self::new(context);
        build(&builder).inspect(|_| builder.data.borrow().iter().for_each(|it| it.take_ownership()))
    }

    pub fn user_data(&self, pointer: *mut c_void, finalize: lb_finalizer) -> Rc<UserData> {
        let data = UserData::new(pointer, finalize);
        self.data.borrow_mut().push(data.clone());
        data
    }
}

/// Puts a descriptor's name before the error of building it.
pub(super) fn with_error_context<R>(
    name: &lb_name,
    build: impl FnOnce(&str) -> Result<R>,
) -> Result<R> {
    let name = name.get("name")?;
    build(name).map_err(|error| error.context(name))
}
