//! The standard library's types, tuples in tables, nulls, and compiling without running.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::{CStr, CString, OsStr, OsString};
use std::fmt::Debug;
use std::num::{NonZero, Wrapping};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use lua_bridge::{
    Chunk, Class, Env, ErrorKind, FromLua, Function, IntoLua, LightUserdata, Obj, Reflect, Result,
    Struct, Value, Variadic,
};

use crate::env;

/// Checks what a script sees of a value as `v`, and that it comes back the same, from a global and
/// through a host function.
#[track_caller]
pub fn crosses<T: FromLua + IntoLua + Clone + PartialEq + Debug + 'static>(value: T, seen: &str) {
    let mut env = env();
    env.set_global("v", value.clone()).unwrap();
    assert!(env.eval::<bool>(format!("return {seen}")).unwrap(), "{seen}");
    assert_eq!(env.global::<T>("v").unwrap(), value);
    env.register("same", |value: T| value).unwrap();
    assert_eq!(env.eval::<T>("return (same(v))").unwrap(), value);
    assert_eq!(env.stack_height(), 0);
}

/// Converts a Lua expression, in which `null` is null.
pub fn read<T: FromLua>(expression: &str) -> Result<T> {
    let mut env = env();
    env.set_global("null", Value::NULL)?;
    let value: Value = env.eval(format!("return {expression}"))?;
    let outcome = env.convert(value);
    assert_eq!(env.stack_height(), 0);
    outcome
}

#[track_caller]
pub fn refusal<T: FromLua + Debug>(expression: &str) -> String {
    read::<T>(expression).unwrap_err().to_string()
}

#[test]
fn a_char_is_a_string_of_one_character() {
    crosses('é', "v == 'é'");
    crosses('\0', "v == '\\0'");
    assert_eq!(refusal::<char>("''"), "expected one character, got a string of 0");
    assert_eq!(refusal::<char>("'éa'"), "expected one character, got a string of 2");
    assert_eq!(refusal::<char>("65"), "expected string, got number");
    assert!(refusal::<char>("'\\255'").contains("UTF-8"));
}

#[test]
fn every_owner_of_a_string_is_a_string() {
    let seen = "v == 'a/é'";
    crosses(Box::<str>::from("a/é"), seen);
    crosses(Rc::<str>::from("a/é"), seen);
    crosses(Arc::<str>::from("a/é"), seen);
    crosses(Cow::from("a/é"), seen);
    crosses(PathBuf::from("a/é"), seen);
    crosses(Box::<Path>::from(Path::new("a/é")), seen);
    crosses(OsString::from("a/é"), seen);
    crosses(Box::<OsStr>::from(OsStr::new("a/é")), seen);
    crosses(c"a/é".to_owned(), seen);
    crosses(Box::<CStr>::from(c"a/é"), seen);
    assert_eq!(read::<Cow<Path>>("'a'").unwrap(), Path::new("a"));
    assert_eq!(read::<Cow<OsStr>>("'a'").unwrap(), OsStr::new("a"));
    assert!(refusal::<Rc<str>>("'\\255'").contains("UTF-8"));
    assert_eq!(refusal::<PathBuf>("1"), "expected string, got number");
    assert_eq!(refusal::<CString>("'ab\\0'"), "a C string cannot hold the NUL at byte 3");
}

#[test]
fn the_compiler_still_infers_what_it_did() -> Result<()> {
    let mut env = env();
    // A second `Cow` that is `IntoLua` would make these ambiguous.
    assert_eq!(env.convert::<String>(Cow::Owned(String::from("a")))?, "a");
    assert_eq!(env.convert::<Vec<String>>(vec![Some(Cow::Owned(String::from("a")))])?, ["a"]);
    fn through<T: FromLua + IntoLua>(env: &mut Env, all: Vec<Option<T>>) -> Result<Vec<Box<T>>> {
        env.convert(all)
    }
    assert_eq!(through(&mut env, vec![Some(1)])?, [Box::new(1)]);
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_path_is_any_bytes_on_unix() {
    use std::os::unix::ffi::OsStrExt;
    crosses(PathBuf::from(OsStr::from_bytes(b"\xff\0")), "v == '\\255\\0'");
}

#[test]
fn paths_and_c_strings_are_borrowed_from_arguments() -> Result<()> {
    let mut env = env();
    env.register("join", |a: &Path, b: Option<&OsStr>| a.join(b.unwrap_or("none".as_ref())))?;
    env.register("size", |text: &CStr, more: Option<&CStr>| {
        text.to_bytes_with_nul().len() + more.map_or(0, CStr::count_bytes)
    })?;
    fn stem(path: &Path) -> Option<&OsStr> {
        path.file_stem()
    }
    env.register("stem", stem)?;
    env.exec(
        "assert(join('', 'b') == 'b' and join('') == 'none' and stem('a/b.lua') == 'b')
         assert(size('') == 1 and size(('x'):rep(100), 'ab') == 103)
         fails('argument #1: expected string, got number', join, 1)
         fails('argument #2: a C string cannot hold the NUL at byte 2', size, '', 'a\\0')",
    )
}

#[test]
fn a_non_zero_integer_refuses_zero() -> Result<()> {
    crosses(NonZero::new(-3_i8).unwrap(), "v == -3");
    crosses(NonZero::new(7_usize), "v == 7");
    assert!(refusal::<NonZero<u8>>("256").contains("out of range"));
    let mut env = env();
    env.register("take", |_: NonZero<u32>| NonZero::<u64>::MAX)?;
    env.exec("fails('expected a non-zero u32, got 0', take, 0) fails('out of range', take, 1)")
}

#[test]
fn a_wrapping_u64_keeps_its_bits() {
    crosses(Wrapping(u64::MAX), "v == -1");
    crosses(Wrapping(0xcbf2_9ce4_8422_2325_u64), "v == 0xcbf29ce484222325");
    crosses(Wrapping(u32::MAX), "v == 0xffffffff");
    assert!(refusal::<Wrapping<u64>>("0.5").contains("fraction"));
    assert!(refusal::<Wrapping<u8>>("256").contains("out of range"));
}

#[test]
fn a_duration_is_seconds() -> Result<()> {
    crosses(Duration::from_millis(1500), "v == 1.5");
    crosses(Duration::from_nanos(1), "v == 1e-9");
    assert_eq!(read::<Duration>("math.maxinteger")?.as_secs(), i64::MAX as u64);
    assert_eq!(read::<Duration>("-0.0")?, Duration::ZERO);
    let mut env = env();
    env.register("wait", |_: Duration| ())?;
    env.exec(
        "for text, value in pairs {
           ['cannot be negative, got -1'] = -1, ['negative, got -1e-300'] = -1e-300,
           ['cannot be NaN'] = 0/0, ['inf seconds is too large'] = 1/0,
           ['1e20 seconds is too large'] = 1e20, ['a number of seconds, got string'] = '1',
         } do fails(text, function() wait(value) end) end",
    )
}

#[derive(Class)]
#[lua(name = "StandardJob")]
struct Job {
    mark: char,
    path: PathBuf,
    label: Arc<str>,
    timeout: Option<Duration>,
    tries: NonZero<u8>,
    hash: Wrapping<u64>,
    names: Vec<CString>,
    corner: Option<Corner>,
}

#[derive(Struct, Clone, Default, Debug, PartialEq)]
#[lua(name = "StandardCorner")]
struct Corner {
    x: i32,
}

fn spawn_job(env: &mut Env) -> Result<Obj<Job>> {
    let job = env.spawn(Job {
        mark: 'a',
        path: PathBuf::new(),
        label: "".into(),
        timeout: Some(Duration::ZERO),
        tries: NonZero::<u8>::MIN,
        hash: Wrapping(0),
        names: vec![],
        corner: Some(Corner::default()),
    })?;
    env.set_global("job", job).map(|()| job)
}

#[test]
fn they_are_properties() -> Result<()> {
    let mut env = env();
    let job = spawn_job(&mut env)?;
    env.exec(
        "job.mark, job.path, job.label, job.timeout, job.hash = 'é', 'a/b', 'hi', 0.25, -1
         job.names[1] = 'c'
         fails('non-zero', function() job.tries = 0 end)
         assert(job.tries == 1 and job.path == 'a/b' and job.timeout == 0.25)",
    )?;
    let job = env.get(job)?;
    assert_eq!((job.mark, &*job.label, job.hash.0), ('é', "hi", u64::MAX));
    assert_eq!(job.names, [c"c".to_owned()]);
    Ok(())
}

#[test]
fn stored_strings_count_against_the_memory_limit() -> Result<()> {
    assert_eq!((PathBuf::from("abc").heap_size(), Rc::<str>::from("ab").heap_size()), (3, 2));
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    spawn_job(&mut env)?;
    let fill = "local s = ('x'):rep(1 << 16) for i = 1, 100 do job.names[i] = s end";
    assert_eq!(env.exec(fill).unwrap_err().kind(), ErrorKind::Memory);
    let copies = "local s, t = ('x'):rep(1 << 16), {} for i = 1, 100 do t[i] = s end return t";
    let mut env = Env::builder().memory_limit(1 << 20).build()?;
    assert_eq!(env.eval::<Vec<PathBuf>>(copies).unwrap_err().kind(), ErrorKind::Memory);
    Ok(())
}

#[test]
fn a_tuple_in_a_container_is_an_array() -> Result<()> {
    crosses(vec![(1, 'a'), (2, 'b')], "#v == 2 and #v[2] == 2 and v[2][2] == 'b'");
    crosses([((1, 2), (true,))], "v[1][1][2] == 2 and v[1][2][1]");
    crosses(VecDeque::from([Some((1, 2))]), "v[1][2] == 2");
    crosses(HashMap::from([('k', Box::new((1, 2.5)))]), "v.k[2] == 2.5");
    crosses(BTreeMap::from([(1, (None::<u8>, 2, None::<u8>))]), "v[1][2] == 2 and v[1][3] == nil");
    let mut env = env();
    let table = env.create_array([(1, 2)])?;
    assert_eq!(env.convert::<Vec<[u8; 2]>>(table)?, [[1, 2]]);
    let error = env.convert::<Value>(vec![(1, u64::MAX)]).unwrap_err();
    assert!(error.to_string().starts_with("[1][2]: "), "{error}");
    Ok(())
}

#[test]
fn the_length_of_a_tuple_is_checked() {
    let refusal = refusal::<Vec<(u8, bool)>>;
    assert_eq!(refusal("{ { 1 } }"), "[1]: expected 2 elements, got 1");
    assert_eq!(refusal("{ { 1, true, 3 } }"), "[1]: expected 2 elements, got 3");
    assert_eq!(refusal("{ { 1, 2 } }"), "[1][2]: expected bool, got number");
    assert_eq!(refusal("{ 1, true }"), "[1]: expected array, got number");
    assert!(refusal("{ { 1, true, n = 2 } }").contains("a table with the key"));
}

#[test]
fn null_is_none_for_every_option() -> Result<()> {
    #[derive(FromLua, Debug, PartialEq)]
    struct Fields {
        name: Option<String>,
        pair: Option<(u8, u8)>,
        #[lua(default = 7)]
        count: u8,
    }
    let fields = read::<Fields>("{ name = null, pair = null, count = null }")?;
    assert_eq!(fields, Fields { name: None, pair: None, count: 7 });
    assert_eq!(read::<Vec<Option<u8>>>("{ 1, null }")?, [Some(1), None]);

    let mut env = env();
    assert_eq!(Option::<String>::from_lua(Value::NULL, &mut env)?, None);
    let job = spawn_job(&mut env)?;
    env.set_global("null", Value::NULL)?;
    env.register("scalars", |a: Option<i32>, b: Option<bool>, c: Option<&str>| {
        a.is_none() && b.is_none() && c.is_none()
    })?;
    env.register("handles", |a: Option<Function>, b: Option<Obj<Job>>, c: Option<Corner>| {
        a.is_none() && b.is_none() && c.is_none()
    })?;
    env.register("borrows", |a: Option<&Job>, b: Option<&mut Corner>| a.is_none() && b.is_none())?;
    env.register("rest", |all: Variadic<Option<Vec<u8>>>| all.0 == [None, None])?;
    env.register("needs", |_: String| ())?;
    env.exec(
        "assert(scalars(null, null, null) and handles(null, null, null))
         assert(borrows(null, null) and rest(null, null))
         fails('expected string, got light userdata', needs, null)
         job.timeout, job.corner = null, null",
    )?;
    assert_eq!((env.get(job)?.timeout, &env.get(job)?.corner), (None, &None));
    Ok(())
}

#[test]
fn a_type_that_accepts_null_still_gets_it() -> Result<()> {
    assert_eq!(read::<Option<Value>>("null")?, Some(Value::NULL));
    assert_eq!(read::<Option<LightUserdata>>("null")?, Some(LightUserdata(std::ptr::null_mut())));
    let pointer = LightUserdata(std::ptr::dangling_mut());
    assert_eq!(env().convert::<Option<u8>>(pointer).unwrap_err().kind(), ErrorKind::Conversion);
    Ok(())
}

#[test]
fn compiling_gives_bytecode_and_runs_nothing() -> Result<()> {
    let mut env = env();
    let chunk = Chunk::new("local secret = 1 ran = secret").name("boss.lua");
    let (full, stripped) = (env.compile(chunk.clone(), false)?, env.compile(chunk.clone(), true)?);
    assert_eq!(env.global::<Value>("ran")?, Value::Nil);
    let has = |bytes: &[u8], text: &str| bytes.windows(text.len()).any(|it| it == text.as_bytes());
    assert!(has(&full, "secret") && has(&full, "boss.lua"));
    assert!(
        stripped.starts_with(b"\x1bLua") && !has(&stripped, "secret") && !has(&stripped, "boss")
    );
    assert!(env.exec(full).unwrap_err().to_string().contains("binary"));
    assert_eq!(env.compile("return return", true).unwrap_err().kind(), ErrorKind::Syntax);
    let confined = chunk.environment(&env.create_table()?);
    assert_eq!(env.compile(confined, true).unwrap_err().kind(), ErrorKind::Usage);
    Ok(())
}

#[test]
fn only_code_that_ends_too_soon_is_incomplete() -> Result<()> {
    let mut env = env();
    for code in ["if x then", "f(1,", "x = {\n1,", "s = [[a", "--[[ a", "x =", "return 1 +"] {
        assert!(env.is_incomplete(code)?, "{code}");
    }
    for code in
        ["", "error('near <eof>')", "x = = 1", "end", "x 'a' = 'near <eof>'", "goto a", "break"]
    {
        assert!(!env.is_incomplete(code)?, "{code}");
    }
    Ok(())
}
