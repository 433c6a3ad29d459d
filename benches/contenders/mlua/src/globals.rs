//! The globals that `workloads.lua` asks of its host.

use std::array;
use std::cell::Cell;
use std::rc::Rc;

use mlua::{
    AnyUserData, Error, Function, Lua, MetaMethod, Result, Table, UserData, UserDataFields,
    UserDataMethods, UserDataRef,
};

/// mlua has no inheritance, so a derived class lists its ancestors' members as its own.
#[derive(Default)]
struct Actor<const OTHER_MEMBERS: usize> {
    hp: i64,
}

impl<const OTHER_MEMBERS: usize> UserData for Actor<OTHER_MEMBERS> {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("hp", |_, this| Ok(this.hp));
        fields.add_field_method_set("hp", |_, this, hp| {
            this.hp = hp;
            Ok(())
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("heal", |_, this, amount| {
            this.hp = this.hp.wrapping_add(amount);
            Ok(this.hp)
        });
        for index in 0..OTHER_MEMBERS {
            methods.add_method(format!("member{index}"), |_, _, ()| Ok(()));
        }
    }
}

struct Vec3([f64; 3]);

impl UserData for Vec3 {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            fields.add_field_method_get(name, move |_, this| Ok(this.0[axis]));
        }
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Add, |_, this, other: UserDataRef<Self>| {
            Ok(Self(array::from_fn(|axis| this.0[axis] + other.0[axis])))
        });
        methods.add_meta_method(MetaMethod::Mul, |_, this, factor: f64| {
            Ok(Self(this.0.map(|part| part * factor)))
        });
    }
}

/// A view of a location that the host shares with it.
struct Location(Rc<[Cell<f64>; 3]>);

impl UserData for Location {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            fields.add_field_method_get(name, move |_, this| Ok(this.0[axis].get()));
            fields.add_field_method_set(name, move |_, this, value| {
                this.0[axis].set(value);
                Ok(())
            });
        }
    }
}

/// Keeps its view, so that reading `location` makes no garbage.
struct Body {
    location: AnyUserData,
}

impl UserData for Body {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("location", |_, this| Ok(this.location.clone()));
    }
}

/// A new object bound to `module`.
pub fn bind(lua: &Lua, module: Table) -> Result<Table> {
    let chunk = lua.load(include_str!("instance.lua")).set_name("@instance.lua");
    chunk.call((Actor::<0>::default(), module))
}

pub fn install(lua: &Lua, module: Table) -> Result<()> {
    let globals = lua.globals();
    let total = Cell::new(0_i64);
    let count = move |amount: i64| {
        total.set(total.get().wrapping_add(amount));
        total.get()
    };
    let sum_diff = |a: i64, b: i64| (a.wrapping_add(b), a.wrapping_sub(b));
    // Copying through a `String` takes half the time of `BorrowedStr` and `create_string`.
    let echo = Function::wrap_raw(|text: String| text);
    let refuse = lua.create_function(|_, ()| Err::<(), _>(Error::runtime("refused")))?;
    let location = lua.create_userdata(Location(Rc::default()))?;

    globals.set("nop", Function::wrap_raw(|| ()))?;
    globals.set("add", Function::wrap_raw(|a: i64, b: i64| a.wrapping_add(b)))?;
    globals.set("vec", Function::wrap_raw(|x: f64, y: f64, z: f64| Vec3([x, y, z])))?;
    globals.set("echo", echo)?;
    globals.set("sum_diff", Function::wrap_raw(sum_diff))?;
    globals.set("count", Function::wrap_raw(count))?;
    globals.set("refuse", refuse)?;
    globals.set("obj", Actor::<0>::default())?;
    globals.set("derived", Actor::<{ 4 * 50 - 2 }>::default())?;
    globals.set("instance", bind(lua, module)?)?;
    globals.set("body", Body { location })
}
