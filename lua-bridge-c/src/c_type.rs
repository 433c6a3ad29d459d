//! The types of C values, and each env's table of them.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use lua_bridge::{Mode, ParamDef, Result, Signature, Type};
use rustc_hash::FxHashMap;

/// How a value is represented, as far as this crate needs to know.
pub(crate) enum Repr {
    /// Equal values have equal bytes.
    BitwiseEq,
    /// An `lb_string`.
    String,
    /// With the offsets and types of the fields that the bridge manages, unless the host does.
    Struct(Option<Vec<(usize, Type)>>),
    /// An `lb_array`.
    Array(Rc<CType>),
    /// An `lb_map`.
    Map(MapTypes),
    /// An `lb_reference`.
    Reference,
    Other,
}

/// The types of a map's keys and values.
#[derive(Clone)]
pub(crate) struct MapTypes {
    pub key: Rc<CType>,
    pub value: Option<Rc<CType>>,
}

/// The type of a C value: the bridge's [`Type`], and what only C needs to know besides.
pub(crate) struct CType {
    pub ty: Type,
    /// Whether making or copying a value takes more than zeros or `memcpy`.
    pub is_managed: bool,
    /// Whether `memcpy` copies a value, and there is nothing to destroy.
    pub is_plain: bool,
    pub has_default: bool,
    pub repr: Repr,
    signature: OnceCell<Signature>,
}

impl CType {
    pub fn new(ty: Type, is_managed: bool, repr: Repr) -> Self {
        Self {
            ty,
            is_managed,
            is_plain: !is_managed,
            has_default: true,
            repr,
            signature: OnceCell::new(),
        }
    }

    pub fn with_default(self, has_default: bool) -> Self {
        Self { has_default, ..self }
    }

    pub fn with_plain_bytes(self, is_plain: bool) -> Self {
        Self { is_plain, ..self }
    }

    /// The signature whose one parameter is of this type.
    pub fn signature(&self) -> Result<Signature> {
        if let Some(signature) = self.signature.get() {
            return Ok(signature.clone());
        }
        let signature = Signature::new([ParamDef::new("value", self.ty.clone(), Mode::In)])?;
        Ok(self.signature.get_or_init(|| signature).clone())
    }

    /// Whether both describe one C type. They may be of different envs.
    pub fn is_same_c_type(&self, other: &Self) -> bool {
        self.ty.name() == other.ty.name() && self.ty.layout() == other.ty.layout()
    }
}

/// The types that an env has built so far, by their spelling without spaces.
///
/// Invariant: nothing is dropped while the table is borrowed, since a drop may call the host.
#[derive(Default)]
pub(crate) struct TypeTable(RefCell<FxHashMap<String, Rc<CType>>>);

impl TypeTable {
    pub fn get(&self, spelling: &str) -> Option<Rc<CType>> {
        self.0.borrow().get(spelling).cloned()
    }

    /// Adds a type whose spelling is not in the table.
    pub fn insert(&self, spelling: &str, ty: CType) -> Rc<CType> {
        let ty = Rc::new(ty);
        self.0.borrow_mut().insert(spelling.into(), ty.clone());
        ty
    }

    pub fn clear(&self) {
        drop(self.0.take());
    }

    /// Runs the definition of `name`. If that fails, removes the type and all that contain it.
    pub fn roll_back_on_error<R>(
        &self,
        name: &str,
        define: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let was_known = self.get(name).is_some();
        define().inspect_err(|_| {
            let uses_it = |spelling: &String, _: &mut _| {
                !was_known && spelling.split(['<', '>', '[', ',']).any(|part| part == name)
            };
            let removed: Vec<_> = self.0.borrow_mut().extract_if(uses_it).collect();
            drop(removed);
        })
    }
}
