//! Annotations of delegates. Each gets a class of its own, so that its listeners are typed.

use super::Generator;
use super::functions::{FunctionStub, accepts_nil};
use super::shapes::Flow;
use crate::error::Result;
use crate::value::Shape;

impl Generator<'_> {
    /// Declares the class `name` if `shape` is a delegate's, and returns whether it is.
    pub(super) fn describe_delegate(&mut self, name: &str, shape: &Shape) -> Result<bool> {
        let (params, results, base) = match shape {
            Shape::Multicast(params) => (params, &[][..], "Bridge.Multicast"),
            Shape::Delegate(params, results) => (params, &results[..], "Bridge.Delegate"),
            _ => return Ok(false),
        };
        // Adds the delegate's parameters and results to a listener, or to a method that calls one.
        let mut extend = |mut stub: FunctionStub, is_listener: bool| -> Result<FunctionStub> {
            let (inward, outward) = match is_listener {
                true => (Flow::ToScript, Flow::ToHost),
                false => (Flow::ToHost, Flow::ToScript),
            };
            for (name, shape) in params {
                let is_optional = !is_listener && accepts_nil(shape);
                stub.add_param(name, shape, self.annotation(shape, inward)?, is_optional);
            }
            for shape in results {
                stub.add_result(shape, self.annotation(shape, outward)?);
            }
            Ok(stub)
        };
        let method = |doc| FunctionStub::documented(doc).param("self", name);
        let plain = extend(FunctionStub::default(), true)?.as_type();
        let owned = extend(FunctionStub::default().param("owner", "any"), true)?.as_type();
        let owned = format!("string|({owned})");
        let with_listener = |doc, result: Option<&str>| {
            let stub = || result.into_iter().fold(method(doc), FunctionStub::result);
            let with_owner = stub().param("owner", "Bridge.Owner").param("listener", &owned);
            stub().param("listener", &plain).overload(&with_owner)
        };
        let is_multicast = matches!(shape, Shape::Multicast(_));
        let methods = if is_multicast {
            let add = "Adds a listener. An owner is held weakly, and passed to the listener first.";
            vec![
                ("Add", with_listener(add, Some("Bridge.Subscription"))),
                ("Remove", with_listener("Removes what `Add` added with these arguments.", None)),
                ("Broadcast", extend(method("Calls the listeners in the order added."), false)?),
            ]
        } else {
            let bind = "Sets the listener. An owner is held weakly, and passed to it first.";
            let execute = "Calls the listener. Returns nothing if there is none.";
            vec![("Bind", with_listener(bind, None)), ("Execute", extend(method(execute), false)?)]
        };
        self.out.line(format_args!("do\n---@class {name} : {base}"));
        if is_multicast {
            self.out.line("---@operator len: integer");
        }
        self.out.line("local delegate = {}\n");
        for (name, stub) in methods {
            stub.declare(&mut self.out, "delegate", name);
        }
        self.out.line("end\n");
        Ok(true)
    }
}
