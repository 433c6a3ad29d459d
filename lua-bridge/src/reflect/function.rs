//! Descriptors of functions.

use std::rc::Rc;

use crate::error::{Error, Result};
use crate::value::{ErasedFn, HostFn, IntoLua, Mode, Push, Shape, Trial, erase_shared};
use crate::vm::{Callable, Contained, Label, Lua, PushDefault, StackIndex};

/// One parameter of a [`FunctionDef`].
#[derive(Clone)]
pub struct ParamInfo {
    pub(crate) name: String,
    shape: Shape,
    mode: Mode,
    pub(crate) default: Option<PushDefault>,
    pub(crate) trial: Option<Trial>,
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
    /// Whether it may share its name.
    is_overload: bool,
    /// The later functions of that name, once they are in a type.
    others: Vec<FunctionDef>,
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
        let mut trials = erased.trials.into_iter();
        let param = |(shape, mode)| ParamInfo {
            name: String::new(),
            shape,
            mode,
            default: None,
            trial: trials.next(),
        };
        Self {
            name,
            doc: String::new(),
            params: erased.params.into_iter().map(param).collect(),
            results: erased.results,
            is_method: false,
            is_latent: erased.latent,
            callable: erased.callable,
            native: None,
            is_overload: false,
            others: Vec::new(),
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

    /// Lets this share its name with other functions that say the same, or be one of several
    /// constructors. A call picks among them by the count and types of its arguments.
    ///
    /// ```
    /// use lua_bridge::{Env, FunctionDef};
    ///
    /// let mut env = Env::new()?;
    /// env.define_function(FunctionDef::new("Half", |n: i64| n / 2).overload())?;
    /// env.define_function(FunctionDef::new("Half", |x: f64| x / 2.0).overload())?;
    /// assert_eq!(env.eval::<(i64, f64)>("return Host.Half(5), Host.Half(5.0)")?, (2, 2.5));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn overload(self) -> Self {
        Self { is_overload: true, ..self }
    }

    named_and_documented!();

    /// This function and, for one that came out of a type, the others that share its name.
    pub fn overloads(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.others)
    }

    /// Whether a call has to choose among several functions.
    pub(crate) fn is_overloaded(&self) -> bool {
        !self.others.is_empty()
    }

    /// Whether both may share their name.
    pub(crate) fn goes_with(&self, other: &Self) -> bool {
        self.is_overload && other.is_overload
    }

    /// Adds overloads.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        let more = std::mem::take(&mut other.others);
        self.others.extend([other].into_iter().chain(more));
    }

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
        // Each is an upvalue of the function that chooses.
        const MOST_OVERLOADS: usize = 200;
        let mistake = match self.overloads().find_map(|it| it.mistake.clone()) {
            Some(mistake) => mistake,
            None if !self.is_overloaded() => return Ok(()),
            None if self.overloads().any(Self::is_overridable) => {
                "a module has one function of a name, so an overridable one has no overloads".into()
            }
            None if self.others.len() >= MOST_OVERLOADS => {
                format!("there are over {MOST_OVERLOADS} overloads")
            }
            None => return Ok(()),
        };
        Err(Error::definition(mistake).context(&self.name))
    }

    /// This one overload's code, with the `label` that its errors show. `native` skips overrides.
    pub(crate) fn own_callable(&self, label: String, native: bool) -> Callable {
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
