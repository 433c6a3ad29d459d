//! Calls the functions of a `FunctionRegistry`.

use std::rc::Rc;

use bevy_reflect::func::args::{ArgInfo, Ownership};
use bevy_reflect::func::{ArgList, DynamicFunction, Return, SignatureInfo};
use bevy_reflect::std_traits::ReflectDefault;
use bevy_reflect::{Type, TypeInfo};

use super::handle::Borrowed;
use super::maker::unregistered;
use super::parts::{self, Boxed, is_core_type};
use super::read::{ValueAt, value_at};
use super::registry::Registry;
use crate::error::{Error, Result};
use crate::object::SELF;
use crate::reflect::FunctionDef;
use crate::value::{ErasedFn, Mode, Shape};
use crate::vm::{Callable, Lua, StackIndex};

/// Splits `game::Player::heal`, or `ai::<impl game::Player>::heal`, into its owner and its name.
fn split(full: &str) -> (&str, &str) {
    let Some((owner, name)) = full.rsplit_once("::").filter(|_| !full.ends_with('>')) else {
        return ("", full);
    };
    let implemented = owner.split_once("<impl ").and_then(|(_, rest)| rest.strip_suffix('>'));
    (implemented.unwrap_or(owner), name)
}

/// Whether a path is that of a type, which may be registered later, rather than of a module.
fn looks_like_type(path: &str) -> bool {
    path.ends_with('>') || split(path).1.starts_with(char::is_uppercase)
}

/// A function that takes its arguments from the stack by itself.
pub(super) fn on_stack(
    name: &str,
    arity: usize,
    result: Shape,
    body: impl Fn(&mut Lua) -> Result<usize> + 'static,
) -> FunctionDef {
    let (params, results) = (vec![(Shape::Any, Mode::In); arity], vec![result]);
    let callable = Callable::on_stack(body);
    let erased = ErasedFn { callable, params, trials: Vec::new(), results, latent: false };
    FunctionDef::from_erased(name.into(), erased)
}

/// `Host.T(value)` converts the value, and `Host.T()` makes the default.
pub(super) fn constructor(registry: &Rc<Registry>, info: &'static TypeInfo) -> FunctionDef {
    let (result, registry) = (registry.shape_of(*info.ty()), registry.clone());
    on_stack("new", 1, result, move |lua| {
        let value = match registry.maker.data::<ReflectDefault>(info) {
            Some(default) if lua.is_nil_at(SELF) => default.default(),
            _ => {
                let at = if lua.is_nil_at(SELF) { lua.push_table(0, 0)? } else { SELF };
                registry.read(lua, *info.ty(), at).map_err(|error| error.in_argument(1))?
            }
        };
        registry.push_owned(lua, value).map(|()| 1)
    })
}

/// One argument of a call.
enum Argument {
    /// A copy. It is written back if it is `&mut`, and was taken from a userdata.
    Copy(Boxed, Option<ValueAt>),
    /// The value of a userdata, borrowed where it is.
    InPlace(ValueAt),
}

struct Function {
    registry: Rc<Registry>,
    function: DynamicFunction<'static>,
    is_method: bool,
}

impl Registry {
    /// The functions that are named after a type, or with no `owner` after none.
    pub fn functions_of(self: &Rc<Self>, owner: Option<&TypeInfo>) -> Vec<FunctionDef> {
        let owner = owner.map(|info| *info.ty());
        let mut all = Vec::new();
        for function in self.functions.read().iter() {
            let Some((prefix, name)) = function.name().map(|full| split(full)) else { continue };
            let named = self.maker.named(prefix).map(|info| *info.ty());
            if named == owner && (owner.is_some() || !looks_like_type(prefix)) {
                all.push(self.describe(name, function.clone(), owner));
            }
        }
        all.sort_by(|a, b| a.name().cmp(b.name()));
        all
    }

    fn describe(
        self: &Rc<Self>,
        name: &str,
        function: DynamicFunction<'static>,
        owner: Option<Type>,
    ) -> FunctionDef {
        let args = function.info().base().args().to_vec();
        let first = args.first().and_then(|arg| self.type_of(arg).ok());
        let is_method = owner.is_some() && first == owner;
        let (params, results) = match function.info().signatures() {
            [only] => self.shapes(only, is_method),
            _ => {
                let any = Shape::Variadic(Shape::Any.into());
                (vec![(any.clone(), Mode::In)], vec![any])
            }
        };
        let function = Function { registry: self.clone(), function, is_method };
        let callable = Callable::on_stack(move |lua| function.call(lua));
        let erased = ErasedFn { callable, params, trials: Vec::new(), results, latent: false };
        let mut def = FunctionDef::from_erased(name.into(), erased);
        def.is_method = is_method;
        for (param, arg) in def.params.iter_mut().zip(&args) {
            param.name = arg.name().unwrap_or_default().into();
        }
        def
    }

    fn shapes(
        &self,
        signature: &SignatureInfo,
        is_method: bool,
    ) -> (Vec<(Shape, Mode)>, Vec<Shape>) {
        let param = |(index, arg): (usize, &ArgInfo)| {
            let is_out = arg.ownership() == Ownership::Mut && !(is_method && index == 0);
            let shape = self.type_of(arg).map_or(Shape::Any, |ty| self.shape_of(ty));
            (shape, if is_out { Mode::InOut } else { Mode::In })
        };
        let result = Some(*signature.return_info().ty()).filter(|ty| !ty.is::<()>());
        let params = signature.args().iter().enumerate().map(param).collect();
        (params, result.into_iter().map(|ty| self.shape_of(ty)).collect())
    }

    /// What editors show for a type. A `Result` is its value or an error, so it could be anything.
    fn shape_of(&self, ty: Type) -> Shape {
        let info =
            self.maker.info(ty).ok().filter(|it| !is_core_type(it, "core::result", "Result"));
        let form = self.known_form(ty.id()).filter(|it| it.is_native());
        form.or(info.map(|it| self.form_of(it))).map_or(Shape::Any, |it| it.ty.shape().clone())
    }

    /// The type of an argument, behind its reference.
    fn type_of(&self, arg: &ArgInfo) -> Result<Type> {
        let prefix = match arg.ownership() {
            Ownership::Owned => return Ok(*arg.ty()),
            Ownership::Ref => "&",
            Ownership::Mut => "&mut ",
        };
        let path = arg.type_path().strip_prefix(prefix).unwrap_or(arg.type_path());
        let found = self.maker.0.read().get_with_type_path(path).map(|it| *it.type_info().ty());
        found.ok_or_else(|| unregistered(path))
    }
}

impl Function {
    /// An overloaded function takes the first signature that fits the arguments.
    fn call(&self, lua: &mut Lua) -> Result<usize> {
        let (signatures, given) = (self.function.info().signatures(), lua.stack_height());
        let mut first_error = None;
        for signature in
            signatures.iter().filter(|it| signatures.len() == 1 || it.arg_count() == given)
        {
            match self.arguments(lua, signature.args()) {
                Ok(arguments) => return self.run(lua, signature.args(), arguments),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error
            .unwrap_or_else(|| Error::conversion(format!("no overload takes {given} arguments"))))
    }

    /// Only one value can be borrowed in place: the first `&mut`, or else the first `&`.
    fn arguments(&self, lua: &mut Lua, args: &[ArgInfo]) -> Result<Vec<Argument>> {
        let (mut types, mut nodes) = (Vec::new(), Vec::new());
        for (arg, position) in args.iter().zip(1..) {
            let ty = self.registry.type_of(arg).map_err(|error| error.in_argument(position))?;
            nodes.push(value_at(lua, StackIndex::new(position)).filter(|it| it.is(ty.id())));
            types.push(ty);
        }
        let borrowed = |ownership| {
            let all = args.iter().zip(&nodes).enumerate();
            all.filter(move |(_, (arg, _))| arg.ownership() == ownership)
                .filter_map(|(index, (_, node))| Some((index, node.as_ref()?)))
        };
        for (index, a) in borrowed(Ownership::Mut) {
            if borrowed(Ownership::Mut).any(|(other, b)| other != index && a.0.is_within(lua, &b.0))
            {
                let error = Error::usage("the same value is passed twice, mutably");
                return Err(error.in_argument(index + 1));
            }
        }
        let in_place =
            borrowed(Ownership::Mut).chain(borrowed(Ownership::Ref)).next().map(|it| it.0);
        let mut arguments = Vec::new();
        for (index, (ty, node)) in types.into_iter().zip(nodes).enumerate() {
            let argument = match node {
                Some(node) if in_place == Some(index) => Ok(Argument::InPlace(node)),
                node => (self.registry.read(lua, ty, StackIndex::new(index + 1)))
                    .map(|copy| Argument::Copy(copy, node)),
            };
            arguments.push(argument.map_err(|error| error.in_argument(index + 1))?);
        }
        Ok(arguments)
    }

    /// Returns the result, and then each `&mut` argument other than `self`.
    fn run(&self, lua: &mut Lua, args: &[ArgInfo], arguments: Vec<Argument>) -> Result<usize> {
        let (mut copies, mut nodes, mut in_place) = (Vec::new(), Vec::new(), None);
        for argument in arguments {
            let (copy, node) = match argument {
                Argument::Copy(copy, node) => (Some(copy), node),
                Argument::InPlace(node) => {
                    (None, Some(in_place.insert((node, copies.len())).0.clone()))
                }
            };
            copies.push(copy);
            nodes.push(node);
        }
        let result = match in_place {
            Some((node, index)) if args[index].ownership() == Ownership::Mut => {
                node.write(lua, |it| self.invoke(args, &mut copies, Some(Borrowed::Writable(it))))
            }
            Some((node, _)) => {
                node.read(lua, |it| self.invoke(args, &mut copies, Some(Borrowed::Shared(it))))
            }
            None => self.invoke(args, &mut copies, None),
        }?;
        let height = lua.stack_height();
        result.into_iter().try_for_each(|result| self.registry.push_owned(lua, result))?;
        for (index, (copy, node)) in copies.into_iter().zip(nodes).enumerate() {
            let is_returned = !(self.is_method && index == 0);
            match (copy, node) {
                _ if args[index].ownership() != Ownership::Mut => {}
                (Some(copy), None) => {
                    let at = StackIndex::new(index + 1);
                    let is_written = self.registry.write_back_native(lua, at, &*copy)?;
                    match is_written {
                        _ if !is_returned => {}
                        true => lua.push_copy(at)?,
                        false => self.registry.push_owned(lua, copy)?,
                    }
                }
                (copy, Some(node)) => {
                    copy.map_or(Ok(()), |copy| node.write(lua, |it| parts::assign(it, copy)))?;
                    if is_returned {
                        lua.push_copy(node.0.at)?;
                    }
                }
                _ => {}
            }
        }
        Ok(lua.stack_height() - height)
    }

    /// `in_place` is the argument that has no copy.
    fn invoke(
        &self,
        args: &[ArgInfo],
        copies: &mut [Option<Boxed>],
        mut in_place: Option<Borrowed>,
    ) -> Result<Option<Boxed>> {
        let mut list = ArgList::new();
        for (arg, copy) in args.iter().zip(copies) {
            if let Some(owned) = copy.take_if(|_| arg.ownership() == Ownership::Owned) {
                list.push_boxed(owned);
                continue;
            }
            match copy.as_deref_mut().map(Borrowed::Writable).or_else(|| in_place.take()) {
                Some(Borrowed::Writable(it)) if arg.ownership() == Ownership::Mut => {
                    list.push_mut(it)
                }
                Some(Borrowed::Writable(it)) => list.push_ref(it),
                Some(Borrowed::Shared(it)) => list.push_ref(it),
                None => {}
            }
        }
        let result = self.function.call(list).map_err(|error| Error::host(error.to_string()))?;
        let result = match result {
            Return::Owned(value) => value,
            Return::Ref(value) => self.registry.maker.copy(value)?,
            Return::Mut(value) => self.registry.maker.copy(value)?,
        };
        Ok(Some(self.unwrap_result(result)?).filter(|result| !result.represents::<()>()))
    }

    /// Turns `Ok` into its value and `Err` into an error, as for any host function.
    fn unwrap_result(&self, result: Boxed) -> Result<Boxed> {
        let info = result.get_represented_type_info();
        let is_result = info.is_some_and(|info| is_core_type(info, "core::result", "Result"));
        let outcome = result.reflect_ref().as_enum().ok().filter(|_| is_result);
        match outcome.and_then(|it| Some((it.variant_name(), it.field_at(0)?))) {
            Some(("Ok", value)) => self.registry.maker.copy(value),
            Some((_, error)) => Err(Error::host(match error.try_downcast_ref::<String>() {
                Some(message) => message.clone(),
                None => format!("{error:?}"),
            })),
            None => Ok(result),
        }
    }
}
