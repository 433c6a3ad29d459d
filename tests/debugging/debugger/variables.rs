//! Looking at values, assigning them, and running expressions.

use serde_json::json;

use super::client::{Client, Host, main_chunk};

#[test]
fn locals_upvalues_and_extra_arguments_are_listed_and_assigned() {
    let script = "local count = 1
        local function act(a, ...)
            local b = 'one'
            local b = { 10, 20, [5] = 50, name = 'x', ['two words'] = true }
            count = count + 1
            return a, b, ...
        end
        local a, b, c = act(1.5, 'extra')
        assert(a == 3 and count == 42 and c == 'other' and b[2] == 21 and b['two words'] == nil and flag)";
    let (host, mut client) = Client::paused_in(script, &[5]);
    let locals = client.list(&["Locals"]);
    assert_eq!(
        [&locals[0], &locals[1], &locals[3]],
        ["a = 1.5", "b (hidden 1) = \"one\"", "...[1] = \"extra\""]
    );
    assert_eq!(client.list(&["Upvalues"]), ["count = 1"]);
    let parts = ["[1] = 10", "[2] = 20", "[5] = 50", "[\"two words\"] = true", "name = \"x\""];
    assert_eq!(client.list(&["Locals", "b"]), parts);

    assert_eq!(client.assign(&["Locals", "a"], "a * 2").unwrap(), "3.0");
    assert_eq!(client.assign(&["Locals", "...[1]"], "'other'").unwrap(), "\"other\"");
    assert_eq!(client.assign(&["Upvalues", "count"], "41").unwrap(), "41");
    assert_eq!(client.assign(&["Locals", "b", "[2]"], "b[2] + 1").unwrap(), "21");
    assert_eq!(client.assign(&["Locals", "b", "[\"two words\"]"], "nil").unwrap(), "nil");
    assert!(client.assign(&["Locals", "nothing"], "1").unwrap_err().contains("nothing"));
    assert!(client.assign(&["Locals", "a"], "").unwrap_err().contains("must be an expression"));
    client.evaluate(0, "flag = ... == 'other'");
    client.finish(host);
}

#[test]
fn host_objects_show_their_properties_and_containers() {
    let script = "Host.World.SetSource('Hero', 'local M = Class(); M.reach = 2; return M')
        local hero, plain = Host.World.Spawn(Host.Pawn, 'Hero'), Host.World.Spawn(Host.Actor)
        hero.mood, hero.Path, hero.Stats, hero.Tags = 'calm', { Host.Vec3(1, 2, 3) }, { luck = 7 }, { brave = true }
        Host.World.Destroy(plain)
        assert(hero.mood == 'wild' and hero.Hp == 5 and hero.Location.Y == 2.5 and hero.Speed == 3)
        assert(hero.Path[1].X == 9 and hero.Stats.luck == 8 and not hero.Tags.brave)";
    let (host, mut client) = Client::paused_in(script, &[5]);
    let hero = client.list(&["Locals", "hero"]);
    for expected in
        ["mood = \"calm\"", "Hp = 100", "Speed = 1.0", "Name = \"actor\"", "Target = nil"]
    {
        assert!(hero.iter().any(|it| it == expected), "no {expected} in {hero:?}");
    }
    assert!(client.list(&["Locals", "hero", "(module)"]).contains(&"reach = 2".into()));
    assert!(hero.iter().all(|it| !it.contains("metatable")));
    assert_eq!(client.list(&["Locals", "hero", "Path", "[1]"]), ["X = 1.0", "Y = 2.0", "Z = 3.0"]);
    assert_eq!(client.list(&["Locals", "hero", "Stats"]), ["luck = 7"]);
    assert!(client.list(&["Locals", "plain"]).iter().all(|it| it.contains("released")));

    for (path, value) in [
        (&["mood"][..], "'wild'"),
        (&["Hp"], "5"),
        (&["Object", "Speed"], "3"),
        (&["Location", "Y"], "2.5"),
        (&["Path", "[1]", "X"], "9"),
        (&["Stats", "luck"], "8"),
        (&["Tags", "brave"], "nil"),
    ] {
        client.assign(&[&["Locals", "hero"], path].concat(), value).unwrap();
    }
    assert!(client.assign(&["Locals", "hero", "Id"], "1").unwrap_err().contains("read-only"));
    assert!(client.assign(&["Locals", "hero", "Hp"], "'a lot'").unwrap_err().contains("Hp"));
    client.finish(host);
}

#[test]
fn expressions_run_in_any_frame_with_its_own_globals() {
    let script = "local level, hidden = 'outer', nil
        hidden_global, hidden = 1, nil
        local inner = load('local level = \"inner\"\\nreturn level', '@inner.lua', 't', { own = 5 })
        inner()
        assert(level == 'changed' and not pcall(kept))";
    let (host, mut client) = Client::paused_in(script, &[4]);
    client.break_at("inner.lua", &[2]);
    client.go("continue");
    assert_eq!(client.evaluate(0, "level, own, hidden_global"), "\"inner\", 5, nil");
    assert_eq!(client.evaluate(1, "level, own, hidden_global"), "\"outer\", nil, 1");
    client.evaluate(1, "level = 'changed'; kept = function() return level end");
    assert!(client.try_evaluate(0, "level +").unwrap_err().contains("near <eof>"));
    assert!(client.try_evaluate(0, "if level then").unwrap_err().contains("'end' expected"));
    assert!(client.try_evaluate(1, "Host.World.Delay(1)").unwrap_err().contains("can only wait"));
    client.finish(host);
}

#[test]
fn an_expression_that_hangs_or_panics_spares_the_host() {
    let host = Host::with(
        |it| it,
        |env| {
            env.register("Explode", || -> () { std::panic::resume_unwind(Box::new("bang")) })?;
            env.exec(main_chunk("local x = 1\nassert(x == 1)"))
        },
    );
    let mut client = Client::attach(host.address);
    client.break_at("main.lua", &[2]);
    client.start();
    client.stopped();
    let endless = "while true do pcall(function() while true do end end) end";
    assert!(client.try_evaluate(0, endless).unwrap_err().contains("time limit"));
    assert!(client.try_evaluate(0, "Explode()").unwrap_err().contains("bang"));
    assert_eq!(client.evaluate(0, "x"), "1");
    client.finish(host);
}

#[test]
fn large_values_come_in_pages_or_say_that_they_are_cut() {
    let script = "local list, map, text = {}, {}, ('x'):rep(1e6)
        for i = 1, 6000 do list[i], map['k' .. i] = i, i end
        list.name = 'list'; (function(...)
        return list, map, text
        end)(table.unpack(list, 1, 300))";
    let (host, mut client) = Client::paused_in(script, &[4]);
    let list = client.try_evaluate(0, "list").unwrap();
    assert_eq!(list["indexedVariables"], 6000);
    let mut page = |mut arguments: serde_json::Value| {
        arguments["variablesReference"] = list["variablesReference"].clone();
        let all = client.ask("variables", arguments)["variables"].take();
        all.as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        page(json!({ "filter": "indexed", "start": 5998, "count": 9 })),
        ["[5999]", "[6000]"]
    );
    assert_eq!(page(json!({ "filter": "named" })), ["name"]);
    assert_eq!(page(json!({ "start": 5999 })), ["[6000]", "name"]);
    assert_eq!(page(json!({}))[5000..], ["name", "(more)"]);
    assert_eq!(client.evaluate(0, "select('#', ...)"), "300");
    assert!(client.list(&["Locals"]).last().unwrap().starts_with("(more)"));
    assert!(client.list(&["Upvalues", "map"]).last().unwrap().starts_with("(more)"));
    assert!(client.evaluate(0, "text").ends_with("x..."));
    client.finish(host);
}

#[test]
fn references_end_with_their_pause_or_their_coroutine() {
    let script = "task = Bridge.Task(function() local mine = 1; Host.World.Delay(1) end)\nlocal t = {}\nt = 1";
    let (host, mut client) = Client::paused_in(script, &[2]);
    let (locals, frame) = (client.open(&["Locals"]), client.frames()[0]["id"].clone());
    client.go("next");
    assert!(client.try_ask("variables", json!({ "variablesReference": locals })).is_err());
    assert!(client.try_ask("scopes", json!({ "frameId": frame })).is_err());

    let task = client.ask("threads", json!({}))["threads"][1]["id"].take();
    let in_task = json!({ "frameId": client.frames_of(&task)[0]["id"], "expression": "Host.World.Tick(1), mine" });
    assert!(client.try_ask("evaluate", in_task).unwrap_err().contains("that call has ended"));
    client.finish(host);
}
