//! The functions of a `FunctionRegistry`.

use lua_bridge::Env;
use lua_bridge::bevy_reflect::TypeRegistryArc;
use lua_bridge::bevy_reflect::func::{FunctionRegistryArc, IntoFunction};

use crate::{Game, Hero, Spot, types};

impl Hero {
    fn heal(&mut self, amount: u32) -> u32 {
        self.hp += amount;
        self.hp
    }

    fn position(&self) -> &Spot {
        &self.at
    }

    fn go(&mut self, to: &Spot) {
        self.at.x += to.x;
    }

    fn pay(&mut self, cost: u32) -> Result<u32, String> {
        self.hp = self.hp.checked_sub(cost).ok_or("too weak")?;
        Ok(self.hp)
    }
}

fn swap(a: &mut Spot, b: &mut Spot) {
    std::mem::swap(a, b);
}

fn functions() -> FunctionRegistryArc {
    let all = FunctionRegistryArc::default();
    let double = (|n: i64| n * 2).into_function().with_overload(|text: String| text.repeat(2));
    (all.write().register(Hero::heal))
        .and_then(|all| all.register(Hero::position))
        .and_then(|all| all.register(Hero::go))
        .and_then(|all| all.register(Hero::pay))
        .and_then(|all| all.register(swap))
        .and_then(|all| all.register_with_name("Spot::unit", || Spot { x: 1.0, y: 1.0 }))
        .and_then(|all| all.register_with_name("bump", |n: &mut u8| *n += 1))
        .and_then(|all| all.register_with_name("double", double))
        .unwrap();
    all
}

#[test]
fn methods_run_on_the_value_itself() {
    let mut game = Game::with(functions());
    game.run(
        "assert(h:heal(5) == 5 and Host.Hero.heal(h, 2) == 7 and select('#', h:go { x = 1 }) == 0)
         h:go(h.at)
         h:position().x = 100
         assert(Host.Spot.unit().y == 1)",
    );
    assert_eq!((game.hero().hp, game.hero().at.x), (7, 2.0));
}

#[test]
fn mutable_arguments_are_written_back_and_returned() {
    let mut game = Game::with(functions());
    game.run(
        "h.at.x, h.corners[1].x = 1, 2
         local a, b = Host.swap(h.at, h.corners[1])
         assert(rawequal(a, h.at) and rawequal(b, h.corners[1]) and Host.bump(4) == 5)",
    );
    assert_eq!((game.hero().at.x, game.hero().corners[0].x), (2.0, 1.0));
    game.refuses("Host.swap(h.at, h.at)", "twice");
}

#[test]
fn the_overload_that_fits_runs() {
    let mut game = Game::with(functions());
    game.run("assert(Host.double(2) == 4 and Host.double('a') == 'aa')");
    game.refuses("Host.double()", "no overload takes 0 arguments");
    game.refuses("Host.double({})", "argument #1: expected i64");
}

#[test]
fn errors_name_the_function_and_the_cause() {
    let mut game = Game::with(functions());
    game.run("h.hp = 3; assert(h:pay(1) == 2)");
    game.refuses("h:pay(5)", "Hero.pay: too weak");
    game.refuses("h:heal('x')", "Hero.heal: argument #1: expected u32, got string");
    game.refuses("h.heal(1)", "call methods with ':'");
}

#[test]
fn the_filter_of_exports_applies_to_functions() {
    let mut env = Env::builder().exports(|name| name == "bump").build().unwrap();
    env.add_reflected_types(types(), functions()).unwrap();
    env.exec("assert(Host.bump and Host.swap == nil)").unwrap();
}

#[test]
fn a_type_that_is_registered_later_gets_its_functions() {
    let (mut env, types) = (Env::new().unwrap(), TypeRegistryArc::default());
    env.add_reflected_types(types.clone(), functions()).unwrap();
    env.exec("assert(Host.Spot == nil and Host.unit == nil and Host.heal == nil)").unwrap();
    types.write().register::<Spot>();
    env.exec("assert(Host.Spot.unit().x == 1)").unwrap();
}
