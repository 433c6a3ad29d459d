//! Builds the one metatable of each class, struct and container.

use std::cell::RefCell;
use std::rc::Rc;

use super::meta::Meta;
use super::{KEY, MetaRef, SELF, containers};
use crate::error::{Error, Result};
use crate::reflect::{Category, Kind, Member, Operator, Type, TypeDef};
use crate::value::IntoLua;
use crate::vm::{At, Lua, Seal, StackIndex, entry};

impl Lua {
    pub(super) fn create_meta(
        &mut self,
        def: TypeDef,
        base: Option<(MetaRef, usize)>,
    ) -> Result<MetaRef> {
        let is_flat =
            def.resolver.is_none() && !def.stored_fields().any(|(_, ty, _)| ty.has_views());
        self.build_meta(Some(def.category()), def, base, is_flat)
    }

    pub(super) fn create_container_meta(&mut self, ty: &Type) -> Result<MetaRef> {
        let parts = match ty.kind() {
            Kind::Array(element, _) => [Some(element), None],
            Kind::Map(key, value, _) => [Some(key), value.as_ref()],
            _ => return Err(Error::definition(format!("{ty:?} is not a container"))),
        };
        parts.into_iter().flatten().chain([ty]).try_for_each(Type::check_layout)?;
        let is_flat = !parts.into_iter().flatten().any(Type::has_views);
        self.build_meta(None, TypeDef::structure(ty.clone()), None, is_flat)
    }

    fn build_meta(
        &mut self,
        category: Option<Category>,
        def: TypeDef,
        base: Option<(MetaRef, usize)>,
        is_flat: bool,
    ) -> Result<MetaRef> {
        let mut lua = self.guard();
        let metatable = lua.push_hidden_metatable(def.name())?;
        let members = lua.push_table(0, 0)?;
        let needs_destroy = def.value_type.as_ref().is_some_and(|ty| ty.storage().needs_destroy());
        if needs_destroy {
            lua.set_box_finalizer(metatable)?;
        }
        match category {
            Some(Category::Class) => lua.fill_class_metatable(metatable, members)?,
            Some(Category::Struct) => lua.fill_struct_metatable(metatable, members)?,
            None => containers::fill_metatable(&mut lua, metatable)?,
            Some(_) => {}
        }
        let ancestors: Vec<_> = base.iter().flat_map(|(base, _)| base.lineage()).collect();
        for (ancestor, _) in ancestors.into_iter().rev() {
            lua.install_operators(metatable, &ancestor.name, &ancestor.def())?;
        }
        lua.install_operators(metatable, def.name(), &def)?;
        let (members, kind) = (lua.make_ref(members)?, lua.register_kind(metatable)?);
        let meta = Meta {
            key: def.key,
            kind,
            seal: lua.seal_of(kind).unwrap_or(Seal::NONE),
            name: def.name().into(),
            category,
            layout: def.layout,
            value_type: def.value_type.clone(),
            base,
            is_flat,
            needs_destroy,
            members,
            own_members: Default::default(),
            heap_fields: Default::default(),
            def: RefCell::new(Rc::new(def)),
            props: Default::default(),
            hidden_props: Default::default(),
            table: Default::default(),
            free_box: Default::default(),
        };
        if matches!(category, Some(Category::Class | Category::Struct)) {
            lua.enable_shortcuts(metatable, &meta, None);
        }
        // A finalizer may have registered the type meanwhile, with its members.
        let meta = lua.keep_meta(meta);
        if meta.kind == kind {
            add_members(meta, &meta.def());
        }
        Ok(meta)
    }

    /// Adds members to a type that is in use already.
    pub(super) fn extend_meta(&mut self, meta: MetaRef, extension: &TypeDef) -> Result<()> {
        let merged = meta.def().merged(extension)?;
        if meta.category != Some(Category::Class) && extension.stored_fields().next().is_some() {
            return Err(Error::definition("only a class can gain fields once it is defined")
                .context(&meta.name));
        }
        let mut lua = self.guard();
        for heir in lua.heirs_of(meta) {
            lua.guard().refresh_heir(heir, meta, extension)?;
        }
        if let Some(table) = meta.table.get() {
            lua.push_metatable(table.at())?;
            let metatable = lua.top();
            lua.install_constructor(metatable, &merged)?;
        }
        add_members(meta, extension);
        drop(meta.def.replace(Rc::new(merged)));
        Ok(())
    }

    /// Gives a type the operators of an extension of itself or an ancestor, and makes it forget
    /// what it found under the names that the extension takes.
    fn refresh_heir(&mut self, heir: MetaRef, target: MetaRef, extension: &TypeDef) -> Result<()> {
        let metatable = self.push_kind_metatable(heir.kind)?;
        let nearer: Vec<_> = heir.lineage().take_while(|(it, _)| it.kind != target.kind).collect();
        self.keeping_mark(metatable, |lua| {
            lua.install_operators(metatable, &target.name, extension)?;
            let mut nearer = nearer.into_iter().rev();
            nearer.try_for_each(|(it, _)| lua.install_operators(metatable, &it.name, &it.def()))
        })?;
        for name in extension.members().iter().map(Member::name) {
            for cache in [Some(&heir.members), heir.table.get()].into_iter().flatten() {
                self.push_nil()?;
                self.raw_set_field(cache.at(), name)?;
            }
            heir.hidden_props.borrow_mut().extend(heir.props.borrow_mut().remove(name));
        }
        Ok(())
    }

    fn fill_class_metatable(&mut self, metatable: StackIndex, members: StackIndex) -> Result<()> {
        self.fill_member_access(metatable, members)?;
        self.set_entry(metatable, "__gc", entry(super::lifetime::finalize), &[])?;
        self.set_entry(metatable, "__tostring", entry(Lua::object_to_string), &[])
    }

    fn fill_struct_metatable(&mut self, metatable: StackIndex, members: StackIndex) -> Result<()> {
        self.fill_member_access(metatable, members)?;
        self.set_entry(metatable, "__eq", entry(struct_equal), &[])?;
        self.set_entry(metatable, "__tostring", entry(Lua::value_to_string), &[])
    }

    fn install_operators(
        &mut self,
        metatable: StackIndex,
        owner: &str,
        def: &TypeDef,
    ) -> Result<()> {
        for (operator, function) in def.operators() {
            let event = operator.metamethod();
            self.push_callable(function.callable(format!("{owner}.{event}"), false))?;
            if *operator == Operator::Eq {
                let declared = self.top();
                self.push_closure(entry(struct_equal), &[declared.into()])?;
                self.replace(declared);
            }
            self.raw_set_field(metatable, operator_key(*operator))?;
        }
        Ok(())
    }
}

fn add_members(meta: MetaRef, def: &TypeDef) {
    def.members().iter().for_each(|member| _ = meta.add_member(member.name(), member.clone()));
}

/// Where a metatable keeps an operator. `__index` and `__newindex` are the bridge's own, which call
/// the host's for a key that names no member.
pub(crate) fn operator_key(operator: Operator) -> &'static str {
    match operator {
        Operator::Index | Operator::NewIndex => operator.metamethod().trim_start_matches('_'),
        _ => operator.metamethod(),
    }
}

/// `__eq` of a struct. The upvalue, if there is one, is the operator that the host declared.
fn struct_equal(lua: &mut Lua) -> Result<usize> {
    let equal = match (lua.block_at(SELF), lua.block_at(KEY)) {
        (Some(a), Some(b)) if a.kind() != b.kind() => false,
        (Some(_), Some(_)) if lua.is_nil_at(At::Upvalue(1)) => lua.values_equal(SELF, KEY)?,
        (Some(_), Some(_)) => lua.call_pushed(|lua| {
            [At::Upvalue(1), SELF.into(), KEY.into()]
                .into_iter()
                .try_for_each(|at| lua.push_copy(at))
        })?,
        _ => false,
    };
    equal.push_onto(lua).map(|()| 1)
}
