//! Delegates and slots.

use super::*;
use crate::probes::Tracked;

static ON_HIT: Key = Key::new("on_hit");
static ASK: Key = Key::new("ask");
static HP: Key = Key::new("hp");

/// Makes a global function listen to a delegate.
fn listen(lua: &mut Lua, actor: Obj<Actor>, delegate: &Key, global: &str) -> Result<Subscription> {
    let listener = lua.global(global)?;
    lua.listen(actor, delegate, &listener)
}

fn broadcast(lua: &mut Lua, actor: Obj<Actor>, amount: u64) -> Result<()> {
    Actor::on_hit(actor).broadcast(lua, (amount, "sword".into()))
}

fn broadcast_params(lua: &mut Lua, actor: Obj<Actor>, amount: u64) -> Result<()> {
    let amount_def = ParamDef::new("amount", Type::of::<u64>(), Mode::In);
    Signature::new([amount_def, ParamDef::new("by", Type::of::<String>(), Mode::In)])?.with_buffer(
        |params| {
            params.set(0, amount)?;
            params.set(1, String::from("sword"))?;
            lua.broadcast_params(actor, &ON_HIT, params)
        },
    )
}

fn execute_params(lua: &mut Lua, actor: Obj<Actor>) -> Result<Option<i32>> {
    let question = ParamDef::new("question", Type::of::<i32>(), Mode::In);
    Signature::new([question, ParamDef::result(Type::of::<i32>())])?.with_buffer(|params| {
        params.set(0, 4)?;
        lua.execute_params(actor, &ASK, params)?.then(|| params.get(1).copied()).transpose()
    })
}

pub fn delegates() -> Vec<Operation> {
    host! { |lua, s|
        "MulticastRef::add": {
            let (actor, capture) = (s.actor, Tracked::new());
            Actor::on_hit(actor).add(lua, move |lua: &mut Lua, amount: i32| lua.get_mut(actor).map(|it| { it.hp -= amount; capture.clone() }))?;
            broadcast(lua, actor, 3)?;
            Ok(lua.get(actor)?.hp)
        } => Gives("97");
        "MulticastRef::add: released": Actor::on_hit(s.dead).add(lua, |_: Tracked| ()) => RELEASED;
        "MulticastRef::add_function": {
            let (event, listener) = (Actor::on_hit(s.actor), lua.global("Add")?);
            event.add_function(lua, &listener)?;
            event.add_function(lua, &listener)?;
            Ok((event.len(lua)?, event.is_bound(lua)?))
        } => Gives("(1, true)");
        "MulticastRef::add_function: foreign":
            Actor::on_hit(s.actor).add_function(lua, &foreign("return print")) => FOREIGN;
        "MulticastRef::broadcast: nobody listens": broadcast(lua, s.actor, 1) => DONE;
        "MulticastRef::broadcast: listener raises": {
            listen(lua, s.actor, &ON_HIT, "Fail")?;
            broadcast(lua, s.actor, 1)
        } => Reports("failed");
        "MulticastRef::broadcast: listener panics": {
            listen(lua, s.actor, &ON_HIT, "Panic")?;
            broadcast(lua, s.actor, 1)
        } => Panics;
        "MulticastRef::broadcast: bad argument": {
            listen(lua, s.actor, &ON_HIT, "print")?;
            broadcast(lua, s.actor, u64::MAX)
        } => Fails(Conversion, "out of range");
        "MulticastRef::broadcast: released": broadcast(lua, s.dead, 1) => RELEASED;
        "MulticastRef::clear": {
            listen(lua, s.actor, &ON_HIT, "Fail")?;
            Actor::on_hit(s.actor).clear(lua)?;
            broadcast(lua, s.actor, 1)
        } => DONE;
        "Subscription::cancel":
            listen(lua, s.actor, &ON_HIT, "Fail").map(|it| (it.cancel(lua), it.cancel(lua)))
            => Gives("(true, false)");
        "DelegateRef::bind": {
            let ask = Actor::ask(s.actor);
            ask.bind(lua, |n: i32| n + 1)?;
            ask.execute(lua, (1,))
        } => Gives("Some(2)");
        "DelegateRef::bind_function": {
            let (ask, listener) = (Actor::ask(s.actor), lua.global("Fail")?);
            ask.bind_function(lua, &listener)?;
            ask.unbind(lua)?;
            Ok((ask.is_bound(lua)?, ask.execute(lua, (1,))?))
        } => Gives("(false, None)");
        "DelegateRef::execute: raises": {
            listen(lua, s.actor, &ASK, "Fail")?;
            Actor::ask(s.actor).execute(lua, (1,))
        } => FAILED;
        "DelegateRef::execute: wrong result": {
            listen(lua, s.actor, &ASK, "type")?;
            Actor::ask(s.actor).execute(lua, (1,))
        } => MISMATCH;
        "DelegateRef::execute: released": Actor::ask(s.dead).execute(lua, (1,)) => RELEASED;
        "listen: no delegate": listen(lua, s.actor, &HP, "Fail") => Fails(Unknown, "hp");
        "count_listeners": {
            listen(lua, s.hero, &ASK, "Fail")?;
            lua.count_listeners(s.hero, &ASK)
        } => Gives("1");
        "count_listeners: released": lua.count_listeners(s.dead, &ASK) => RELEASED;
        "clear_listeners": {
            listen(lua, s.hero, &ASK, "Fail")?;
            lua.clear_listeners(s.hero, &ASK)?;
            lua.count_listeners(s.hero, &ASK)
        } => Gives("0");
        "broadcast_params": {
            listen(lua, s.actor, &ON_HIT, "Fail")?;
            broadcast_params(lua, s.actor, 1)
        } => Reports("failed");
        "broadcast_params: bad argument": {
            listen(lua, s.actor, &ON_HIT, "print")?;
            broadcast_params(lua, s.actor, u64::MAX)
        } => Fails(Conversion, "out of range");
        "execute_params": {
            Actor::ask(s.actor).bind(lua, |n: i32| n + 1)?;
            execute_params(lua, s.actor)
        } => Gives("Some(5)");
        "execute_params: unbound": execute_params(lua, s.actor) => Gives("None");
        "execute_params: wrong result": {
            listen(lua, s.actor, &ASK, "type")?;
            execute_params(lua, s.actor)
        } => MISMATCH;
        "SlotRef": {
            let note = Actor::note(s.actor);
            note.set(lua, s.plain.clone())?;
            let held = note.get(lua)? == Some(s.plain.clone());
            note.clear(lua)?;
            Ok((held, note.get(lua)?))
        } => Gives("(true, None)");
        "SlotRef::set: foreign": Actor::note(s.actor).set(lua, foreign("return {}")) => FOREIGN;
        "SlotRef::get: released": Actor::note(s.dead).get(lua) => RELEASED;
    }
}

pub fn in_scripts() -> Vec<Operation> {
    scripts! {
        "Add and Broadcast":
            "local got a.on_hit:Add(function(n, by) got = n .. by end) a.on_hit:Broadcast(1, 'x') return got"
            => Gives("\"1x\"");
        "Add: object owner": "a.on_hit:Add(hero, 'hit') a.on_hit:Broadcast(8, '') return hero.hp"
            => Gives("96");
        "Add: table owner":
            "local t = {} a.on_hit:Add(t, rawset) a.on_hit:Broadcast(1, 'x') return t[1]"
            => Gives("\"x\"");
        "Add: owner dies":
            "a.on_hit:Add(hero, Fail) Destroy(hero) a.on_hit:Broadcast(1, '') return #a.on_hit"
            => Gives("0");
        "Add: to a Lua-owned object":
            "local o = Host.Actor() o.on_hit:Add(function() return o end) return o.on_hit:IsBound()"
            => Gives("true");
        "Add: no function": "a.on_hit:Add(1)" => MISMATCH;
        "Add: released owner": "a.on_hit:Add(dead, Fail)" => RELEASED;
        "Add: released object": "local event = a.on_hit Destroy(a) event:Add(Fail)" => RELEASED;
        "Remove":
            "a.on_hit:Add(hero, Fail) a.on_hit:Remove(hero, Fail) a.on_hit:Remove(Add) return #a.on_hit"
            => Gives("0");
        "Clear": "a.on_hit:Add(Fail) a.on_hit:Clear() return a.on_hit:IsBound()" => Gives("false");
        "subscription":
            "a.on_hit:Add(Fail):Cancel() do local _ <close> = a.on_hit:Add(Add) end return #a.on_hit"
            => Gives("0");
        "Broadcast: bad argument": "a.on_hit:Broadcast('x')" => MISMATCH;
        "Broadcast: listener raises": "a.on_hit:Add(Fail) a.on_hit:Broadcast(1, '')"
            => Reports("failed");
        "Broadcast: listener destroys":
            "a.on_hit:Add(a, Destroy) a.on_hit:Add(Fail) a.on_hit:Broadcast(1, '') return a:IsValid()"
            => Gives("false");
        "Bind and Execute": "a.ask:Bind(hero, 'hit') return a.ask:Execute(8)" => Gives("4");
        "Unbind": "a.ask:Bind(Fail) a.ask:Unbind() return a.ask:Execute(8)" => Gives("");
        "Execute: raises": "a.ask:Bind(Fail) a.ask:Execute(8)" => FAILED;
        "Execute: wrong result": "a.ask:Bind(type) a.ask:Execute(8)" => MISMATCH;
        "slot": "a.note = Plain local x = a.note.x a.note = nil return x, a.note"
            => Gives("1, nil");
        "slot: bad value": "a.note = 1" => MISMATCH;
    }
}
