//! `#[derive(Class)]`.

use lua_bridge::{Class, Extends, Obj, Result, Spawn, export};

use crate::{env, member_names};

#[derive(Class, Default)]
struct Thing {
    weight: i32,
}

#[derive(Class, Default)]
#[repr(C)]
struct Tool {
    uses: u64,
    #[lua(base)]
    thing: Thing,
}

#[derive(Class, Default)]
#[lua(name = "Hammer")]
struct Mallet(#[lua(base)] Tool);

#[export]
impl Thing {
    fn grow(&mut self, by: i32) {
        self.weight += by;
    }

    fn outweighs(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| self.weight > other.weight)
    }
}

#[export]
impl Mallet {
    #[lua(constructor)]
    fn new(weight: i32) -> Self {
        Self(Tool { uses: 0, thing: Thing { weight } })
    }
}

struct Shed(Vec<Stored>);

#[derive(Class)]
#[lua(locate = Shed::find_mut, locate_shared = Shed::find)]
struct Stored {
    count: i32,
}

impl Shed {
    fn find(&self, id: u64) -> Option<&Stored> {
        self.0.get(id as usize)
    }

    fn find_mut(&mut self, id: u64) -> Option<&mut Stored> {
        self.0.get_mut(id as usize)
    }
}

#[test]
fn a_located_object_is_found_by_id() -> Result<()> {
    let mut env = env();
    env.set_data(Shed(vec![Stored { count: 1 }, Stored { count: 2 }]));
    let second = env.expose::<Stored>(1, Spawn::default())?;
    env.set_global("stored", second)?;
    env.exec("stored.count = stored.count * 10")?;
    assert_eq!(env.get(second)?.count, 20);
    Ok(())
}

#[test]
fn the_base_field_is_no_property() {
    assert_eq!(member_names(&Tool::definition()), ["uses"]);
}

#[test]
fn members_are_inherited_through_every_level() -> Result<()> {
    fn as_thing<T: Class + Extends<Thing> + Extends<T>>(object: Obj<T>) -> Obj<Thing> {
        object.upcast()
    }

    let mut env = env();
    let mallet = env.spawn(Mallet::new(1))?;
    env.set_global("hammer", mallet)?;
    env.exec("hammer.uses = 5; hammer:grow(2); assert(hammer:IsA(Host.Thing))")?;
    assert_eq!(env.get(mallet)?.0.uses, 5);
    assert_eq!(env.get(as_thing(mallet))?.weight, 3);
    Ok(())
}

#[test]
fn a_constructor_makes_an_object_that_lua_owns() -> Result<()> {
    env().exec(
        "local light, heavy = Host.Hammer(1), Host.Hammer(9)
         assert(heavy:outweighs(light) and not light:outweighs(heavy) and light:outweighs())
         assert(Host.Hammer.new == nil)",
    )
}
