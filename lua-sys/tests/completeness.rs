//! Every function and macro of the public headers has a Rust counterpart.

#[path = "support/exports.rs"]
mod exports;

use std::{collections::BTreeSet, fs, path::Path};

const API_HEADERS: [&str; 3] = ["lua.h", "lauxlib.h", "lualib.h"];

fn read(headers: &[&str]) -> String {
    let include = Path::new(env!("LUA_SYS_DEP_LUA_INCLUDE"));
    let read = |name| fs::read_to_string(include.join(name)).unwrap();
    headers.iter().map(read).collect()
}

fn leading_name(text: &str) -> &str {
    let end = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    text.trim_start().split(end).next().unwrap()
}

/// The functions and macros of a header, whatever `#if` they stand under.
fn declared(header: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for line in header.lines().map(str::trim) {
        if let Some(directive) = line.strip_prefix('#') {
            let definition = directive.trim_start().strip_prefix("define");
            // An include guard has nothing after its name.
            let definition = definition.filter(|text| text.trim() != leading_name(text));
            names.extend(definition.map(leading_name));
        } else if ["LUA_API", "LUALIB_API", "LUAMOD_API"].contains(&leading_name(line)) {
            // The name, in parentheses or not, is the last word before the parameters.
            let (head, _) = line.rsplit_once('(').expect(line);
            let mut words = head.rsplit([' ', '\t', '*', '(', ')']);
            names.insert(words.find(|word| !word.is_empty()).expect(line));
        }
    }
    names
}

fn exported() -> BTreeSet<&'static str> {
    let all = [exports::FUNCTIONS, exports::MACROS, exports::CONSTANTS];
    all.concat().into_iter().collect()
}

fn missing(header: &str) -> Vec<&str> {
    let exported = exported();
    let mut names = declared(header);
    names.retain(|name| !exported.contains(name));
    names.into_iter().collect()
}

#[test]
fn no_function_or_macro_of_the_headers_is_missing() {
    assert_eq!(missing(&read(&API_HEADERS)), [""; 0]);
}

#[test]
fn additions_to_the_headers_are_reported() {
    let headers = read(&API_HEADERS)
        + "LUA_API const char *(lua_added) (lua_State *L,\n int n);\n\
           LUALIB_API void *luaL_bare(void);\n\
           #define LUA_ADDED 1\n\
           \t# define lua_macro(L) \\\n lua_gettop(L)\n";
    assert_eq!(missing(&headers), ["LUA_ADDED", "luaL_bare", "lua_added", "lua_macro"]);
}

/// This also shows that the parser overlooks nothing that is exported.
#[test]
fn every_export_comes_from_the_headers() {
    let headers = read(&API_HEADERS) + &read(&["luaconf.h"]);
    let invented: Vec<_> = exported().difference(&declared(&headers)).copied().collect();
    assert_eq!(invented, [""; 0]);
}

#[test]
fn every_function_links() {
    let addresses = std::hint::black_box(exports::ADDRESSES);
    assert!(addresses.iter().all(|address| !address.is_null()));
}
