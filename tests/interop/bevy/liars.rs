//! Safe code may describe a type wrongly, or panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lua_bridge::Env;
use lua_bridge::bevy_reflect::structs::DynamicStruct;
use lua_bridge::bevy_reflect::{self, Reflect, ReflectFromReflect, Typed};

use crate::{Item, Spot, types};

#[test]
fn a_value_that_claims_another_type_is_not_trusted() {
    fn forge(_: u8) -> DynamicStruct {
        let mut forged = DynamicStruct::default();
        forged.insert("x", String::from("no float"));
        forged.set_represented_type(Some(Spot::type_info()));
        forged
    }
    let functions = bevy_reflect::func::FunctionRegistryArc::default();
    let info = bevy_reflect::func::SignatureInfo::named("forge").with_return::<Spot>();
    let forge = bevy_reflect::func::DynamicFunction::new(
        |_| Ok(bevy_reflect::func::Return::Owned(Box::new(forge(0)))),
        info,
    );
    functions.write().register(forge).unwrap();
    let mut game = crate::Game::with(functions);
    game.run("forged = Host.forge(); assert(forged.x == nil and forged.y == nil)");
    game.refuses("forged.x = 1", "gone");
    game.refuses("forged.y = 1", "gone");
    game.run("h.at = forged");
    assert_eq!(game.hero().at, Spot::default());
}

#[test]
fn type_data_of_another_type_is_not_trusted() {
    let types = types();
    let of_spot =
        types.read().get_type_data::<ReflectFromReflect>(Spot::type_info().type_id()).cloned();
    types.write().get_mut(Item::type_info().type_id()).unwrap().insert(of_spot.unwrap());
    let mut env = Env::new().unwrap();
    env.add_reflected_types(types, Default::default()).unwrap();
    let error = env.exec("Host.Item { name = 'axe' }").unwrap_err();
    assert!(error.to_string().contains("cannot be replaced"), "{error}");
}

#[test]
fn a_panic_reaches_the_host_and_leaves_the_value_usable() {
    #[derive(Reflect)]
    #[reflect(Clone)]
    struct Bomb {
        fuse: u8,
    }
    impl Clone for Bomb {
        fn clone(&self) -> Self {
            panic!("boom")
        }
    }
    let mut env = Env::new().unwrap();
    env.add_reflected_types(types(), Default::default()).unwrap();
    env.set_global("bomb", lua_bridge::Reflected(Bomb { fuse: 1 })).unwrap();
    let panic = catch_unwind(AssertUnwindSafe(|| env.exec("pcall(bomb.Copy, bomb)"))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"boom"));
    assert_eq!(env.eval::<u8>("bomb.fuse = 2; return bomb.fuse").unwrap(), 2);
}
