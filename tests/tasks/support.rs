//! A host whose latent function is completed by the test.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use lua_bridge::{Completion, Env, EnvBuilder, Error, Lua, Result};

const PRELUDE: &str = "
    function closing(name)
      return setmetatable({}, { __close = function() print(name) end })
    end
    function sleeper(name)
      local _ <close> = closing(name .. ' closed')
      print(name .. ' got ' .. Wait())
    end
    function collect() collectgarbage() collectgarbage() end";

type Queue = Rc<RefCell<VecDeque<Completion<i64>>>>;

/// Scripts get `Wait()`, and `Complete(n)` for the oldest wait. What they print, the errors that
/// have no caller, and the word `cancelled` for each cancelled wait go to one log.
pub struct Host {
    pub env: Env,
    pub waits: Queue,
    pub log: Log,
}

#[derive(Clone, Default)]
pub struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub fn add(&self, line: impl Into<String>) {
        self.0.borrow_mut().push(line.into());
    }

    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }
}

impl Host {
    pub fn new() -> Self {
        Self::with(Env::builder())
    }

    pub fn with(builder: EnvBuilder) -> Self {
        let (waits, log) = (Queue::default(), Log::default());
        let (printed, failed, cancelled) = (log.clone(), log.clone(), log.clone());
        let mut env = builder
            .on_print(move |line| printed.add(String::from_utf8_lossy(line)))
            .on_error(move |error| failed.add(format!("error: {error}")))
            .build()
            .unwrap();
        let queue = waits.clone();
        env.register("Wait", move |lua: &mut Lua| {
            let (pending, completion) = lua.wait::<i64>()?;
            let log = cancelled.clone();
            completion.on_cancel(move |_| log.add("cancelled"));
            queue.borrow_mut().push_back(completion);
            Ok(pending)
        })
        .unwrap();
        let queue = waits.clone();
        env.register("Complete", move |lua: &mut Lua, n: i64| {
            let oldest = queue.borrow_mut().pop_front();
            oldest.ok_or_else(|| Error::host("nobody waits"))?.complete(lua, n)
        })
        .unwrap();
        env.exec(PRELUDE).unwrap();
        Self { env, waits, log }
    }

    #[track_caller]
    pub fn run(&mut self, source: &str) {
        self.env.exec(source).unwrap();
        assert_eq!(self.env.stack_height(), 0);
    }

    #[track_caller]
    pub fn oldest(&self) -> Completion<i64> {
        self.waits.borrow_mut().pop_front().expect("nobody waits")
    }

    #[track_caller]
    pub fn complete(&mut self, n: i64) {
        self.oldest().complete(&mut self.env, n).unwrap();
        assert_eq!(self.env.stack_height(), 0);
    }

    /// Checks that the log's new lines end with these.
    #[track_caller]
    pub fn expect(&self, endings: &[&str]) {
        let lines = self.log.take();
        let matches = lines.iter().zip(endings).all(|(line, ending)| line.ends_with(ending));
        assert!(matches && lines.len() == endings.len(), "got {lines:?}, not {endings:?}");
    }

    pub fn refs(&mut self) -> usize {
        self.env.eval("collect() return Bridge.Stats().refs").unwrap()
    }
}

impl Deref for Host {
    type Target = Lua;

    fn deref(&self) -> &Lua {
        &self.env
    }
}

impl DerefMut for Host {
    fn deref_mut(&mut self) -> &mut Lua {
        &mut self.env
    }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}
