//! Descriptors of functions, and the operators that a type can declare.

use std::rc::Rc;

use crate::error::{Error, Result};
use crate::value::{
    ErasedFn, Function, HostFn, IntoLua, Mode, Push, Shape, erase_shared, function_from,
};
use crate::vm::{Callable, Contained, Label, Lua, PushDefault, StackIndex};

/// One parameter of a [`FunctionDef`].
#[derive(Clone)]
pub struct ParamInfo {
    pub(crate) name: String,
    shape: Shape,
    mode: Mode,
    pub(crate) default: Option<PushDefault>,
}

impl ParamInfo {
    /// The name; empty if none was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it accepts.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Which way its value travels.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether nil selects a default.
    pub fn has_default(&self) -> bool {
        self.default.is_some()
    }
}

/// Describes a function: its code, its names and its defaults.
///
/// ```
/// use lua_bridge::{Env, FunctionDef, TypeDef};
///
/// let clamp = FunctionDef::new("Clamp", |x: f64, hi: f64| x.min(hi))
///     .param_names(["x", "hi"])
///     .default("hi", 1.0);
/// let mut env = Env::new()?;
/// env.define(TypeDef::library("Math").function(clamp))?;
/// assert_eq!(env.eval::<f64>("return Host.Math.Clamp(5)")?, 1.0);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct FunctionDef {
    name: String,
    doc: String,
    pub(crate) params: Vec<ParamInfo>,
    results: Vec<Shape>,
    pub(crate) is_method: bool,
    pub(crate) is_latent: bool,
    callable: Callable,
    /// The host's own body of an overridable function, whose `callable` tries overrides first.
    pub(crate) native: Option<Callable>,
    /// A mistake in the builder calls, reported when the function is registered.
    mistake: Option<String>,
}

pub(super) fn push_default(value: impl IntoLua + Clone + 'static) -> PushDefault {
    let value = Contained::new(value);
    Rc::new(move |lua: &mut Lua| (*value).clone().push_onto(lua))
}

impl FunctionDef {
    /// Describes a Rust function or closure.
    pub fn new<M>(name: impl Into<String>, function: impl HostFn<M>) -> Self {
        Self::from_erased(name.into(), erase_shared(function))
    }

    /// Describes a Rust function whose first Lua parameter is `self`.
    pub fn method<M>(name: impl Into<String>, function: impl HostFn<M>) -> Self {
        let mut def = Self::new(name, function);
        match def.params.first_mut() {
            Some(this) => (this.name, def.is_method) = ("self".into(), true),
            None => def.mistake = Some("a method needs a parameter for self".into()),
        }
        def
    }

    pub(crate) fn from_erased(name: String, erased: ErasedFn) -> Self {
        let param = |(shape, mode)| ParamInfo { name: String::new(), shape, mode, default: None };
        Self {
            name,
            doc: String::new(),
            params: erased.params.into_iter().map(param).collect(),
            results: erased.results,
            is_method: false,
            is_latent: erased.latent,
            callable: erased.callable,
            native: None,
            mistake: None,
        }
    }

    /// Names the parameters, leaving out `self` and `&mut Lua`.
    pub fn param_names<S: Into<String>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        let mut params = self.params.iter_mut().skip(self.is_method.into());
        for name in names {
            match params.next() {
                Some(param) => param.name = name.into(),
                None => self.mistake = Some("there are more names than parameters".into()),
            }
        }
        self
    }

    /// Gives a named parameter the value that nil or a missing argument selects.
    pub fn default(mut self, param: &str, value: impl IntoLua + Clone + 'static) -> Self {
        let unknown = || format!("a default is given for the unknown parameter '{param}'");
        match self.params.iter_mut().find(|info| info.name == param) {
            Some(info) => info.default = Some(push_default(value)),
            None => self.mistake = Some(unknown()),
        }
        self
    }

    /// Lets modules override this method. The described function must be the one that
    /// dispatches, through [`Lua::dispatch`](crate::Lua::dispatch); `native` is its body alone,
    /// which `self.Overridden` runs.
    pub fn overridable<M>(mut self, native: impl HostFn<M>) -> Self {
        if !self.is_method {
            self.mistake = Some("only a method can be overridden".into());
        }
        self.native = Some(erase_shared(native).callable);
        self
    }

    named_and_documented!();

    /// The parameters by position, starting with `self` for a method.
    pub fn params(&self) -> &[ParamInfo] {
        &self.params
    }

    /// The return values, which come before the outs.
    pub fn results(&self) -> &[Shape] {
        &self.results
    }

    /// Whether the first parameter is `self`.
    pub fn is_method(&self) -> bool {
        self.is_method
    }

    /// Whether a module can override it.
    pub fn is_overridable(&self) -> bool {
        self.native.is_some()
    }

    /// Whether it may suspend its caller.
    pub fn is_latent(&self) -> bool {
        self.is_latent
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Some(mistake) = &self.mistake else { return Ok(()) };
        Err(Error::definition(mistake.as_str()).context(&self.name))
    }

    /// The code to push, with the `label` that its errors show. With `native` it skips overrides.
    pub(crate) fn callable(&self, label: String, native: bool) -> Callable {
        let body = self.native.as_ref().filter(|_| native);
        let mut callable = body.unwrap_or(&self.callable).clone();
        let params = self.params.iter().map(|param| param.name.clone()).collect();
        callable.label = Label { name: label, params, is_method: self.is_method };
        let params = self.params.iter().zip((1..).map(StackIndex::new));
        callable.defaults = params.filter_map(|(it, at)| Some((at, it.default.clone()?))).collect();
        callable
    }
}

impl std::fmt::Debug for FunctionDef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "function {}", self.name)
    }
}

impl Lua {
    /// Makes a Lua function of a descriptor, to store wherever the host likes.
    pub fn create_function_from(&mut self, def: &FunctionDef) -> Result<Function> {
        def.check()?;
        function_from(self, def.callable(def.name.clone(), false))
    }
}

macro_rules! operators {
    ($($variant:ident $event:literal $doc:literal,)*) => {
        /// An operator that a struct or class can declare. Its function gets both operands in order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Operator {
            $(#[doc = $doc] $variant,)*
        }

        impl Operator {
            /// The name of Lua's metamethod, such as `__add`.
            pub fn metamethod(self) -> &'static str {
                match self {
                    $(Self::$variant => $event,)*
                }
            }

            /// The operator of a metamethod's name.
            pub fn from_metamethod(name: &str) -> Option<Self> {
                match name {
                    $($event => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

operators! {
    Add "__add" "`a + b`",
    Sub "__sub" "`a - b`",
    Mul "__mul" "`a * b`",
    Div "__div" "`a / b`",
    IntDiv "__idiv" "`a // b`",
    Mod "__mod" "`a % b`",
    Pow "__pow" "`a ^ b`",
    Neg "__unm" "`-a`",
    BitAnd "__band" "`a & b`",
    BitOr "__bor" "`a | b`",
    BitXor "__bxor" "`a ~ b`",
    BitNot "__bnot" "`~a`",
    Shl "__shl" "`a << b`",
    Shr "__shr" "`a >> b`",
    Concat "__concat" "`a .. b`",
    Len "__len" "`#a`",
    Eq "__eq" "`a == b`, for two structs of one type.",
    Lt "__lt" "`a < b`",
    Le "__le" "`a <= b`",
    Call "__call" "`a(...)`",
    ToString "__tostring" "`tostring(a)`, for a struct.",
    Index "__index" "`a[key]`, for a key that names no member. Nothing is cached.",
    NewIndex "__newindex" "`a[key] = value`, for a key that names no member. A bound object keeps such fields itself.",
}
