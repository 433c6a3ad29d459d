//! The derives and attributes of `lua-bridge`. Use them through that crate, which their output
//! names as `::lua_bridge`.
//!
//! Each is a convenience over the public builders `TypeDef`, `PropertyDef` and `FunctionDef`.

#![forbid(unsafe_code)]

// What the passes share.
mod adaptation;
mod errors;
mod model;
mod types;

// The passes, in order. `expand` runs only if the others found no mistake.
mod parse;

mod check;

mod expand;

mod module;

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, Item, ItemFn, parse_macro_input};

use errors::Errors;
use model::Category;

/// Exports a struct whose values scripts copy, and see through views.
///
/// The type must be `Clone`. If it is `Default`, a table of its fields passes for it; if it is
/// `PartialEq`, `==` uses that. Doc comments become the text that editors
/// show, and raw identifiers lose their `r#`. [`macro@export`] adds functions.
///
/// | On | `#[lua(..)]` | Meaning |
/// |---|---|---|
/// | the type | `name = "Name"` | Its name in `Host`. |
/// | | `rename_all = "PascalCase"` | Respells the fields. Also `camelCase`, `snake_case`, `SCREAMING_SNAKE_CASE`, `lowercase` and `UPPERCASE`. |
/// | | `heap_size = path` | A `fn(&Self) -> usize` that says how many bytes its hidden fields hold: see `TypeDef::heap_size`. |
/// | | `instances(Name = Type<A>, ..)` | For a generic type: the instances that scripts see, each by its name. |
/// | | `foreign = "path::Type"` | The struct only lists fields of that other crate's type, which is what gets exported. Its `#[export]` blocks add to that type. |
/// | a field | `name = "Name"` | Its name, which a tuple struct's field needs. |
/// | | `skip` | Hides it. Every other field, private ones too, is exported and must be `Reflect`. |
/// | | `read_only` | Stops scripts from assigning it, or anything inside it. |
///
/// ```
/// use lua_bridge::{Env, Struct};
///
/// #[derive(Struct, Clone, Default)]
/// #[lua(rename_all = "PascalCase")]
/// struct Size { width: u32, height: u32 }
///
/// let mut env = Env::new()?;
/// env.exec("function Area(size) return size.Width * size.Height end")?;
/// assert_eq!(env.call::<u32>("Area", Size { width: 3, height: 4 })?, 12);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[proc_macro_derive(Struct, attributes(lua))]
pub fn derive_struct(input: TokenStream) -> TokenStream {
    let parse = |input: &_, errors: &mut _| parse::record(input, Category::Struct, errors);
    derive(input, parse, check::record, expand::record)
}

/// Exports a struct whose values are objects, with identity and a lifetime.
///
/// It takes the options of [`macro@Struct`], and these:
///
/// | On | `#[lua(..)]` | Meaning |
/// |---|---|---|
/// | the type | `module = "Name"` | The module that its objects bind to. |
/// | | `locate = path` | A `fn(&mut World, u64) -> Option<&mut Self>` that finds objects by id: see `TypeDef::locate`. |
/// | | `locate_shared = path` | Beside `locate`, a `fn(&World, u64) -> Option<&Self>`. |
/// | a field | `base` | The class derives from this field's class. The field itself is no property. |
/// | a delegate | `params(a, b)` | Names its parameters. |
///
/// A class with lifetimes reaches scripts through `Lua::scope`.
///
/// A field of type `Multicast<A>`, `Delegate<A, R>` or `Slot<T>` must be spelled so, not through
/// an alias. It gets a function of its own name and visibility, which takes an `Obj<Self>` and
/// gives the `MulticastRef`, `DelegateRef` or `SlotRef` of that object.
///
/// ```
/// use lua_bridge::{Class, Env};
///
/// #[derive(Class, Default)]
/// struct Actor { hp: i32, #[lua(read_only)] id: i64 }
///
/// #[derive(Class, Default)]
/// struct Guard { #[lua(base)] actor: Actor, alert: bool }
///
/// let mut env = Env::new()?;
/// let guard = env.spawn(Guard::default())?;
/// env.exec("function Heal(actor) actor.hp = 100 end")?;
/// env.run("Heal", guard)?;
/// assert_eq!(env.get(guard)?.actor.hp, 100);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[proc_macro_derive(Class, attributes(lua))]
pub fn derive_class(input: TokenStream) -> TokenStream {
    let parse = |input: &_, errors: &mut _| parse::record(input, Category::Class, errors);
    derive(input, parse, check::record, expand::record)
}

/// Exports an enum without fields. Scripts see its discriminants, and may pass names too.
///
/// The type must be `Clone`.
///
/// | On | `#[lua(..)]` | Meaning |
/// |---|---|---|
/// | the type | `name = "Name"` | Its name in `Host`. |
/// | | `rename_all = "snake_case"` | Respells the variants, as for [`macro@Struct`]. |
/// | a variant | `name = "Name"` | Its name. |
///
/// ```
/// use lua_bridge::{Enum, Env};
///
/// #[derive(Enum, Clone, Debug, PartialEq)]
/// enum Team { Red = 1, Blue }
///
/// let mut env = Env::new()?;
/// assert_eq!(env.eval::<i64>("return Host.Team.Blue")?, 2);
/// assert_eq!(env.eval::<Team>("return 'Red'")?, Team::Red);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[proc_macro_derive(Enum, attributes(lua))]
pub fn derive_enum(input: TokenStream) -> TokenStream {
    derive(input, parse::enumeration, check::enumeration, expand::enumeration)
}

#[doc = include_str!("docs/from_lua.md")]
#[proc_macro_derive(FromLua, attributes(lua))]
pub fn derive_from_lua(input: TokenStream) -> TokenStream {
    derive(input, parse::table, check::table, expand::from_table)
}

#[doc = include_str!("docs/into_lua.md")]
#[proc_macro_derive(IntoLua, attributes(lua))]
pub fn derive_into_lua(input: TokenStream) -> TokenStream {
    derive(input, parse::table, check::table, expand::into_table)
}

/// Exports a function, or the functions and constants of an `impl` block or a trait, to every `Env`.
///
/// | Form | Scripts see |
/// |---|---|
/// | `#[export] impl T` | More members of the class or struct `T`. A type may have many blocks. |
/// | `#[export(instances(T<A>, ..))] impl<X> T<X>` | The same, for each of these instances. |
/// | `#[export] trait T` | The class `Host.T` of `dyn T`, or with `name = "Name"`, `Host.Name`. It takes a class's `heap_size`, and leaves out functions that say `where Self: Sized`. |
/// | `#[export(extend = "Name")] impl T` | More members of the type of that name, wherever it is defined. |
/// | `#[export(library)] impl T` | The table `Host.T`, or with `name = "Name"`, `Host.Name`. |
/// | `#[export] fn f` | `Host.f`, or with `name = "Name"`, `Host.Name`. With `overload`, it shares that name. |
///
/// Each form also takes `rename_all`, as [`macro@Struct`] does, which leaves parameters alone. All
/// but traits and generic blocks take `manual = ident`, which
/// exports nothing, and generates `pub fn ident()` to return the `TypeDef`
/// or `FunctionDef` for explicit registration. Doc comments become the text that editors show.
///
/// ```
/// use lua_bridge::{Env, Struct, export};
///
/// #[derive(Struct, Clone, Copy, Default)]
/// struct Vec2 { x: f64, y: f64 }
///
/// #[export(rename_all = "PascalCase")]
/// impl Vec2 {
///     #[lua(constructor)]
///     fn new(x: f64, #[lua(default = 4.0)] y: f64) -> Self { Self { x, y } }
///
///     #[lua(operator = "mul")]
///     fn scaled(self, by: f64) -> Self { Self::new(self.x * by, self.y * by) }
///
///     fn length(&self) -> f64 { self.x.hypot(self.y) }
/// }
///
/// let mut env = Env::new()?;
/// assert_eq!(env.eval::<f64>("return (Host.Vec2(3) * 2):Length()")?, 10.0);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
///
/// # Members
///
/// Every function and constant of a block is exported, private ones too, unless `#[cfg]` removes
/// it. A function is a method if it takes `self`, or if its first parameter is named `this`. It
/// cannot be generic or `unsafe`. With the `async` feature, an `async fn` is a latent function; it
/// takes none of the roles below, and keeps what it borrows as an `ObjRef` or `ObjMut` does.
///
/// | `#[lua(..)]` | Meaning |
/// |---|---|
/// | `skip` | Hides it. |
/// | `name = "Name"` | Its name. |
/// | `constructor` | It runs when a script calls the type. |
/// | `getter`, `setter` | It computes a property. They pair by name, which a setter's `set_` is no part of. |
/// | `operator = "add"` | It is that metamethod: `add`, `sub`, `mul`, `div`, `idiv`, `mod`, `pow`, `unm`, `band`, `bor`, `bxor`, `bnot`, `shl`, `shr`, `concat`, `len`, `eq`, `lt`, `le`, `call`, `tostring`, `pairs`, `close`, `index` or `newindex`: see `Operator`. Declaring one again overloads it. |
/// | `overload` | It shares its name, or is one of several constructors: see `FunctionDef::overload`. |
/// | `overridable` | A module can override it. |
/// | `overridable, latent` | Its override runs as a task. It returns `Result<()>`. |
///
/// An overridable function has the shape `fn(this: Obj<Self>, lua: &mut Lua, ..) -> Result<R>`.
/// Calling it, from Rust too, runs the object's override if there is one, and else the body.
///
/// # Parameters and results
///
/// Parameters are those of `HostFn`, except that `&mut Lua` may stand anywhere. Beside it no
/// object or struct can be borrowed, `self` included: take an `Obj<T>`, or a struct by value.
///
/// | `#[lua(..)]` | Meaning |
/// |---|---|
/// | `name = "name"` | Its name in messages and editors. Otherwise a leading `_` is dropped. |
/// | `default = expr` | The value that nil or a missing argument selects. It is a `T` for a `&T`, and a literal will do for a `String`. |
/// | `out` | On a `&mut T`: it starts as `T::default()`, and is returned after the result. |
/// | `inout` | Like `out`, but it starts as the argument. |
///
/// A result may be a reference or a `Cow`, also inside an `Option`, `Result`, `Vec`, array or
/// tuple. It is copied, unless it is a string that is `'static`, or that comes from a function
/// which borrows nothing but strings. A method that returns its `&mut self` gives the script the
/// same value back, so calls can be chained.
///
/// A `Result` may have any error that converts into a boxed one. An `impl Iterator` or a boxed
/// iterator becomes an `Iter`; if it may borrow, all its items are copied at once.
///
/// The macro reads types as they are spelled, so an alias cannot stand for `Lua` or a reference.
#[proc_macro_attribute]
pub fn export(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let original = parse_macro_input!(item as Item);
    let mut errors = Errors::default();
    // The item is kept after a mistake, so that its users raise no more errors.
    let mut item = original.clone();
    parse::strip_options(&mut item);
    let generated = match (&original, &mut item) {
        (Item::Impl(original), Item::Impl(item)) => {
            let block = parse::block(arguments.into(), original, &mut errors);
            check::block(&block, &mut errors);
            errors.report().unwrap_or_else(|| {
                expand::split_overridables(&block, item);
                expand::block(&block)
            })
        }
        (Item::Trait(original), _) => {
            let block = parse::trait_block(arguments.into(), original, &mut errors);
            check::block(&block, &mut errors);
            errors.report().unwrap_or_else(|| expand::block(&block))
        }
        (Item::Fn(original), _) => {
            let free = parse::free_function(arguments.into(), original, &mut errors);
            check::function(&free.function, &mut errors);
            errors.report().unwrap_or_else(|| expand::free_function(&free))
        }
        _ => quote! {
            ::core::compile_error!(
                "`#[export]` takes a function, an `impl` block or a trait; a type derives `Struct`, `Class` or `Enum`"
            );
        },
    };
    quote!(#item #generated).into()
}

/// Makes a `cdylib` a module that any Lua 5.4 can `require`. It needs the `module` feature.
///
/// ```text
/// #[lua_bridge::module]
/// fn geometry(lua: &mut Lua, module: Table) -> Result<()> {
///     module.set(lua, "version", "1.0")
/// }
/// ```
///
/// The function runs once in each state. Its table is what `require` returns, and has the library's
/// exports and `Bridge` already. No global is set.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "a.b"` | The name that `require` is given. The default is the function's. |
/// | `builder = expr` | An `EnvBuilder` with the module's options, such as `on_error`. |
#[proc_macro_attribute]
pub fn module(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let generated = module::open_function(arguments.into(), &function);
    let generated = generated.unwrap_or_else(syn::Error::into_compile_error);
    quote!(#function #generated).into()
}

fn derive<Model>(
    input: TokenStream,
    parse: impl Fn(&DeriveInput, &mut Errors) -> Option<Model>,
    check: fn(&Model, &mut Errors),
    expand: fn(&Model) -> proc_macro2::TokenStream,
) -> TokenStream {
    let mut errors = Errors::default();
    let model = parse(&parse_macro_input!(input), &mut errors);
    if let Some(model) = &model {
        check(model, &mut errors);
    }
    errors.report().or_else(|| model.as_ref().map(expand)).unwrap_or_default().into()
}
