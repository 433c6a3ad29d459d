//! What a value looks like to a script.

use std::any::TypeId;

/// The type of a parameter, result or property, as an editor should show it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// Any value.
    Any,
    /// `true` or `false`.
    Boolean,
    /// A number with an integer value.
    Integer,
    /// Any number.
    Number,
    /// Text or bytes.
    String,
    /// Any table.
    Table,
    /// Any function.
    Function,
    /// A function for a `for` loop, which gives these values at each step.
    Iterator(Vec<Shape>),
    /// A coroutine.
    Thread,
    /// Any full userdata.
    Userdata,
    /// A light userdata.
    LightUserdata,
    /// Any host object.
    Object,
    /// The host type of this name.
    Named(String),
    /// The host type that describes this Rust type.
    Rust(TypeId),
    /// That, or nil.
    Optional(Box<Shape>),
    /// A sequence of those.
    Array(Box<Shape>),
    /// A table from keys to values.
    Map(Box<Shape>, Box<Shape>),
    /// A table from those to `true`.
    Set(Box<Shape>),
    /// Any number of those.
    Variadic(Box<Shape>),
    /// A multicast delegate with these named parameters.
    Multicast(Vec<(String, Shape)>),
    /// A single delegate with these named parameters, and these results.
    Delegate(Vec<(String, Shape)>, Vec<Shape>),
    /// An array of exactly those, in order.
    Tuple(Vec<Shape>),
}
