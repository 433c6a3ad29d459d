//! What `parse` makes of the user's item, for `check` and `expand`.

mod table;

pub use table::*;

use syn::{Attribute, Expr, Ident, Item, LitStr, Member, Signature, Type, Visibility};

/// The lines of a doc comment, each a literal or a macro call that gives one.
pub type Doc = Vec<Expr>;

#[derive(Clone, Copy, PartialEq)]
pub enum Category {
    Struct,
    Class,
}

/// A struct that derives `Struct` or `Class`.
pub struct Record {
    pub category: Category,
    pub ident: Ident,
    pub subject: Subject,
    /// The name that scripts see. Like every name here, it has the span that it came from.
    pub name: LitStr,
    pub doc: Doc,
    pub module: Option<LitStr>,
    pub locate: Option<Expr>,
    pub locate_shared: Option<Expr>,
    pub heap_size: Option<Expr>,
    /// The fields marked `base`, with their types. More than one is a mistake.
    pub bases: Vec<(Member, Type)>,
    pub fields: Vec<Field>,
}

/// The type that a [`Record`] describes.
pub enum Subject {
    /// The struct itself.
    Own,
    /// Some instances of it, each with its name.
    Generic(Vec<(LitStr, Instance)>),
    /// The struct, with any lifetimes. It has this many.
    Borrowing(usize),
    /// Another crate's type.
    Foreign(Box<Type>),
}

/// A generic type with its arguments.
pub struct Instance {
    pub ty: Type,
    /// Items that give each generic parameter's name its argument.
    pub aliases: Vec<Item>,
}

pub struct Field {
    pub member: Member,
    pub vis: Visibility,
    pub ty: Type,
    pub name: LitStr,
    pub doc: Doc,
    pub read_only: bool,
    /// The names of a delegate's parameters.
    pub params: Option<Vec<LitStr>>,
}

pub struct Enum {
    pub ident: Ident,
    pub name: LitStr,
    pub doc: Doc,
    /// Whether its `repr` allows values that are no Lua integers.
    pub is_wide: bool,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub ident: Ident,
    pub name: LitStr,
    pub doc: Doc,
}

/// An exported `impl` block.
pub struct Block {
    pub self_ty: Type,
    /// Empty unless the block is generic.
    pub instances: Vec<Instance>,
    pub target: Target,
    pub doc: Doc,
    pub manual: Option<Ident>,
    /// Each with its position among the block's items.
    pub functions: Vec<(usize, Function)>,
    pub constants: Vec<Constant>,
}

/// Where the members of a [`Block`] go.
pub enum Target {
    SelfType,
    Library(LitStr),
    Named(LitStr),
    /// The class of a trait's objects, with its name and its `heap_size`.
    Trait(LitStr, Option<Box<Expr>>),
}

pub struct Constant {
    pub ident: Ident,
    pub ty: Type,
    pub name: LitStr,
    pub doc: Doc,
    pub cfgs: Vec<Attribute>,
}

/// An exported function outside any `impl` block.
pub struct FreeFunction {
    pub function: Function,
    pub manual: Option<Ident>,
}

pub struct Function {
    pub sig: Signature,
    pub name: LitStr,
    pub doc: Doc,
    pub cfgs: Vec<Attribute>,
    pub role: Role,
    /// The word `overload`, if it is there.
    pub overload: Option<Ident>,
    /// Whether it returns a `&mut` of the type that it takes as `&mut self`, bare or in a `Result` or
    /// an `Option`.
    pub returns_receiver: bool,
    /// One for each input of `sig`.
    pub params: Vec<Param>,
}

pub enum Role {
    Plain,
    Constructor,
    Getter,
    Setter,
    /// Holds the metamethod's name, without `__`.
    Operator(LitStr),
    Overridable {
        latent: bool,
    },
}

pub struct Param {
    pub name: LitStr,
    pub ty: Type,
    pub passing: Passing,
    /// Whether it is the receiver, or a first parameter named `this`.
    pub is_self: bool,
    pub default: Option<Expr>,
}

/// How an argument reaches the function.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    /// `&mut Lua`, which scripts do not see.
    Token,
    Owned,
    /// A string that is borrowed from the argument.
    Text,
    /// A borrowed object or struct.
    Borrowed,
    /// A borrowed object whose type has lifetimes.
    Lent,
    Out,
    InOut,
}

impl Block {
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().map(|(_, function)| function)
    }
}

impl Function {
    /// The parameters that scripts see, `self` included.
    pub fn positional(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().filter(|param| param.passing != Passing::Token)
    }

    /// The parameters that scripts see, without `self`.
    pub fn arguments(&self) -> impl Iterator<Item = &Param> {
        self.positional().filter(|param| !param.is_self)
    }

    pub fn is_method(&self) -> bool {
        self.params.iter().any(|param| param.is_self)
    }

    pub fn result(&self) -> Option<&Type> {
        match &self.sig.output {
            syn::ReturnType::Default => None,
            syn::ReturnType::Type(_, ty) => Some(ty),
        }
    }
}

impl Param {
    pub fn is_out(&self) -> bool {
        matches!(self.passing, Passing::Out | Passing::InOut)
    }
}

/// Each metamethod's name, without `__`, and its variant of `lua_bridge::Operator`.
#[rustfmt::skip]
pub const OPERATORS: &[(&str, &str)] = &[
    ("add", "Add"), ("sub", "Sub"), ("mul", "Mul"), ("div", "Div"), ("idiv", "IntDiv"),
    ("mod", "Mod"), ("pow", "Pow"), ("unm", "Neg"), ("band", "BitAnd"), ("bor", "BitOr"),
    ("bxor", "BitXor"), ("bnot", "BitNot"), ("shl", "Shl"), ("shr", "Shr"), ("concat", "Concat"),
    ("len", "Len"), ("eq", "Eq"), ("lt", "Lt"), ("le", "Le"), ("call", "Call"),
    ("tostring", "ToString"), ("index", "Index"), ("newindex", "NewIndex"), ("pairs", "Pairs"),
    ("close", "Close"),
];

/// The operators that have no second operand, and so no overloads.
pub const UNARY: &[&str] = &["unm", "bnot", "len", "tostring", "pairs", "close"];

/// The variant of `lua_bridge::Operator` for a metamethod's name.
pub fn operator_variant(name: &LitStr) -> Option<Ident> {
    let found = OPERATORS.iter().find(|operator| operator.0 == name.value())?;
    Some(Ident::new(found.1, name.span()))
}
