//! Annotations of delegates. Each gets a class of its own, so that its listeners are typed.

use super::Writer;
use super::functions::{ErasedFn, accepts_nil};
use super::shapes::Flow;
use crate::error::Result;
use crate::value::Shape;

const TABLE: &str = "delegate";

impl Writer<'_> {
    /// Declares the class `name` if `shape` is a delegate's, and returns whether it is.
    pub(super) fn describe_delegate(&mut self, name: &str, shape: &Shape) -> Result<bool> {
        let (params, results, base) = match shape {
            Shape::Multicast(params) => (params, &[][..], "Bridge.Multicast"),
            Shape::Delegate(params, results) => (params, &results[..], "Bridge.Delegate"),
            _ => return Ok(false),
        };
        let mut extend = |mut erased: ErasedFn, is_listener: bool| -> Result<ErasedFn> {
            let (inward, outward) = match is_listener {
                true => (Flow::ToScript, Flow::ToHost),
                false => (Flow::ToHost, Flow::ToScript),
            };
            for (name, shape) in params {
                let is_optional = !is_listener && accepts_nil(shape);
                erased.add_param(name, shape, self.annotation(shape, inward)?, is_optional);
            }
            for shape in results {
                erased.add_result(shape, self.annotation(shape, outward)?);
            }
            Ok(erased)
        };
        let method = |doc| ErasedFn::documented(doc).param("self", name);
        let plain = extend(ErasedFn::default(), true)?.as_type();
        let owned = extend(ErasedFn::default().param("owner", "any"), true)?.as_type();
        let taking_listener = |doc, result: Option<&str>| {
            let [plain, owned] = [
                method(doc).param("listener", &plain),
                method(doc)
                    .param("owner", "Bridge.Owner")
                    .param("listener", &format!("string|({owned})")),
            ]
            .map(|erased| result.into_iter().fold(erased, ErasedFn::result));
            plain.overload(&owned)
        };
        let methods = if matches!(shape, Shape::Multicast(_)) {
            let add = "Adds a listener. An owner is held weakly, and passed to the listener first.";
            vec![
                ("Add", taking_listener(add, Some("Bridge.Subscription"))),
                ("Remove", taking_listener("Removes what `Add` added with these arguments.", None)),
                ("Broadcast", extend(method("Calls the listeners in the order added."), false)?),
            ]
        } else {
            let bind = "Sets the listener. An owner is held weakly, and passed to it first.";
            let execute = "Calls the listener. Returns nothing if there is none.";
            vec![
                ("Bind", taking_listener(bind, None)),
                ("Execute", extend(method(execute), false)?),
            ]
        };
        self.out.line(format_args!("do\n---@class {name} : {base}"));
        if matches!(shape, Shape::Multicast(_)) {
            self.out.line("---@operator len: integer");
        }
        self.out.line(format_args!("local {TABLE} = {{}}\n"));
        for (name, erased) in methods {
            erased.declare(&mut self.out, TABLE, name);
        }
        self.out.line("end\n");
        Ok(true)
    }
}
