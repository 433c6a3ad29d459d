//! How a class declares its delegates and slots.

use std::marker::PhantomData;
use std::rc::Rc;

use super::member::Role;
use super::proxy::{Declaration, Relay, push_proxy};
use crate::error::{Error, ErrorKind, Result};
use crate::object::{Obj, attachment_names, class_record, read_attachment, write_attachment};
use crate::reflect::{FunctionDef, Member, ParamDef, PropertyDef, Reflect, Signature, Type};
use crate::value::sealed::{Sealed, Tuple};
use crate::value::{
    ErasedFn, FromLua, FromLuaMulti, IntoLua, IntoLuaMulti, Key, Mode, Shape, Value,
    for_each_arity, required_results,
};
use crate::vm::{Callable, Lua, StackIndex};

/// Implements `Clone`, `Copy` and `Debug` whatever the type's parameters are, as `derive` cannot.
macro_rules! copy_and_debug {
    ($name:ident<$($param:ident),*>, |$this:pat_param, $f:ident| $show:expr) => {
        impl<$($param),*> Clone for $name<$($param),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($param),*> Copy for $name<$($param),*> {}

        impl<$($param),*> std::fmt::Debug for $name<$($param),*> {
            fn fmt(&self, $f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                $show
            }
        }
    };
}

pub(super) use copy_and_debug;

/// Defines the types of the fields that declare a member.
macro_rules! markers {
    ($($(#[$doc:meta])* $name:ident<$($param:ident $(= $default:ty)?),*>;)*) => {$(
        $(#[$doc])*
        ///
        /// It has no size. Its contents are kept by object and name, so a clone of the struct, once
        /// spawned, starts empty.
        pub struct $name<$($param $(= $default)?),*>(PhantomData<fn() -> ($($param,)*)>);

        impl<$($param),*> Default for $name<$($param),*> {
            fn default() -> Self {
                Self(PhantomData)
            }
        }

        copy_and_debug!($name<$($param),*>, |_, f| f.write_str(stringify!($name)));
    )*};
}

markers! {
    /// A field of a class that is an event with any number of listeners, which get the tuple `A`.
    /// The host reaches it through a [`MulticastRef`](crate::MulticastRef).
    Multicast<A>;

    /// A field of a class that is a callback with at most one listener, from the tuple `A` to `R`.
    /// The host reaches it through a [`DelegateRef`](crate::DelegateRef).
    Delegate<A, R = ()>;

    /// A field of a class that holds a Lua value of type `T`, or nil. In an object that Lua owns
    /// it is no root, unlike a handle, so cycles through it are collected.
    /// The host reaches it through a [`SlotRef`](crate::SlotRef).
    Slot<T>;
}

/// The arguments of a delegate: a tuple of up to 16 [`Reflect`] types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the arguments of a delegate",
    note = "use a tuple of types that can be properties, such as `()`, `(i32,)` or `(i32, String)`"
)]
pub trait DelegateArgs: IntoLuaMulti + Sealed<Tuple> + Clone + 'static {
    #[doc(hidden)]
    fn types() -> Vec<Type>;
}

macro_rules! delegate_args {
    ($(($part:ident $marker:ident))*) => {
        impl<$($part: Reflect),*> DelegateArgs for ($($part,)*) {
            fn types() -> Vec<Type> {
                vec![$(Type::of::<$part>()),*]
            }
        }
    };
}

for_each_arity!(delegate_args);

impl PropertyDef {
    /// Describes a [`Multicast`] of a class. `params` names its arguments for messages and editors.
    pub fn multicast<A: DelegateArgs>(name: impl Into<String>, params: &[&str]) -> Self {
        Declaration::typed::<A>(name.into(), Role::Multicast, params)
            .into_property(params, Vec::new())
    }

    /// Describes a [`Delegate`] of a class. `params` names its arguments for messages and editors.
    pub fn delegate<A: DelegateArgs, R: FromLuaMulti + IntoLuaMulti>(
        name: impl Into<String>,
        params: &[&str],
    ) -> Self {
        let relay: Relay = |lua, first| {
            let results: R = required_results(lua, first)?;
            lua.pop_from(first);
            results.push_all(lua)
        };
        let mut results = Vec::new();
        R::shapes(&mut results);
        let declaration = Declaration::typed::<A>(name.into(), Role::Single, params);
        Declaration { relay: Some(relay), ..declaration }.into_property(params, results)
    }

    /// Describes a [`Slot`] of a class. Scripts may assign it a `T`, or nil.
    pub fn slot<T: FromLua + IntoLua + 'static>(name: impl Into<String>) -> Self {
        let name = name.into();
        let (read, written) = (Key::from(name.clone()), Key::from(name.clone()));
        let get = move |lua: &mut Lua, this: Obj| read_attachment::<Value>(lua, this, &read);
        let set = move |lua: &mut Lua, this: Obj, value: Option<T>| {
            write_attachment(lua, this, &written, value)
        };
        let mut property = Self::getter(name, get).setter(set);
        property.slot = Some(|lua, at| match T::from_slot(&mut lua.guard(), at) {
            // An object may have died since it was put there.
            Err(error) if error.kind() != ErrorKind::Released => Err(error),
            _ => Ok(()),
        });
        property.shape = match T::produces() {
            nilable @ (Shape::Any | Shape::Optional(_)) => nilable,
            other => Shape::Optional(other.into()),
        };
        property
    }

    /// Describes a multicast delegate of a class at run time, for [`Lua::broadcast_params`].
    /// Listeners' results are ignored, and they are not given a [`Mode::This`].
    pub fn dynamic_multicast(name: impl Into<String>, signature: &Signature) -> Self {
        Declaration::dynamic(name.into(), Role::Multicast, signature).into_property(&[], Vec::new())
    }

    /// Describes a single delegate of a class at run time, for [`Lua::execute_params`]. Its
    /// listener returns the return value, then the outs, and is not given a [`Mode::This`].
    pub fn dynamic_delegate(name: impl Into<String>, signature: &Signature) -> Self {
        let result = signature.params().iter().filter(|param| param.mode == Mode::Return);
        let outs = signature.params().iter().filter(|param| param.is_out());
        let results = result.chain(outs).map(|param| param.ty().shape().clone()).collect();
        Declaration::dynamic(name.into(), Role::Single, signature).into_property(&[], results)
    }
}

/// The names of an object's slots that are not nil, in order.
pub(crate) fn slots_in_use(lua: &mut Lua, object: Obj) -> Result<Vec<Key>> {
    let mut names = attachment_names(lua, object)?;
    names.sort();
    Ok(names.into_iter().map(Key::from).collect())
}

/// The key of an object's slot of this name, which must accept the value in `at`.
pub(crate) fn check_slot(lua: &mut Lua, object: Obj, name: &str, at: StackIndex) -> Result<Key> {
    let class = class_record(lua, object)?.share();
    let check = class.find_member(lua, name)?.and_then(|(member, ..)| match &*member {
        Member::Property(property) => property.slot,
        _ => None,
    });
    let check = check.ok_or_else(|| Error::unknown("slot", name.as_bytes()));
    check
        .and_then(|check| check(lua, at).map_err(|error| error.in_field(name)))
        .map_err(|error| error.context(&class.name))?;
    Ok(name.to_owned().into())
}

impl Declaration {
    /// The property whose getter makes the delegate's proxy. `names` are all that the host gave.
    fn into_property(self, names: &[&str], results: Vec<Shape>) -> PropertyDef {
        let describe = |(param, number): (&ParamDef, usize)| match param.name() {
            "" => (format!("arg{number}"), param.ty().shape().clone()),
            name => (name.into(), param.ty().shape().clone()),
        };
        let params: Vec<_> = self.params().zip(1..).map(describe).collect();
        let spare_names = names.iter().copied().skip(params.len());
        let shape = match self.role {
            Role::Multicast => Shape::Multicast(params),
            _ => Shape::Delegate(params, results),
        };
        let (name, declaration) = (self.name.as_str().to_owned(), Rc::new(self));
        let erased = ErasedFn {
            trials: Vec::new(),
            callable: Callable::on_stack(move |lua| push_proxy(lua, &declaration).map(|()| 1)),
            params: vec![(Shape::Object, Mode::In)],
            results: vec![shape],
            latent: false,
        };
        let mut getter = FunctionDef::from_erased(name, erased);
        getter.is_method = true;
        // The getter has no parameter to name, so a spare name fails the registration.
        PropertyDef::computed(getter.param_names(spare_names), None)
    }

    fn typed<A: DelegateArgs>(name: String, role: Role, names: &[&str]) -> Self {
        let params = A::types().into_iter().enumerate().map(|(index, ty)| {
            ParamDef::new(names.get(index).copied().unwrap_or_default(), ty, Mode::In)
        });
        Self { name: name.into(), role, signature: Signature::new(params), relay: None }
    }

    fn dynamic(name: String, role: Role, signature: &Signature) -> Self {
        Self { name: name.into(), role, signature: Ok(signature.clone()), relay: None }
    }
}
