//! Calls in both directions, a struct, and a script's error.
//!
//! `cargo run --release --example hello`

use lua_bridge::{Chunk, Env, Result, Struct, export};

/// Scripts find this as `Host.Vec2`.
#[derive(Struct, Clone, Copy, Debug, Default)]
struct Vec2 {
    x: f64,
    y: f64,
}

#[export]
impl Vec2 {
    #[lua(constructor)]
    fn new(x: f64, y: f64) -> Self {
        Self { x, y }
    }

    #[lua(operator = "add")]
    fn plus(self, other: Self) -> Self {
        Self::new(self.x + other.x, self.y + other.y)
    }

    fn length(&self) -> f64 {
        self.x.hypot(self.y)
    }
}

const SCRIPT: &str = r#"
print("Lua calls Rust: add(2, 3) is " .. add(2, 3))

function damage(base, factor)
  return base * factor, factor > 1 and "critical" or "normal"
end

function step(from)
  local to = from + Host.Vec2(2, 3)
  print("Lua uses a Rust struct: its length is " .. to:length())
  return to
end

function careless()
  local sum = add(1, "two")
  return sum
end
"#;

fn main() -> Result<()> {
    let mut env = Env::new()?;
    env.register("add", |a: i64, b: i64| a + b)?;
    env.exec(Chunk::new(SCRIPT).name("hello.lua"))?;

    let (amount, kind): (f64, String) = env.call("damage", (10, 1.5))?;
    println!("Rust calls Lua: damage(10, 1.5) is {amount}, {kind}");

    let to: Vec2 = env.call("step", Vec2::new(1.0, 1.0))?;
    println!("Rust gets it back: {to:?}");

    if let Err(error) = env.run("careless", ()) {
        // `{:#}` adds the traceback.
        println!("\nA script's mistake is an ordinary error:\n{error:#}");
    }
    Ok(())
}
