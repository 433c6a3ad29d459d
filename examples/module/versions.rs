//! The `semver` crate as a Lua module. `docs/native-modules.md` says how to build it.

use lua_bridge::{Class, Lua, Multicast, Obj, Result, Struct, Table, export};
use semver::{Version, VersionReq};

#[derive(Struct)]
#[lua(foreign = "Version")]
struct VersionFields {
    major: u64,
    minor: u64,
    patch: u64,
}

#[export]
impl VersionFields {
    #[lua(constructor)]
    fn parse(text: &str) -> Result<Version, semver::Error> {
        text.parse()
    }

    #[lua(operator = "tostring")]
    fn show(this: &Version) -> String {
        this.to_string()
    }

    fn matches(this: &Version, wanted: &str) -> Result<bool, semver::Error> {
        Ok(VersionReq::parse(wanted)?.matches(this))
    }
}

#[derive(Class)]
struct Package {
    version: Version,
    on_release: Multicast<(String,)>,
}

#[export]
impl Package {
    #[lua(constructor)]
    fn new(version: Version) -> Self {
        Self { version, on_release: Multicast::default() }
    }

    fn release(this: Obj<Self>, lua: &mut Lua) -> Result<()> {
        let name = lua.get(this)?.version.to_string();
        Self::on_release(this).broadcast(lua, (name,))
    }
}

#[lua_bridge::module]
fn versions(lua: &mut Lua, module: Table) -> Result<()> {
    let stubs = lua.create_function(|lua: &mut Lua, folder: String| lua.write_stubs(folder))?;
    module.set(lua, "write_stubs", stubs)
}
