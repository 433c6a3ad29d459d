use lua_bridge::Lua;

fn swap(a: &mut Lua, b: &mut Lua) {
    std::mem::swap(a, b);
}

fn main() {}
