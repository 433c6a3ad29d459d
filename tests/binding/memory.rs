//! What iterators, futures, trait objects and shared pointers count for under a memory limit.

use std::sync::{Arc, Mutex};

use lua_bridge::{Class, Env, ErrorKind, Iter, export};

#[derive(Class, Default)]
struct Text {
    body: String,
    notes: Vec<String>,
}

#[export]
impl Text {
    fn lines_of(text: &str) -> impl Iterator<Item = &str> {
        text.lines()
    }

    fn bytes_of(text: String) -> impl Iterator<Item = u8> {
        text.into_bytes().into_iter()
    }

    fn zeros(count: usize) -> Iter<u8> {
        Iter::new(vec![0; count]).heap_size(count)
    }

    fn echoes(text: &str) -> impl Iterator<Item = (usize, &str)> {
        std::iter::repeat(text).enumerate()
    }

    async fn wait(_text: &str) {
        std::future::pending().await
    }

    async fn wait_for_all(_texts: Vec<String>) {
        std::future::pending().await
    }

    fn boxed(text: String) -> Box<dyn Blob> {
        Box::new(text)
    }
}

#[export(heap_size = |blob| blob.size())]
trait Blob {
    fn size(&self) -> usize;
}

impl Blob for String {
    fn size(&self) -> usize {
        self.len()
    }
}

pub fn limited() -> Env {
    let mut env = Env::builder().memory_limit(2 << 20).build().unwrap();
    env.exec("big = ('x'):rep(1e5)").unwrap();
    env
}

#[test]
fn what_a_result_keeps_counts_until_it_is_dropped() {
    for call in ["lines_of(big)", "bytes_of(big)", "zeros(#big)", "boxed(big)"] {
        let mut env = limited();
        let kept = format!("local all = {{}} for i = 1, 100 do all[i] = Host.Text.{call} end");
        assert_eq!(env.exec(kept).unwrap_err().kind(), ErrorKind::Memory, "{call}");
        env.exec(format!("for _ = 1, 100 do Host.Text.{call} end")).expect(call);
    }
}

#[test]
fn the_arguments_of_a_waiting_call_count_until_it_ends() {
    for call in ["wait(big)", "wait_for_all({ big })"] {
        let mut env = limited();
        let start = format!("local co = coroutine.create(function() Host.Text.{call} end)");
        let waiting =
            format!("for i = 1, 100 do {start} if not coroutine.resume(co) then return i end end");
        let closed = format!(
            "for _ = 1, 100 do {start} assert(coroutine.resume(co)) coroutine.close(co) end"
        );
        env.exec(closed).expect(call);
        assert!((10..=21).contains(&env.eval::<i32>(waiting).expect(call)));
    }
}

#[test]
fn the_copy_of_an_endless_iterator_is_cut_short() {
    let error = limited().exec("for _ in Host.Text.echoes(big) do end").unwrap_err();
    assert!(error.to_string().contains("64 MiB of text"), "{error}");
}

#[test]
fn pointers_that_only_the_host_keeps_take_no_room() {
    let mut env = limited();
    env.exec("function visit(text) assert(text:IsValid()) end").unwrap();
    let huge = Arc::new(Text { body: "x".repeat(3 << 20), notes: Vec::new() });
    let all: Vec<_> = (0..20_000).map(|_| Arc::default()).chain([huge]).collect();
    all.iter().for_each(|text| env.run("visit", text.clone()).unwrap());
}

#[test]
fn what_scripts_store_in_a_shared_pointer_counts_between_visits() {
    let (mut env, text) = (limited(), Arc::new(Mutex::new(Text::default())));
    env.register("Shared", move || text.clone()).unwrap();
    let code = "local function add() table.insert(Shared().notes, big) end
                for _ = 1, 100 do add() collectgarbage() collectgarbage() end";
    assert_eq!(env.exec(code).unwrap_err().kind(), ErrorKind::Memory);
}
