//! Other crates' types, with no wrapper and no `unsafe`.

use std::collections::HashMap;
use std::ops::Range;

use lua_bridge::{Class, Foreign, FunctionDef, PropertyDef, Struct, Type, TypeDef, export, field};
use semver::{Version, VersionReq};

use crate::env;

mod descriptions {
    use super::*;

    #[derive(Struct)]
    #[lua(foreign = "Version")]
    struct VersionFields {
        major: u64,
        minor: u64,
        #[lua(read_only)]
        patch: u64,
    }

    #[export]
    impl VersionFields {
        #[lua(constructor)]
        fn parse(text: &str) -> Result<Version, semver::Error> {
            Version::parse(text)
        }

        #[lua(operator = "tostring")]
        fn show(this: &Version) -> String {
            this.to_string()
        }

        fn bump(this: &mut Version) {
            this.patch += 1;
        }

        const FIRST: Version = Version::new(1, 0, 0);

        fn sorted(
            this: Version,
            #[lua(default = Self::FIRST)] other: Version,
        ) -> (bool, Version, Version) {
            if this < other { (true, this, other) } else { (false, other, this) }
        }
    }

    #[derive(Struct)]
    #[lua(foreign = "Range<i32>", name = "Interval")]
    struct RangeFields {
        start: i32,
        end: i32,
    }

    #[derive(Struct)]
    #[lua(foreign = "semver::Prerelease")]
    struct Opaque;

    #[derive(Class)]
    #[lua(foreign = "VersionReq")]
    struct Requirement;

    #[export]
    impl Requirement {
        #[lua(constructor)]
        fn parse(text: &str) -> anyhow::Result<VersionReq> {
            Ok(text.parse()?)
        }

        fn best(this: &VersionReq, among: Vec<Version>) -> Option<Version> {
            among.into_iter().filter(|it| this.matches(it)).max()
        }
    }
}

#[derive(Class)]
struct Package {
    version: Version,
    pinned: Option<Version>,
    history: Vec<Version>,
    ports: Range<i32>,
    needs: HashMap<String, Foreign<Version>>,
}

#[export]
impl Package {
    fn newest(&self) -> Option<&Version> {
        self.history.last()
    }
}

#[test]
fn fields_of_described_types_write_through() {
    let mut env = env();
    let (version, history) = (Version::new(1, 0, 0), Vec::new());
    let package = Package { version, pinned: None, history, ports: 0..0, needs: HashMap::new() };
    let package = env.spawn(package).unwrap();
    env.set_global("p", package).unwrap();
    env.exec(
        "p.version.minor = 5
         p.version:bump()
         p.pinned, p.ports, p.needs.lua = p.version, { start = 80 }, Host.Version('5.4.0')
         p.history[1] = Host.Version('0.1.0-beta')
         p.pinned.major, p.history[1].minor, p.ports['end'], p.needs.lua.minor = 2, 9, 90, 5
         fails('read-only', function() p.version.patch = 0 end)
         assert(tostring(p:newest()) == '0.9.0-beta' and p.history[1] ~= Host.Version('0.9.0'))",
    )
    .unwrap();
    let package = env.get(package).unwrap();
    assert_eq!(
        (&package.version, &package.pinned),
        (&Version::new(1, 5, 1), &Some(Version::new(2, 5, 1)))
    );
    assert_eq!((&package.ports, package.needs["lua"].0.minor), (&(80..90), 5));
}

#[test]
fn described_types_are_parameters_and_results() {
    let mut env = env();
    env.register("next", |version: Version| Version::new(version.major + 1, 0, 0)).unwrap();
    env.register("checked", |range: Option<Range<i32>>| Ok(range.filter(|it| !it.is_empty())))
        .unwrap();
    env.exec(
        "local V = Host.Version
         assert(next(V('1.2.3')) == V('2.0.0') and checked({ ['end'] = 1 }).start == 0 and checked() == nil)
         assert(Host.VersionReq('^1'):best({ V('1.1.0'), V('1.3.0'), V('2.0.0') }) == V('1.3.0'))
         fails('unexpected character', V, 'one')
         fails('expected Version, got VersionReq', next, Host.VersionReq('*'))",
    )
    .unwrap();
}

#[test]
fn a_foreign_field_that_the_builder_describes_writes_through() {
    struct Body {
        span: Foreign<Range<u8>>,
    }
    let mut env = env();
    let range =
        TypeDef::structure(Type::structure::<Range<u8>>("Bytes", Some(Range::default), None))
            .property(PropertyDef::field("start", field!(Range<u8>, start)))
            .function(FunctionDef::method("len", |range: &Range<u8>| range.len()));
    env.define(range).unwrap();
    env.define(
        TypeDef::class::<Body>("Body").property(PropertyDef::field("span", field!(Body, span))),
    )
    .unwrap();
    let body = env.spawn(Body { span: Foreign(0..9) }).unwrap();
    env.set_global("b", body).unwrap();
    env.exec("b.span.start = 5; assert(b.span:len() == 4); old = b.span; b.span = { start = 1 }")
        .unwrap();
    assert_eq!(env.get(body).unwrap().span.0.start, 1);
    assert_eq!(env.global::<Foreign<Range<u8>>>("old").unwrap().0, 5..9);
}

#[derive(Class, Default)]
struct Registry {
    label: semver::Prerelease,
    downloads: HashMap<Foreign<Version>, i32>,
}

#[test]
fn described_types_are_constants_defaults_keys_and_parts_of_tuples() {
    let mut env = env();
    let downloads = HashMap::from([(Foreign(Version::new(1, 0, 0)), 7)]);
    env.set_global("registry", Registry { downloads, ..Registry::default() }).unwrap();
    env.exec(
        "local is_older, low, high = Host.Version('2.0.0'):sorted()
         assert(not is_older and low == Host.Version.FIRST and high.major == 2)
         registry.downloads[high] = registry.downloads[low] + 1
         assert(registry.downloads[Host.Version('2.0.0')] == 8)
         fails('expected Prerelease, got table', function() registry.label = {} end)",
    )
    .unwrap();
}
