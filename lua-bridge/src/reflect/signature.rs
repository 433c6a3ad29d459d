//! The parameters of a dynamic function, and the buffer that holds their values for one call.

use std::alloc::Layout;
use std::any::TypeId;
use std::mem::MaybeUninit;
use std::rc::Rc;

use super::function::push_default;
use super::property::check_fit;
use super::ty::Type;
use super::values::{Allocation, ValuePtr};
use crate::error::{Error, Result};
use crate::value::{Exit, IntoLua, Mode};
use crate::vm::{PushDefault, State};

/// The most parameters of a dynamic function, its return value included.
const MAX_PARAMS: usize = u64::BITS as usize;

/// Describes one parameter of a dynamic function.
#[derive(Clone)]
#[must_use]
pub struct ParamDef {
    pub(crate) name: String,
    ty: Type,
    pub(crate) mode: Mode,
    pub(crate) default: Option<PushDefault>,
    pub(crate) is_blank: bool,
    offset: usize,
    /// The Rust type of `ty`, kept here so that a typed access need not follow a pointer.
    rust_type: TypeId,
}

impl ParamDef {
    /// Describes a parameter.
    pub fn new(name: impl Into<String>, ty: Type, mode: Mode) -> Self {
        enum NoRustType {}

        let rust_type = ty.key().rust_type().unwrap_or(TypeId::of::<NoRustType>());
        Self { name: name.into(), ty, mode, default: None, is_blank: false, offset: 0, rust_type }
    }

    /// Describes the return value.
    pub fn result(ty: Type) -> Self {
        Self::new("result", ty, Mode::Return)
    }

    /// Describes a return value that does not start as its type's default, which it need not have.
    ///
    /// # Safety
    /// The type is a struct whose values are plain bytes: copying those copies a value, and there
    /// is nothing to destroy. The function writes a value whenever it succeeds, and reads none
    /// before.
    pub unsafe fn blank_result(ty: Type) -> Self {
        Self { is_blank: true, ..Self::result(ty) }
    }

    /// Gives the value that nil or a missing argument selects.
    pub fn default(self, value: impl IntoLua + Clone + 'static) -> Self {
        Self { default: Some(push_default(value)), ..self }
    }

    /// Places the parameter, for [`Signature::with_layout`].
    pub fn at_offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// The name that messages and editors show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its value.
    #[inline]
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Which way its value travels.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Where it is in the buffer.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether the caller supplies its value.
    pub(crate) fn is_input(&self) -> bool {
        matches!(self.mode, Mode::In | Mode::InOut | Mode::This)
    }

    /// Whether it is returned after the return value.
    pub(crate) fn is_out(&self) -> bool {
        matches!(self.mode, Mode::Out | Mode::InOut)
    }
}

/// The parameters of a signature, checked to fit `layout` and not to overlap.
struct Plan {
    params: Box<[ParamDef]>,
    layout: Layout,
    /// A bit for each parameter that needs destroying.
    destroyed: u64,
}

/// The parameters of a dynamic function or a delegate, and their places in a buffer.
#[derive(Clone)]
pub struct Signature(Rc<Plan>);

impl Signature {
    /// Lays the parameters out in order, as a C struct would.
    ///
    /// # Errors
    /// With over 64 parameters, two return values, or a `self` that is not first.
    pub fn new(params: impl IntoIterator<Item = ParamDef>) -> Result<Self> {
        let mut layout = Layout::new::<()>();
        let mut params: Vec<_> = params.into_iter().collect();
        for param in &mut params {
            (layout, param.offset) = (layout.extend(param.ty.layout()))
                .map_err(|_| Error::definition("the parameters are too large"))?;
        }
        Self::with_layout(params, layout.pad_to_align())
    }

    /// Takes parameters that are placed already, in a buffer of the given layout.
    ///
    /// # Errors
    /// As for [`new`](Self::new); also if one is misaligned, out of bounds or overlaps another.
    pub fn with_layout(params: impl IntoIterator<Item = ParamDef>, layout: Layout) -> Result<Self> {
        let params: Box<[ParamDef]> = params.into_iter().collect();
        if params.len() > MAX_PARAMS {
            let message = format!("a function has at most {MAX_PARAMS} parameters");
            return Err(Error::definition(message));
        }
        let mut destroyed = 0;
        for (index, param) in params.iter().enumerate() {
            Self::check(param, &params[..index], layout)
                .map_err(|error| error.context(&param.name))?;
            destroyed |= u64::from(param.ty.storage().needs_destroy()) << index;
        }
        Ok(Self(Rc::new(Plan { params, layout, destroyed })))
    }

    fn check(param: &ParamDef, earlier: &[ParamDef], layout: Layout) -> Result<()> {
        param.ty.check_layout()?;
        check_fit(param.offset, param.ty.layout(), layout)?;
        let end = |param: &ParamDef| param.offset + param.ty.layout().size();
        for other in earlier {
            let mistake = match (param.mode, other.mode) {
                (Mode::Return, Mode::Return) => "a function has one return value",
                (Mode::This, mode) if mode != Mode::Return => "self must come first",
                _ if param.offset.max(other.offset) < end(param).min(end(other)) => {
                    "it overlaps another parameter"
                }
                _ => continue,
            };
            return Err(Error::definition(mistake));
        }
        Ok(())
    }

    /// The parameters, in the order given.
    #[cfg_attr(optimized, inline(always))]
    pub fn params(&self) -> &[ParamDef] {
        &self.0.params
    }

    /// The size and alignment of a buffer.
    #[cfg_attr(optimized, inline(always))]
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// The index of each parameter but the return value, with its position among Lua's arguments.
    pub(crate) fn positional(&self) -> impl Iterator<Item = (usize, usize)> {
        let indices = 0..self.params().len();
        indices.filter(|&index| self.params()[index].mode != Mode::Return).zip(1..)
    }

    pub(crate) fn index_of(&self, mode: Mode) -> Option<usize> {
        self.params().iter().position(|param| param.mode == mode)
    }

    /// Runs `body` with a buffer in which nothing is set, and then destroys its values.
    /// A small buffer is on the native stack.
    #[cfg_attr(optimized, inline(always))]
    pub fn with_buffer<R>(&self, body: impl FnOnce(&mut ParamBuffer) -> Result<R>) -> Result<R> {
        let mut small = MaybeUninit::<SmallBuffer>::uninit();
        let large =
            if self.fits_small_buffer() { None } else { Some(Allocation::new(self.layout())?) };
        let base = large.as_ref().map_or(small.as_mut_ptr().cast(), Allocation::start);

        let (params, owned) = (self.params(), self.0.destroyed);
        // The buffer is declared after its memory, so it is dropped first.
        let mut buffer =
            ParamBuffer { signature: self, params, base, set: 0, owned, suspension: None };
        body(&mut buffer)
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn fits_small_buffer(&self) -> bool {
        self.layout().size() <= size_of::<SmallBuffer>()
            && self.layout().align() <= align_of::<SmallBuffer>()
    }
}

impl std::fmt::Debug for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.params().iter().map(|param| (&param.name, &param.ty))).finish()
    }
}

/// The memory of a buffer on the native stack.
#[repr(align(16))]
pub(crate) struct SmallBuffer(#[allow(dead_code, reason = "only its size matters")] [u8; 256]);

/// The values of one call's parameters, indexed as in its [`Signature`].
///
/// When a dynamic function is called, the inputs are set, and so is every output whose type has a
/// default.
pub struct ParamBuffer<'a> {
    signature: &'a Signature,
    params: &'a [ParamDef],
    /// Memory of the signature's layout, which only this buffer uses.
    base: *mut u8,
    /// A bit for each parameter that holds a value.
    set: u64,
    /// A bit for each parameter whose value this buffer destroys.
    owned: u64,
    /// Ends the call by waiting, rather than with the outputs.
    suspension: Option<unsafe fn(State) -> Exit>,
}

impl<'a> ParamBuffer<'a> {
    /// Wraps the host's own buffer, in which every parameter holds a value. The host keeps them.
    ///
    /// # Safety
    /// For all of `'a`, `base` has the signature's layout and values, and nothing else uses it.
    #[inline]
    pub unsafe fn from_raw(signature: &'a Signature, base: *mut u8) -> Self {
        let params = signature.params();
        Self { signature, params, base, set: u64::MAX, owned: 0, suspension: None }
    }

    /// Makes the call end through `suspend`.
    ///
    /// # Safety
    /// `suspend` asks only that its caller has nothing to drop, and is called by a running C function.
    pub(crate) unsafe fn set_suspension(&mut self, suspend: unsafe fn(State) -> Exit) {
        self.suspension = Some(suspend);
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn suspension(&self) -> Option<unsafe fn(State) -> Exit> {
        self.suspension
    }

    /// What the buffer holds.
    #[cfg_attr(optimized, inline(always))]
    pub fn signature(&self) -> &'a Signature {
        self.signature
    }

    /// The start of the buffer.
    #[cfg_attr(optimized, inline(always))]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.base
    }

    pub(crate) fn param(&self, index: usize) -> Result<&'a ParamDef> {
        self.params.get(index).ok_or_else(|| self.wrong_access(index, ""))
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn address(&self, index: usize) -> *mut u8 {
        self.base.wrapping_add(self.params[index].offset)
    }

    #[cfg_attr(optimized, inline(always))]
    fn is_set(&self, index: usize) -> bool {
        self.set & 1u64.wrapping_shl(index as u32) != 0
    }

    /// Whether no parameter holds a value.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn is_empty(&self) -> bool {
        self.set == 0
    }

    /// Notes that a parameter holds a value.
    ///
    /// # Safety
    /// A value of its type is at its address.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn mark_set(&mut self, index: usize) {
        self.set |= 1u64.wrapping_shl(index as u32);
    }

    /// Gives a parameter the contents of `source`, which stays a value.
    ///
    /// # Safety
    /// `source` is a writable value of the parameter's type, outside this buffer.
    #[inline]
    pub(crate) unsafe fn store(&mut self, index: usize, source: *mut u8) {
        let (storage, target) = (self.params[index].ty.storage(), self.address(index));
        // SAFETY: both are for the parameter's type, and `set` says if the target holds a value.
        unsafe {
            match self.is_set(index) {
                true => storage.assign(target, source),
                false => storage.copy(target, source),
            }
            self.mark_set(index);
        }
    }

    /// A parameter that holds a value.
    ///
    /// # Safety
    /// Nobody borrows the parameter, unless the result is only copied or has no parts.
    pub(crate) unsafe fn value_ptr(&self, index: usize) -> Result<ValuePtr<'_>> {
        // SAFETY: `value` checks that the parameter is set, and no script can reach a buffer.
        Ok(unsafe { ValuePtr::new(&self.params[index].ty, self.value(index)?) })
    }

    /// The address of a parameter that holds a value.
    #[cfg_attr(optimized, inline(always))]
    fn value(&self, index: usize) -> Result<*mut u8> {
        if self.is_set(index) { Ok(self.address(index)) } else { Err(self.not_set(index)) }
    }

    #[cold]
    fn not_set(&self, index: usize) -> Error {
        Error::usage(format!("the parameter '{}' was not set", self.params[index].name))
    }

    #[cfg_attr(optimized, inline(always))]
    fn check<T: 'static>(&self, index: usize) -> Result<()> {
        match self.params.get(index) {
            Some(param) if param.rust_type == TypeId::of::<T>() => Ok(()),
            _ => Err(self.wrong_access(index, std::any::type_name::<T>())),
        }
    }

    #[cold]
    fn wrong_access(&self, index: usize, asked: &str) -> Error {
        Error::usage(match self.params.get(index) {
            Some(param) => format!("the parameter '{}' is {:?}, not {asked}", param.name, param.ty),
            None => format!("there is no parameter at index {index}"),
        })
    }

    /// Borrows a parameter of a Rust type.
    #[cfg_attr(optimized, inline(always))]
    pub fn get<T: 'static>(&self, index: usize) -> Result<&T> {
        self.check::<T>(index)?;
        // SAFETY: `check` has found the parameter to be a `T`, and `value` that it is set.
        Ok(unsafe { &*self.value(index)?.cast() })
    }

    /// Borrows a parameter of a Rust type, mutably.
    #[cfg_attr(optimized, inline(always))]
    pub fn get_mut<T: 'static>(&mut self, index: usize) -> Result<&mut T> {
        self.check::<T>(index)?;
        // SAFETY: `check` has found the parameter to be a `T`, and `value` that it is set.
        Ok(unsafe { &mut *self.value(index)?.cast() })
    }

    /// Sets a parameter of a Rust type.
    #[cfg_attr(optimized, inline(always))]
    pub fn set<T: 'static>(&mut self, index: usize, value: T) -> Result<()> {
        self.check::<T>(index)?;
        let (slot, was_set) = (self.address(index).cast::<T>(), self.is_set(index));
        self.set |= 1u64.wrapping_shl(index as u32);
        // SAFETY: the memory is for a `T`, and holds one if it was set.
        unsafe { if was_set { drop(slot.replace(value)) } else { slot.write(value) } };
        Ok(())
    }

    #[cold]
    fn destroy_values(&mut self) {
        for (index, param) in self.params.iter().enumerate() {
            if self.owned & self.set & (1 << index) != 0 {
                // SAFETY: the value is set and ours, and this is its last use.
                unsafe { param.ty.storage().destroy(self.address(index)) }
            }
        }
    }
}

impl Drop for ParamBuffer<'_> {
    #[cfg_attr(optimized, inline(always))]
    fn drop(&mut self) {
        if self.owned != 0 {
            self.destroy_values();
        }
    }
}

impl std::fmt::Debug for ParamBuffer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ParamBuffer").field(self.signature).finish()
    }
}
