#[lua_bridge::export]
fn scale(#[lua(default = true)] factor: f64) -> f64 {
    factor
}

fn main() {}
