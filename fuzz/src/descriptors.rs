//! A C descriptor is refused with a status, or gives a type that scripts can use safely.
//!
//! A host answers for its pointers and for members that overlap. So pointers here are valid or
//! null, and each member has a slot of its own, with room for any type described before it.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::any::Any;
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};

use lua_bridge_c::{LB_CLASS, LB_ENUM, LB_LIBRARY, LB_OBJECT, LB_OK, LB_STRUCT};
use lua_bridge_c::{LB_ERROR_CONVERSION, LB_ERROR_DEFINITION, LB_ERROR_LIMIT, LB_ERROR_UNKNOWN};

use super::header::{self, Constant, Function, List, Name, Param, Property, Spawn};
use super::header::{Thunk, Type, Value};
use super::input::Input;

const TYPES: [&str; 3] = ["A", "B", "C"];
const SLOTS: [usize; 3] = [128, 1152, 10368];
const MEMBERS: [&str; 3] = ["a", "b", "c"];
const PLAIN: [&str; 11] =
    ["i32", "bool", "u8", "i16", "u64", "f32", "text", "bytes", "any", "object", "pointer"];

/// Describes three types, and has a script use them. Returns how many were accepted.
pub fn run(data: &[u8]) -> usize {
    let mut host = Host { input: Input(data), level: 0, is_class: false, kept: Vec::new() };
    let (mut env, mut accepted) = (null_mut(), 0);
    let script = include_bytes!("exercise.lua");
    // SAFETY: `host` keeps alive all that the descriptors point to, and outlives the env.
    unsafe {
        assert_eq!(header::lb_open(null(), &mut env), LB_OK);
        for level in 0..TYPES.len() {
            host.level = level;
            let described = host.describe();
            match header::lb_define(env, &described) {
                LB_OK => {
                    accepted += 1;
                    host.spawn(env, &described);
                }
                status => assert!(
                    matches!(
                        status,
                        LB_ERROR_DEFINITION
                            ..=LB_ERROR_LIMIT | LB_ERROR_UNKNOWN | LB_ERROR_CONVERSION
                    ),
                    "{status}"
                ),
            }
        }
        let script = List(script.as_ptr(), script.len());
        assert_eq!(header::lb_exec(env, script, c"exercise".as_ptr(), null_mut(), 0), LB_OK);
        assert_eq!(header::lb_close(env), LB_OK);
    }
    accepted
}

/// Zeroed memory of exactly an object's size, so that a sanitizer sees any access beyond it.
struct Block(*mut u8, Layout);

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `spawn` allocated it with this layout.
        unsafe { dealloc(self.0, self.1) }
    }
}

extern "C" fn succeed(_: *mut c_void, _: *mut c_void, _: *mut c_void, _: *mut c_void) -> i32 {
    LB_OK
}

struct Host<'a> {
    input: Input<'a>,
    /// The index of the type being described.
    level: usize,
    is_class: bool,
    kept: Vec<Box<dyn Any>>,
}

impl Host<'_> {
    /// If the type is a class, makes an object of it, as the global `objectNAME`.
    ///
    /// # Safety
    /// The env is open, and has accepted the type.
    unsafe fn spawn(&mut self, env: *mut c_void, class: &Type) {
        if class.category != LB_CLASS || class.value_size > 1 << 20 || class.value_align > 64 {
            return;
        }
        let layout = Layout::from_size_align(class.value_size.max(1), 64).unwrap();
        let global = CString::new(format!("object{}", TYPES[self.level])).unwrap();
        let mut object = Value { kind: LB_OBJECT, ..Value::default() };
        // SAFETY: the size is not 0, and `kept` holds the block until the env has closed.
        unsafe {
            let address = alloc_zeroed(layout);
            self.kept.push(Box::new(Block(address, layout)));
            let spawn =
                Spawn { size: size_of::<Spawn>(), class: class.name, address, unused: [0; 12] };
            assert_eq!(header::lb_object_new(env, &spawn, &mut object.payload), LB_OK);
            assert_eq!(header::lb_set_global(env, global.as_ptr(), object), LB_OK);
        }
    }

    fn keep<T: 'static>(&mut self, items: Vec<T>) -> List<T> {
        let list = List(items.as_ptr(), items.len());
        self.kept.push(Box::new(items));
        list
    }

    fn list<T: 'static>(&mut self, item: fn(&mut Self, usize) -> T) -> List<T> {
        let items = (0..self.input.below(4)).map(|index| item(self, index)).collect();
        let List(start, len) = self.keep(items);
        List(self.input.mostly(start, &[null()]), len)
    }

    fn name(&mut self, usual: &str) -> Name {
        let odd: [&[u8]; 6] = [b"", b"\xFF", b"a", b"__add", b"Copy", b"i32"];
        let text = CString::new(self.input.mostly(usual.as_bytes(), &odd)).unwrap();
        let start = self.keep(text.into_bytes_with_nul()).0;
        self.input.mostly(start.cast(), &[null()])
    }

    fn size<T>(&mut self) -> usize {
        self.input.mostly(size_of::<T>(), &[0, 1, 7])
    }

    fn offset(&mut self, index: usize) -> usize {
        let slot = index * SLOTS[self.level];
        self.input.mostly(slot, &[slot + 1, slot + 4, 1 << 40, usize::MAX, usize::MAX - 7])
    }

    fn extent(&mut self) -> usize {
        self.input.mostly(4 * SLOTS[self.level], &[0, 1, 7, 8, 16, usize::MAX, usize::MAX - 7])
    }

    fn thunk(&mut self) -> Option<Thunk> {
        self.input.mostly(Some(succeed as Thunk), &[None])
    }

    fn simple_spelling(&mut self) -> &'static str {
        match self.input.below(3) {
            1 if self.level > 0 => self.input.pick(&TYPES[..self.level]),
            _ => self.input.pick(&PLAIN),
        }
    }

    fn spelling(&mut self, depth: usize) -> String {
        match self.input.below(if depth < 3 { 12 } else { 1 }) {
            6 => format!("array<{}>", self.spelling(depth + 1)),
            7 => format!("set<{}>", self.spelling(depth + 1)),
            8 => format!("map<{}, {}>", self.spelling(depth + 1), self.spelling(depth + 1)),
            9 => {
                let count = self.input.mostly("2", &["0", "-1", "", "18446744073709551615"]);
                format!("{}[{count}]", self.simple_spelling())
            }
            10 => format!("object<{}>?", self.input.pick(&TYPES)),
            11 => self.input.pick(&["<", "array<", "map<i32>", "i32?", "[2]", "Missing"]).into(),
            _ => self.simple_spelling().into(),
        }
    }

    fn type_name(&mut self) -> Name {
        let spelling = self.spelling(0);
        self.name(&spelling)
    }

    /// Nil, an integer, a number or no kind at all.
    fn value(&mut self) -> Value {
        let payload = [self.input.pick(&[1, 0, -1, 300, i64::MIN]), 0];
        Value { kind: self.input.mostly(2, &[0, 3, 99]), payload, handle: 0 }
    }

    fn property(&mut self, index: usize) -> Property {
        let has_accessors = self.input.below(8) == 7;
        // The host would have to free what an object's fields own.
        let ty = if self.is_class && !has_accessors {
            let spelling = self.input.pick(&["i32", "u8[2]", "f64", "any", "object", "object<A>?"]);
            self.name(spelling)
        } else {
            self.type_name()
        };
        Property {
            size: self.size::<Property>(),
            name: self.name(MEMBERS[index]),
            ty,
            offset: self.offset(index),
            flags: self.input.mostly(0, &[1, 2, u32::MAX]),
            get: has_accessors.then_some(succeed as Thunk),
            set: self.thunk().filter(|_| has_accessors),
            unused: [0; 3],
        }
    }

    fn param(&mut self, index: usize) -> Param {
        let default = self.value();
        let default = self.keep(vec![default]).0;
        Param {
            size: self.size::<Param>(),
            name: self.name(MEMBERS[index]),
            ty: self.type_name(),
            offset: self.offset(index),
            mode: self.input.pick(&[2, 2, 2, 1, 1, 0, 0, 3, 4, 5]),
            default: self.input.mostly(null(), &[default]),
        }
    }

    fn function(&mut self, index: usize) -> Function {
        let flags = self.input.pick(&[0, 0, 1, 1, 3, 4, 7, 8, 16, 32]);
        Function {
            size: self.size::<Function>(),
            name: self.name(["f", "g", "__add"][index]),
            flags: self.input.mostly(flags, &[2, 9, 17, 48, 64]),
            thunk: self.thunk().filter(|_| flags < 16),
            params: self.list(Self::param),
            params_size: self.extent(),
            unused: [0; 3],
        }
    }

    fn constant(&mut self, index: usize) -> Constant {
        let (size, name) = (self.size::<Constant>(), self.name(["X", "Y", "Z"][index]));
        Constant { size, name, value: self.value(), doc: null() }
    }

    fn describe(&mut self) -> Type {
        let category = self.input.pick(&[LB_STRUCT, LB_STRUCT, LB_LIBRARY, LB_ENUM, LB_CLASS]);
        let category = self.input.mostly(category, &[0, 5, 6, 7, 8, 10, 11]);
        self.is_class = category == LB_CLASS;
        let base = self.input.pick(&TYPES);
        let base = self.name(base);
        Type {
            size: self.size::<Type>(),
            name: self.name(TYPES[self.level]),
            category,
            value_size: if category == LB_ENUM { self.input.below(9) } else { self.extent() },
            value_align: self.input.mostly(0, &[1, 3, 4, 64, 1 << 63]),
            properties: self.list(Self::property),
            functions: self.list(Self::function),
            constants: self.list(Self::constant),
            resolve: 0,
            base: self.input.pick(&[null(), null(), base]),
            base_offset: self.offset(3),
            unused: [0; 16],
        }
    }
}
