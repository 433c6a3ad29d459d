//! Who may attach, and what bad input and lost clients do to the host.

use std::net::TcpStream;
use std::time::Duration;

use lua_bridge::Env;
use serde_json::json;

use super::client::{Client, Host};

const TOKEN: &str = "sixteen bytes ok";

#[test]
fn only_loopback_goes_without_a_token() {
    let mut env = Env::new().unwrap();
    let mut refusal = |address: &str, token| {
        env.start_debugger_at(address.parse().unwrap(), token).unwrap_err().to_string()
    };
    assert!(refusal("0.0.0.0:0", None).contains("needs a token"));
    assert!(refusal("[::]:0", None).contains("needs a token"));
    assert!(refusal("127.0.0.1:0", Some("short")).contains("at least 16"));
    assert!(env.wait_for_debugger(Duration::ZERO).is_err() && !env.stop_debugger());

    let address = env.start_debugger(0).unwrap();
    assert!(env.start_debugger(0).unwrap_err().to_string().contains("on already"));
    let taken = Env::new().unwrap().start_debugger(address.port()).unwrap_err();
    assert!(taken.to_string().starts_with(&format!("the debugger cannot listen on {address}")));
    assert!(!env.wait_for_debugger(Duration::ZERO).unwrap());
    let mut client = Client::attach(address);
    assert!(env.stop_debugger());
    client.event("terminated");
    assert!(client.next_message().is_none());
}

#[test]
fn nothing_is_served_before_the_token() {
    let mut env = Env::new().unwrap();
    let address = env.start_debugger_at("127.0.0.1:0".parse().unwrap(), Some(TOKEN)).unwrap();
    let attempts = [
        ("attach", json!({})),
        ("attach", json!({ "token": "sixteen bytes no" })),
        ("attach", json!({ "token": &TOKEN[..8] })),
        ("evaluate", json!({ "expression": "x = 1", "token": TOKEN })),
        ("configurationDone", json!({})),
    ];
    for (command, arguments) in attempts {
        let mut client = Client::connect(address);
        client.ask("initialize", json!({}));
        assert!(client.try_ask(command, arguments).unwrap_err().contains("`token`"));
        assert!(client.next_message().is_none());
    }
    // Strangers who say nothing keep nobody out.
    let _idle: Vec<_> = (0..12).map(|_| TcpStream::connect(address).unwrap()).collect();
    let mut client = Client::connect(address);
    client.ask("initialize", json!({}));
    client.ask("attach", json!({ "token": TOKEN }));
    client.event("initialized");
    assert!(!env.wait_for_debugger(Duration::ZERO).unwrap());
    client.start();
    assert!(env.wait_for_debugger(Duration::MAX).unwrap());
}

#[test]
fn a_connection_that_begins_badly_is_dropped_with_no_answer() {
    let host = Host::running("assert(not posted)");
    let body = r#"{"seq":1,"type":"request","command":"initialize"}"#;
    let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
    for start in [
        format!("POST / HTTP/1.1\r\nHost: localhost\r\n{framed}"),
        format!("Content-Type: text/plain\r\nOrigin: x\r\n{framed}"),
        "\u{16}\u{3}\u{1}".into(),
        "Content-Length: 99999999999999999999999\r\n\r\n".into(),
        "Content-Length: 2000000\r\n\r\n".into(),
        "Content-Length: -1\r\n\r\n".into(),
        format!("Content-Length: {}", "0".repeat(300)),
        "Content-Length: 2\r\n\r\n{]".into(),
        "Content-Length: 2\r\n\r\n{}".into(),
    ] {
        let mut client = Client::connect(host.address);
        client.send_bytes(start.as_bytes());
        assert_eq!(client.next_message(), None, "{start}");
    }
    let mut client = Client::attach(host.address);
    client.start();
    client.finish(host);
}

#[test]
fn a_bad_message_in_a_session_is_refused() {
    let (host, mut client) = Client::paused_in("local x = 1\nx = 2", &[2]);
    for body in ["{]", "[]", "null", r#"{"seq":1,"type":"request"}"#, &"[".repeat(100_000)] {
        client.send_body(body);
        assert_eq!(client.next_message().unwrap()["success"], false);
    }
    for (command, arguments, words) in [
        ("teleport", json!({}), "teleport"),
        ("stackTrace", json!({}), "`threadId` is missing"),
        ("next", json!({ "threadId": 99 }), "no thread 99"),
        ("scopes", json!({ "frameId": -1 }), "`frameId` has the wrong type"),
        ("setBreakpoints", json!({ "source": 1 }), "`name` is missing"),
        (
            "setBreakpoints",
            json!({ "source": { "name": "a" }, "breakpoints": [{ "line": 1e30 }] }),
            "`line`",
        ),
        ("setExceptionBreakpoints", json!({ "filters": ["some"] }), "some"),
        ("source", json!({ "sourceReference": 99 }), "does not have"),
    ] {
        let refusal = client.try_ask(command, arguments).unwrap_err();
        assert!(refusal.contains(words), "{command}: {refusal}");
    }
    assert_eq!(client.evaluate(0, "x"), "1");
    client.send_bytes(b"Content-Length: 2000000\r\n\r\n");
    assert!(client.event("output")["output"].as_str().unwrap().contains("not 2000000"));
    host.outcome().unwrap();
}

#[test]
fn a_client_that_goes_leaves_the_host_running_for_the_next() {
    let script = "local laps = 0\nwhile not done do\nlaps = laps + 1\nend";
    let (host, mut first) = Client::paused_in(script, &[3]);
    let refusal = Client::connect(host.address).try_ask("initialize", json!({})).unwrap_err();
    assert_eq!(refusal, "another client is attached");
    first.go("next");
    drop(first);

    let mut second = Client::attach(host.address);
    second.set_breakpoints("main.lua", json!([{ "line": 3, "condition": "laps > 100" }]));
    second.stopped();
    second.evaluate(0, "done = true");
    second.ask("disconnect", json!({}));
    host.outcome().unwrap();
}

#[test]
fn a_host_that_runs_no_script_still_answers() {
    let mut env = Env::new().unwrap();
    env.exec("x = 1").unwrap();
    let mut client = Client::connect(env.start_debugger(0).unwrap());
    client.ask("initialize", json!({ "linesStartAt1": false }));
    assert_eq!(client.ask("threads", json!({}))["threads"], json!([{ "id": 1, "name": "main" }]));
    assert!(
        client
            .try_ask("evaluate", json!({ "expression": "x = 2" }))
            .unwrap_err()
            .contains("no script")
    );
    client.break_at("chunk", &[1]);
    let editor = std::thread::spawn(move || client.stopped());
    env.exec("assert(x == 1)\nx = 3").unwrap();
    assert_eq!(editor.join().unwrap(), 1);
}
