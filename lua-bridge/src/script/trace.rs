//! Marks both heaps together, so that a tracing host can collect the cycles that pass through both.

use rustc_hash::{FxHashMap, FxHashSet};

use super::tasks::task::hosted_coroutines;
use crate::error::Result;
use crate::object::{Obj, Ownership, hosted_state, object_of_userdata, pinned_objects};
use crate::vm::{HeapWalk, Lua, Ref, RefSlot};

impl Lua {
    /// Finds the objects that a tracing host must keep, even where cycles pass through Lua.
    ///
    /// [`referenced`](Self::referenced) lists a shared object for as long as any Lua value refers
    /// to it, even its own listener. This counts such an object's instance, slots, listeners and
    /// tasks only once the host has marked that object. It walks all of Lua's heap, so call it now
    /// and then.
    ///
    /// `mark` gets the pinned and shared objects that Lua reaches. It marks those and what they
    /// lead to, and the first time the host's own roots too. It returns each object that it has
    /// newly marked, and is called again with what those lead to in Lua. It must run no script.
    /// Afterwards the host [destroys](Self::destroy) the objects that it has not marked.
    ///
    /// ```
    /// use lua_bridge::{Class, Env, Slot, Spawn, Value};
    ///
    /// #[derive(Class, Default)]
    /// struct Node { data: Slot<Value> }
    ///
    /// let mut env = Env::new()?;
    /// let node = env.spawn_with(Node::default(), Spawn::new().shared())?;
    /// env.load("local node = ...; node.data = { node }")?.run(&mut env, node)?;
    /// let mut marked = Vec::new();
    /// env.trace(|_, reached| {
    ///     marked.extend_from_slice(reached);
    ///     Ok(reached.to_vec())
    /// })?;
    /// assert!(env.is_referenced(node) && marked.is_empty());
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `mark` fails, memory runs out, or a coroutine is over 10,000 calls deep. Destroy nothing
    /// then.
    pub fn trace(
        &mut self,
        mut mark: impl FnMut(&mut Lua, &[Obj]) -> Result<Vec<Obj>>,
    ) -> Result<()> {
        let mut states = FxHashMap::<Obj, Vec<Ref>>::default();
        let is_shared = |lua: &Lua, it| matches!(lua.ownership_of(it), Ok(Ownership::Shared));
        let all = hosted_state(self).into_iter().chain(hosted_coroutines(self));
        for (object, held) in all.filter(|it| is_shared(self, it.0)) {
            states.entry(object).or_default().push(held);
        }
        let left_out = states.values().flatten().map(RefSlot::from).collect();
        let lua = &mut *self.guard();
        let mut walk = HeapWalk::from_roots(lua, &left_out)?;
        let mut reached = pinned_objects(lua);
        let mut known: FxHashSet<Obj> = reached.iter().copied().collect();
        for round in 0.. {
            walk.run(lua, |lua, at| {
                reached.extend(
                    object_of_userdata(lua, at)
                        .filter(|&it| is_shared(lua, it))
                        .filter(|&it| known.insert(it)),
                );
            })?;
            if round > 0 && reached.is_empty() {
                break;
            }
            let mut marked = mark(lua, &reached)?;
            marked.append(&mut reached);
            known.extend(&marked);
            for held in marked.iter().filter_map(|it| states.remove(it)).flatten() {
                let lua = &mut *lua.guard();
                lua.push_copy(held.at())?;
                walk.add(lua, lua.top())?;
            }
        }
        Ok(())
    }
}
