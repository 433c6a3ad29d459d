fn send(_: impl Send) {}

fn main() {
    send(lua_bridge::Env::new().unwrap());
}
