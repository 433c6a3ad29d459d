//! Types and overridable functions that are described at run time, as a C host's are.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::mem::offset_of;

use super::*;
use crate::probes::Tracked;

/// The storage of a `T`, of which the bridge learns nothing else.
struct Opaque<T>(PhantomData<T>);

// SAFETY: each method does to a `T` what it says, and its caller promises one.
unsafe impl<T: Clone + Default + 'static> Storage for Opaque<T> {
    fn layout(&self) -> Layout {
        Layout::new::<T>()
    }

    fn needs_destroy(&self) -> bool {
        true
    }

    unsafe fn construct(&self, target: *mut u8) -> bool {
        // SAFETY: `target` is room for a `T`, with the layout given above.
        unsafe { target.cast::<T>().write(T::default()) };
        true
    }

    unsafe fn copy(&self, target: *mut u8, source: *const u8) {
        // SAFETY: `target` is room for a `T`, and `source` is a live one.
        unsafe { target.cast::<T>().write((*source.cast::<T>()).clone()) }
    }

    unsafe fn assign(&self, target: *mut u8, source: *mut u8) {
        // SAFETY: both point to a live `T`.
        unsafe { target.cast::<T>().swap(source.cast()) }
    }

    unsafe fn destroy(&self, value: *mut u8) {
        // SAFETY: `value` is a live `T`, which is not used again.
        unsafe { value.cast::<T>().drop_in_place() }
    }
}

#[derive(Clone, Default)]
struct Item {
    count: i32,
    _tracked: Tracked,
}

type Stock = BTreeMap<i32, Item>;

// SAFETY: the callers promise a `Vec<Item>`, and each method is the `Vec`'s own.
unsafe impl ArrayAccess for Opaque<Vec<Item>> {
    unsafe fn len(&self, array: *const u8) -> usize {
        // SAFETY: `array` is a live `Vec<Item>`.
        unsafe { &*array.cast::<Vec<Item>>() }.len()
    }

    unsafe fn element(&self, array: *mut u8, index: usize) -> *mut u8 {
        // SAFETY: `array` is a live `Vec<Item>`, and `index` is below its length.
        unsafe { (*array.cast::<Vec<Item>>()).as_mut_ptr().add(index).cast() }
    }

    unsafe fn push(&self, array: *mut u8, element: *const u8) -> Result<()> {
        // SAFETY: `array` is a live `Vec<Item>` that nothing borrows, and `element` an `Item`.
        unsafe { (*array.cast::<Vec<Item>>()).push((*element.cast::<Item>()).clone()) };
        Ok(())
    }

    unsafe fn pop(&self, array: *mut u8) {
        // SAFETY: `array` is a live `Vec<Item>` that nothing borrows.
        unsafe { &mut *array.cast::<Vec<Item>>() }.pop();
    }
}

// SAFETY: the callers promise a `Stock`, and each method is the map's own.
unsafe impl MapAccess for Opaque<Stock> {
    unsafe fn len(&self, map: *const u8) -> usize {
        // SAFETY: `map` is a live `Stock`.
        unsafe { &*map.cast::<Stock>() }.len()
    }

    unsafe fn find(&self, map: *mut u8, key: *const u8) -> Option<*mut u8> {
        // SAFETY: `map` is a live `Stock` that nothing borrows, and `key` an `i32`.
        let item = unsafe { (*map.cast::<Stock>()).get_mut(&*key.cast::<i32>()) };
        item.map(|item| std::ptr::from_mut(item).cast())
    }

    unsafe fn insert(&self, map: *mut u8, key: *const u8, value: *const u8) -> Result<()> {
        // SAFETY: `map` is an unborrowed `Stock`, `key` an `i32` and `value` an `Item`.
        unsafe { (*map.cast::<Stock>()).insert(*key.cast(), (*value.cast::<Item>()).clone()) };
        Ok(())
    }

    unsafe fn remove(&self, map: *mut u8, key: *const u8) {
        // SAFETY: `map` is a live `Stock` that nothing borrows, and `key` an `i32`.
        unsafe { (*map.cast::<Stock>()).remove(&*key.cast::<i32>()) };
    }

    unsafe fn each_key(&self, map: *const u8, visit: &mut dyn FnMut(*const u8)) {
        // SAFETY: `map` is a live `Stock`.
        unsafe { &*map.cast::<Stock>() }
            .keys()
            .for_each(|key| visit(std::ptr::from_ref(key).cast()));
    }
}

#[derive(Default)]
struct Chest {
    label: String,
    items: Vec<Item>,
    stock: Stock,
    lid: Option<Box<Item>>,
}

fn opaque<T>() -> Opaque<T> {
    Opaque(PhantomData)
}

/// `open` gives its argument, or fails for 0; `rest` is latent.
fn overridables() -> Result<[FunctionDef; 2]> {
    let this = || ParamDef::new("self", Type::object("Chest", false), Mode::This);
    let number = || ParamDef::new("n", Type::of::<i32>(), Mode::In);
    let open = Signature::new([this(), number(), ParamDef::result(Type::of::<i32>())])?;
    let open = FunctionDef::dynamic_overridable("open", &open, false, |_, params| {
        match *params.get::<i32>(1)? {
            0 => Err(Error::host("locked")),
            n => params.set(2, n),
        }
    })?;
    let rest = Signature::new([this(), number()])?;
    Ok([open, FunctionDef::dynamic_overridable("rest", &rest, true, |_, _| Ok(()))?])
}

fn chest_class(lua: &mut Lua) -> Result<HostType> {
    if let Some(class) = lua.find_type("Chest")? {
        return Ok(class);
    }
    // One type for every attempt, since an attempt may end between the two definitions.
    thread_local!(static ITEM: Type = Type::raw_structure("Item", opaque::<Item>()));
    let item = ITEM.with(Type::clone);
    let [open, rest] = overridables()?;
    // SAFETY: each offset, access and function is for the Rust type that is stored there, and an
    // id is the address of a live chest, or 0.
    let (item, chest) = unsafe {
        let load = |label: *const u8| (*label.cast::<String>()).clone();
        let store = |label: *mut u8, text: String| match text.is_empty() {
            true => Err(Error::host("no label")),
            false => {
                label.cast::<String>().write(text);
                Ok(())
            }
        };
        let label = Type::raw_plain("Label", Shape::String, opaque::<String>(), load, store);
        let items = Type::raw_array(item.clone(), opaque::<Vec<Item>>(), opaque::<Vec<Item>>());
        let stock = Type::raw_map(
            Type::of::<i32>(),
            Some(item.clone()),
            opaque::<Stock>(),
            opaque::<Stock>(),
        );
        let lid = |chest: *mut u8| match &mut (*chest.cast::<Chest>()).lid {
            Some(lid) => (&raw mut **lid).cast(),
            None => std::ptr::null_mut(),
        };
        let chest = TypeDef::raw_class("Chest", Layout::new::<Chest>())
            .property(PropertyDef::at_offset("label", label, offset_of!(Chest, label)))
            .property(PropertyDef::at_offset("items", items, offset_of!(Chest, items)))
            .property(PropertyDef::at_offset("stock", stock, offset_of!(Chest, stock)))
            .property(PropertyDef::projected("lid", item.clone(), lid))
            .locate_raw(|id| std::ptr::with_exposed_provenance_mut(id as usize));
        let count = PropertyDef::at_offset("count", Type::of::<i32>(), offset_of!(Item, count));
        (TypeDef::structure(item).property(count), chest)
    };
    if lua.find_type("Item")?.is_none() {
        lua.define(item)?;
    }
    lua.define(chest.function(open).function(rest))
}

const LOCK: &str = "local M = Class()
    function M:open(n) return n == 1 and 'text' or self.Overridden.open(self, n) + 1 end
    function M:rest(n) self.lid.count = Wait() + n end
    return M";

#[derive(Clone, Copy, PartialEq)]
enum Made {
    Plain,
    Lidless,
    Bound,
    Lost,
}

/// Runs a script that sees a chest as `c`.
fn with_chest(lua: &mut Lua, made: Made, source: &str) -> Result<Value> {
    let mut chest = Chest { lid: (made != Made::Lidless).then(Box::default), ..Chest::default() };
    let (class, script) = (chest_class(lua)?, lua.load(format!("local c = ... {source}"))?);
    let id = if made == Made::Lost { 0 } else { (&raw mut chest).expose_provenance() as u64 };
    lua.set_source("Lock", LOCK)?;
    let options = if made == Made::Bound { Spawn::new().module("Lock") } else { Spawn::new() };
    let object = lua.expose_as(class, id, options)?;
    let result = script.call(lua, object);
    lua.destroy(object).and(result)
}

pub fn described() -> Vec<Operation> {
    use Made::*;
    host! { |lua, s|
        "raw_plain": with_chest(lua, Plain, "c.label = 'gold' return #c.label") => Gives("4");
        "raw_plain: refused": with_chest(lua, Plain, "c.label = ''") => Fails(Host, "no label");
        "raw_structure": with_chest(lua, Plain, "c.lid = { count = 2 } return c.lid:Copy().count")
            => Gives("2");
        "raw_structure: bad field": with_chest(lua, Plain, "c.lid = { count = {} }") => MISMATCH;
        "raw_array": with_chest(
            lua, Plain, "c.items = { {}, { count = 3 } } c.items[3] = c.items[2] return c.items[3].count",
        ) => Gives("3");
        "raw_array: bad element": with_chest(lua, Plain, "c.items = { {}, 1 }") => MISMATCH;
        "raw_map": with_chest(
            lua, Plain, "c.stock = { {}, { count = 5 } } c.stock[1] = nil for _, v in pairs(c.stock) do return v.count end",
        ) => Gives("5");
        "raw_map: bad key": with_chest(lua, Plain, "c.stock = { {}, x = {} }") => MISMATCH;
        "projected": with_chest(lua, Plain, "c.lid.count = 6 return c.lid.count") => Gives("6");
        "projected: null": with_chest(lua, Lidless, "return c.lid == nil") => Gives("true");
        "locate_raw: null": with_chest(lua, Lost, "return c.label") => RELEASED;
        "dynamic_overridable: native": with_chest(lua, Plain, "return c:open(7)") => Gives("7");
        "dynamic_overridable: overridden": with_chest(lua, Bound, "return Host.Chest.open(c, 7)")
            => Gives("8");
        "dynamic_overridable: fails": with_chest(lua, Bound, "return Host.Chest.open(c, 0)")
            => Fails(Host, "locked");
        "dynamic_overridable: bad result": with_chest(lua, Bound, "return Host.Chest.open(c, 1)")
            => MISMATCH;
        "dynamic_overridable: latent":
            with_chest(lua, Bound, "Host.Chest.rest(c, 1) Finish(2) return c.lid.count") => Gives("3");
    }
}
