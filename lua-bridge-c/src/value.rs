//! Values that cross between C and Lua.

use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::{ErrorKind, FromLua, IntoLua, LightUserdata, Lua, Obj, ParamBuffer, Result};
use lua_bridge::{Value, Variadic};

use crate::context::Context;
use crate::handles::{HANDLE_SIZE, duplicate, lb_handle, release};
use crate::input::{aligned, elements, lb_name, lb_str, malformed, usage};
use crate::owning::{Owned, Owning};

/// lb_value.kind: nil.
pub const LB_NIL: u32 = 0;
/// lb_value.kind: `as.boolean`.
pub const LB_BOOLEAN: u32 = 1;
/// lb_value.kind: `as.integer`.
pub const LB_INTEGER: u32 = 2;
/// lb_value.kind: `as.number`.
pub const LB_NUMBER: u32 = 3;
/// lb_value.kind: `as.string`. In an output it is NUL-terminated, and lasts as long as `ref`.
pub const LB_STRING: u32 = 4;
/// lb_value.kind: the table in `ref`.
pub const LB_TABLE: u32 = 5;
/// lb_value.kind: the function in `ref`.
pub const LB_FUNCTION: u32 = 6;
/// lb_value.kind: the coroutine in `ref`.
pub const LB_THREAD: u32 = 7;
/// lb_value.kind: the struct, view, released object or foreign userdata in `ref`.
pub const LB_USERDATA: u32 = 8;
/// lb_value.kind: the light userdata `as.pointer`.
pub const LB_POINTER: u32 = 9;
/// lb_value.kind: `as.object`. In an output, `ref` holds it as a script would.
pub const LB_OBJECT: u32 = 10;
/// lb_value.kind: a copy of the C value that `as.typed` describes. Only an input.
pub const LB_TYPED: u32 = 11;

/// Names an object, without keeping it alive. Copy it freely; it is checked on use, and needs no
/// release. All zeros is no object.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct lb_object {
    bits: [u32; 4],
}

impl lb_object {
    pub(crate) fn new(object: Obj) -> Self {
        Self { bits: object.to_bits() }
    }

    pub(crate) fn get(self) -> Obj {
        Obj::from_bits(self.bits)
    }

    pub(crate) fn optional(self) -> Option<Obj> {
        (self.bits != [0; 4]).then(|| self.get())
    }
}

/// A C value of any described type, such as a struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct lb_typed_value {
    r#type: lb_name,
    data: *const c_void,
}

/// The contents of an lb_value.
#[derive(Clone, Copy)]
#[repr(C)]
pub union lb_payload {
    integer: i64,
    boolean: bool,
    number: f64,
    string: lb_str,
    pointer: *mut c_void,
    object: lb_object,
    typed: lb_typed_value,
}

/// Any Lua value. All zeros is nil. An input is only read; of an output, release `ref`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct lb_value {
    kind: u32,
    r#as: lb_payload,
    /// Keeps the value alive; 0 if nothing needs to.
    r#ref: lb_handle,
}

impl lb_value {
    pub(crate) const NIL: Self =
        Self { kind: LB_NIL, r#as: lb_payload { object: lb_object { bits: [0; 4] } }, r#ref: 0 };

    /// A copy with a handle of its own. A stale handle stays stale.
    pub(crate) fn retained(self) -> Self {
        Self { r#ref: duplicate(self.r#ref).unwrap_or(self.r#ref), ..self }
    }

    /// The Lua value in `ref`, if there is one.
    pub(crate) fn held(&self, context: &Context) -> Option<Result<Value>> {
        (self.r#ref != 0).then(|| held_value(context, self.r#ref))
    }

    /// The value of a default or a constant.
    ///
    /// # Safety
    /// This is part of one of the host's descriptors. A string from `lua_to_c` may be gone.
    pub(crate) unsafe fn to_constant(self) -> Result<Constant> {
        // SAFETY: the contract makes it part of a descriptor, whose strings the Descriptors rule
        // keeps alive.
        let constant = unsafe { self.constant() }?;
        constant.ok_or_else(|| malformed("the value is no boolean, number or string"))
    }

    /// The value, if it needs no env.
    ///
    /// # Safety
    /// If it is a string, its bytes are still alive.
    unsafe fn constant(&self) -> Result<Option<Constant>> {
        // SAFETY: by the Values rule, `kind` names the field of the union that is set, and each arm
        // reads only that field. A boolean is read as a byte, since C may have stored any.
        Ok(Some(unsafe {
            match self.kind {
                LB_NIL => Constant::Plain(Value::Nil),
                LB_BOOLEAN => {
                    Constant::Plain(Value::Boolean((&raw const self.r#as).cast::<u8>().read() != 0))
                }
                LB_INTEGER => Constant::Plain(Value::Integer(self.r#as.integer)),
                LB_NUMBER => Constant::Plain(Value::Number(self.r#as.number)),
                LB_POINTER => {
                    Constant::Plain(Value::LightUserdata(LightUserdata(self.r#as.pointer)))
                }
                LB_STRING => Constant::Bytes(self.r#as.string.get("the string")?.into()),
                _ => return Ok(None),
            }
        }))
    }
}

/// A default or a constant.
#[derive(Clone)]
pub(crate) enum Constant {
    Plain(Value),
    Bytes(Rc<[u8]>),
}

impl IntoLua for Constant {
    fn into_lua(self, lua: &mut Lua) -> Result<Value> {
        match self {
            Self::Plain(value) => Ok(value),
            Self::Bytes(bytes) => lua.create_string(bytes).map(Value::String),
        }
    }
}

impl Owning for lb_value {
    fn duplicate(&self) -> Result<Self> {
        Ok(self.retained())
    }

    fn heap_size(&self) -> usize {
        if self.r#ref != 0 { HANDLE_SIZE } else { 0 }
    }

    fn free(&mut self) {
        release(std::mem::replace(self, Self::NIL).r#ref);
    }
}

/// An [`lb_value`] that releases its handle.
pub(crate) type OwnedValue = Owned<lb_value>;

impl FromLua for OwnedValue {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        let context = lua.data::<Rc<Context>>()?.clone();
        lua_to_c(&context, lua, value).map(Self)
    }
}

impl IntoLua for OwnedValue {
    fn into_lua(self, lua: &mut Lua) -> Result<Value> {
        let context = lua.data::<Rc<Context>>()?.clone();
        c_to_lua(&context, lua, &self.0)
    }
}

fn held_value(context: &Context, handle: lb_handle) -> Result<Value> {
    context.held(handle, "a Lua value").map(Rc::unwrap_or_clone)
}

/// Reads an input of the host.
pub(crate) fn c_to_lua(context: &Rc<Context>, lua: &mut Lua, value: &lb_value) -> Result<Value> {
    // SAFETY: by the Values rule, `kind` names the field of the union that is set, and each arm
    // reads only that field. By the same rule `typed.data` is a value of `typed.type`. A string's
    // bytes are read only if it has no `ref`, so it is not from `lua_to_c` but from the host, and
    // the Strings rule covers it. No string reaches `constant`.
    unsafe {
        match value.kind {
            LB_STRING if value.r#ref == 0 => {
                lua.create_string(value.r#as.string.get("the string")?).map(Value::String)
            }
            LB_STRING..=LB_USERDATA => held_value(context, value.r#ref),
            // The very instance, which keeps its fields when the object is gone.
            LB_OBJECT if value.r#ref != 0 => held_value(context, value.r#ref),
            LB_OBJECT if value.r#as.object.bits == [0; 4] => Ok(Value::Nil),
            LB_OBJECT => value.r#as.object.get().into_lua(lua),
            LB_TYPED => {
                let lb_typed_value { r#type, data } = value.r#as.typed;
                with_param_buffer(context, r#type, data, |buffer| lua.param(buffer, 0))
            }
            kind => match value.constant()? {
                Some(constant) => constant.into_lua(lua),
                None => Err(usage(format_args!("{kind} is no kind of value"))),
            },
        }
    }
}

/// # Safety
/// Unless it is null, `first` starts `count` values.
pub(crate) unsafe fn args_to_lua(
    context: &Rc<Context>,
    lua: &mut Lua,
    first: *const lb_value,
    count: usize,
) -> Result<Variadic<Value>> {
    // SAFETY: this function requires that `first` is null or starts `count` values.
    let values = unsafe { elements(first, count, "args") }?.iter().enumerate();
    values
        .map(|(index, value)| {
            c_to_lua(context, lua, value)
                .map_err(|error| error.context(format_args!("args[{index}]")))
        })
        .collect()
}

/// Shows one C value as a buffer with one parameter.
///
/// # Safety
/// Unless it is null, `data` is a value of the type, which stays put while `body` runs.
pub(crate) unsafe fn with_param_buffer<R>(
    context: &Rc<Context>,
    ty: lb_name,
    data: *const c_void,
    body: impl FnOnce(&mut ParamBuffer) -> Result<R>,
) -> Result<R> {
    let signature = context.c_type(ty.get("type")?)?.signature()?;
    let data = aligned(data, signature.layout().align(), "the C value")?;
    // SAFETY: `aligned` refused a null or misaligned pointer, so the contract gives a value of
    // the type, which is all that the signature holds.
    body(&mut unsafe { ParamBuffer::from_raw(&signature, data) })
}

/// Makes an output for the host, who must release its `ref`.
pub(crate) fn lua_to_c(context: &Context, lua: &mut Lua, value: Value) -> Result<lb_value> {
    let mut out = lb_value::NIL;
    match &value {
        Value::Nil => {}
        Value::Boolean(it) => (out.kind, out.r#as.boolean) = (LB_BOOLEAN, *it),
        Value::Integer(it) => (out.kind, out.r#as.integer) = (LB_INTEGER, *it),
        Value::Number(it) => (out.kind, out.r#as.number) = (LB_NUMBER, *it),
        Value::LightUserdata(it) => (out.kind, out.r#as.pointer) = (LB_POINTER, it.0),
        Value::String(it) => {
            // SAFETY: Lua never moves a string, and the `ref` that is set below keeps it alive.
            let bytes = unsafe { lb_str::new(it.as_bytes(lua)?) };
            (out.kind, out.r#as.string) = (LB_STRING, bytes);
        }
        Value::Function(_) => out.kind = LB_FUNCTION,
        Value::Thread(_) => out.kind = LB_THREAD,
        Value::Table(_) | Value::Userdata(_) => match Obj::from_lua(value.clone(), lua) {
            Ok(object) => (out.kind, out.r#as.object) = (LB_OBJECT, lb_object::new(object)),
            Err(error) if error.kind() == ErrorKind::Memory => return Err(error),
            Err(_) if matches!(value, Value::Table(_)) => out.kind = LB_TABLE,
            Err(_) => out.kind = LB_USERDATA,
        },
    }
    if matches!(out.kind, LB_STRING..=LB_USERDATA | LB_OBJECT) {
        out.r#ref = context.hold(Rc::new(value));
    }
    Ok(out)
}
