//! Runs one operation in one place, and says what it left behind.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use lua_bridge::{Env, ErrorKind, Function, Lua, Value, Variadic};

use crate::heap::Heap;
use crate::operation::{Body, Operation, Outcome};
use crate::probes::Tracked;
use crate::raw;
use crate::scene::{self, Scene};

/// What is wrong, if anything.
pub type Verdict<T = ()> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    TopLevel,
    Callback,
    Coroutine,
}

pub const PLACES: [Place; 3] = [Place::TopLevel, Place::Callback, Place::Coroutine];

/// Refuses no allocation.
pub const NONE: Range<usize> = 0..0;

/// A time limit that no operation reaches, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_secs(600);

type Job = Box<dyn FnOnce(&mut Lua)>;

/// All that could leak.
#[derive(Debug, PartialEq)]
pub struct Census {
    refs: usize,
    payloads: isize,
    objects: usize,
    /// The bridge's own counts, as a second opinion.
    stats: BTreeMap<String, usize>,
}

pub struct Bench {
    env: Env,
    heap: Heap,
    payloads_before: isize,
    job: Rc<Cell<Option<Job>>>,
    reports: Rc<RefCell<Vec<Rc<str>>>>,
    from_callback: Function,
    from_coroutine: Function,
    stats: Function,
}

impl Bench {
    pub fn new(sandboxed: bool) -> Self {
        let (heap, payloads_before) = (Heap::default(), Tracked::live());
        let (job, reports) = (Rc::<Cell<Option<Job>>>::default(), Rc::<RefCell<Vec<_>>>::default());
        let (pending, sink) = (job.clone(), reports.clone());
        let mut builder = Env::builder().allocator(heap.clone()).hot_reload();
        if sandboxed {
            builder = builder.sandbox().exports(|_| true).time_limit(PATIENCE);
        }
        let builder =
            builder.on_error(move |error| sink.borrow_mut().push(error.to_string().into()));
        let mut env = builder.on_print(|_| ()).on_warn(|_| ()).build().unwrap();
        scene::install(&mut env).unwrap();
        env.register("RunJob", move |lua: &mut Lua| pending.take().unwrap()(lua)).unwrap();
        let source = "local function run() RunJob('argument', {}) end
            return run, function() coroutine.wrap(run)() end, Bridge.Stats";
        let (from_callback, from_coroutine, stats) = env.eval(source).unwrap();
        Self { env, heap, payloads_before, job, reports, from_callback, from_coroutine, stats }
    }

    /// Runs an operation with some of its allocations refused, and checks its outcome and the
    /// stack. Returns how many allocations it asked for.
    pub fn run(&mut self, op: &Operation, place: Place, refused: Range<usize>) -> Verdict<usize> {
        let scene = Scene::new(&mut self.env).map_err(|error| format!("unusable Env: {error}"))?;
        let script = match op.body {
            Body::Script(source) => self.env.load(format!("local a, hero, dead = ... {source}")),
            Body::Host(_) => Ok(self.stats.clone()),
        };
        let (body, script) = (op.body, script.map_err(|error| error.to_string())?);
        let (heap, window) = (self.heap.clone(), refused.clone());
        let may_stop = op.stops_if_starved && !refused.is_empty();
        let (scene, outcome, requests, before, after) = self.at(place, may_stop, move |lua| {
            assert_eq!(raw::is_main_thread(lua), place != Place::Coroutine);
            let height = raw::stack(lua).len();
            assert_eq!(height, if place == Place::TopLevel { 0 } else { 2 });
            raw::push_sentinels(lua);
            let before = raw::stack(lua);
            let (result, requests) = heap.refusing(window, || {
                catch_unwind(AssertUnwindSafe(|| match body {
                    Body::Host(body) => body(lua, &scene),
                    Body::Script(_) => call_script(lua, &script, &scene),
                }))
            });
            let after = raw::stack(lua);
            raw::set_height(lua, height);
            (scene, Outcome::of(result), requests, before, after)
        })?;
        let reports = self.reports.take();
        scene.clear(&mut self.env).map_err(|error| format!("unusable Env: {error}"))?;
        self.reports.take();
        if before != after {
            return Err(format!("the stack went from {before:?} to {after:?}"));
        }
        let starved = !refused.is_empty() && requests > refused.start;
        if outcome.is(op.expected, &reports) || (starved && outcome.blames_memory(&reports)) {
            return Ok(requests);
        }
        Err(format!("expected {:?}, got {outcome:?} and the reports {reports:?}", op.expected))
    }

    fn at<R: 'static>(
        &mut self,
        place: Place,
        may_stop: bool,
        job: impl FnOnce(&mut Lua) -> R + 'static,
    ) -> Verdict<R> {
        let entry = match place {
            Place::TopLevel => return Ok(job(&mut self.env)),
            Place::Callback => &self.from_callback,
            Place::Coroutine => &self.from_coroutine,
        };
        let result = Rc::new(Cell::new(None));
        let slot = result.clone();
        self.job.set(Some(Box::new(move |lua| slot.set(Some(job(lua))))));
        if let Err(error) = entry.run(&mut self.env, ())
            && !(may_stop && error.kind() == ErrorKind::Memory)
        {
            return Err(format!("the caller failed: {error}"));
        }
        match raw::stack(&self.env).len() {
            0 => Ok(result.take().unwrap()),
            height => Err(format!("the main thread's stack holds {height} values")),
        }
    }

    /// Counts what is held, once the garbage is gone.
    pub fn census(&mut self) -> Census {
        // The second collection frees what the first one's finalizers let go.
        self.env.collect_garbage().unwrap();
        self.env.collect_garbage().unwrap();
        // This also prunes what the bridge lets go lazily, such as the values of dropped errors.
        let stats = self.stats.call(&mut self.env, ()).unwrap();
        Census {
            refs: raw::registry_refs(&mut self.env),
            payloads: Tracked::live() - self.payloads_before,
            objects: self.env.leak_report().classes.iter().map(|class| class.live).sum(),
            stats,
        }
    }

    pub fn holds(&mut self, expected: &Census) -> Verdict {
        let found = self.census();
        if found == *expected {
            Ok(())
        } else {
            Err(format!("leak: {expected:?} became {found:?}"))
        }
    }

    /// Closes the `Env`, which must free everything.
    pub fn close(self) -> Verdict {
        drop(self.env);
        match (self.heap.bytes(), Tracked::live() - self.payloads_before) {
            (0, 0) => Ok(()),
            (bytes, payloads) => Err(format!("closing left {bytes} bytes and {payloads} payloads")),
        }
    }
}

fn call_script(lua: &mut Lua, script: &Function, scene: &Scene) -> lua_bridge::Result<String> {
    let results: Variadic<Value> = script.call(lua, (scene.actor, scene.hero, scene.dead))?;
    Ok(results.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(", "))
}

/// Checks each operation, and fails with all the faults at once.
pub fn check_all(operations: Vec<Operation>, check: impl Fn(&Operation) -> Verdict) {
    assert!(!operations.is_empty());
    let fault = |op: &Operation| {
        let verdict = catch_unwind(AssertUnwindSafe(|| check(op)));
        let fault = verdict.unwrap_or_else(|_| Err("the check panicked".into())).err()?;
        Some(format!("{op:?}: {fault}"))
    };
    let faults: Vec<_> = operations.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
