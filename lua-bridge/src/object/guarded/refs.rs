//! Borrows of objects that outlast a call.

use std::any::{TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::locks::{LongAccess, Want};
use super::sources::SourceKind;
use super::table::lasting_guard;
use crate::error::{Error, Result};
use crate::object::objects::access::class_meta;
use crate::object::objects::convert::live_object_at;
use crate::object::objects::handle::Root;
use crate::object::types::catalog::meta_of_rust;
use crate::object::values::read::read_owned;
use crate::reflect::{Owned, TypeKey, typed_address};
use crate::value::{FromLua, Shape, from_lua_by_slot};
use crate::vm::{Lua, StackIndex};

/// What keeps the target of a borrow valid.
#[allow(dead_code, reason = "only the drops matter")]
enum Keeper {
    /// The root keeps Lua's collector from ending the object. One that is ending already has none.
    Object(LongAccess, Option<Root>),
    Copy(Owned),
}

/// A shared borrow of an object that does not borrow the `Env`, so that a future can keep it. An
/// exported `async fn` gets its `&self` this way.
///
/// Meanwhile scripts can read the object, and a write is an error. If the object is destroyed, its
/// value is dropped with the last borrow. An object in a `RefCell` or `Mutex` stays locked. A struct
/// is copied.
///
/// ```
/// use lua_bridge::{Class, Env, ObjRef};
///
/// #[derive(Class)]
/// struct Db { rows: u32 }
///
/// let mut env = Env::new()?;
/// let db = env.spawn(Db { rows: 3 })?;
/// env.set_global("db", db)?;
/// let borrowed: ObjRef<Db> = env.convert(db)?;
/// assert!(env.exec("db.rows = 0").is_err());
/// assert_eq!(env.eval::<u32>("return db.rows")?, borrowed.rows);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
///
/// The conversion fails while the object is borrowed mutably, and for one that is in the host's own
/// memory: adopted, exposed or lent.
pub struct ObjRef<T: ?Sized> {
    target: *const T,
    _keeper: Keeper,
}

/// Like [`ObjRef`], but exclusive: meanwhile any other use of the object is an error.
pub struct ObjMut<T: ?Sized> {
    target: *mut T,
    _keeper: Keeper,
    borrow: PhantomData<T>,
}

/// A borrow that an exported `async fn` keeps while it waits.
#[doc(hidden)]
#[derive(Debug)]
pub struct Waiting<B>(B);

impl<B: Deref> Deref for Waiting<B> {
    type Target = B::Target;

    fn deref(&self) -> &B::Target {
        &self.0
    }
}

impl<B: DerefMut> DerefMut for Waiting<B> {
    fn deref_mut(&mut self) -> &mut B::Target {
        &mut self.0
    }
}

impl<T: ?Sized> DerefMut for ObjMut<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the keeper has a long access to write, which keeps out every other.
        unsafe { &mut *self.target }
    }
}

macro_rules! borrows {
    ($($name:ident: $want:ident $(, $marker:ident)?;)*) => {$(
        impl<T: ?Sized + 'static> $name<T> {
            fn at(lua: &mut Lua, at: StackIndex, waits: bool) -> Result<Self> {
                let (address, keeper) = borrow(lua, at, (TypeId::of::<T>(), type_name::<T>()), Want::$want, waits)?;
                // SAFETY: `borrow` gives the address of an object or struct of that type.
                Ok(Self { target: unsafe { typed_address::<T>(address) }, _keeper: keeper $(, $marker: PhantomData)? })
            }
        }

        impl<T: ?Sized> Deref for $name<T> {
            type Target = T;

            fn deref(&self) -> &T {
                // SAFETY: the keeper owns the target, or has a long access that keeps out writers.
                unsafe { &*self.target }
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: ?Sized + 'static> FromLua for $name<T> {
            from_lua_by_slot!(Shape::Rust(TypeId::of::<T>()));

            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                Self::at(lua, at, false)
            }
        }

        impl<T: ?Sized + 'static> FromLua for Waiting<$name<T>> {
            from_lua_by_slot!(Shape::Rust(TypeId::of::<T>()));

            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                $name::at(lua, at, true).map(Self)
            }
        }
    )*};
}

borrows! {
    ObjRef: Read;
    ObjMut: Write, borrow;
}

/// The address of the Rust type `id` in the object or struct in a slot, and what keeps that valid.
fn borrow(
    lua: &mut Lua,
    at: StackIndex,
    (id, name): (TypeId, &str),
    want: Want,
    waits: bool,
) -> Result<(*mut u8, Keeper)> {
    let meta = meta_of_rust(lua, id, name)?;
    if let Some(ty) = &meta.value_type {
        if want == Want::Write {
            let advice = "a struct is copied, so changes to it after the call would be lost";
            return Err(Error::usage(format!(
                "cannot keep a mutable borrow of {}: {advice}",
                meta.name
            )));
        }
        return read_owned(lua, ty, at).map(|copy| (copy.as_ptr(), Keeper::Copy(copy)));
    }
    let object = live_object_at(lua, at, Some(TypeKey::Rust(id)), |_| meta.name.clone())?;
    let root = lua.root(object).ok();
    let offset = class_meta(lua, object)?.offset_of(meta.key).expect("the class was checked");
    let guard = lasting_guard(lua, object)?;
    if waits && guard.source().kind() == SourceKind::Blocking {
        // The host's next `lock` on this thread would never return.
        return Err(guard.refuse("has a lock that cannot be held while an async function waits"));
    }
    let address = guard.access(lua, want)?;
    let target = address.get().wrapping_add(offset);
    Ok((target, Keeper::Object(address.prolong().expect("a guard gave the address"), root)))
}
