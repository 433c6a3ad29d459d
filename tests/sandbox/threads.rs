//! The time limit among threads, processes and clocks. `tests/check-slow tsan` looks for races here.

use std::thread;
use std::time::Duration;

use lua_bridge::{Clock, Env, ErrorKind, Result};

use crate::{SHORT, sandbox};

const SPINS: [&str; 3] = [
    "while true do end",
    "local t = {}; setmetatable(t, {__call = t}); while true do pcall(t) end",
    "coroutine.wrap(function() ('a'):rep(40):find(('a*'):rep(20) .. 'b') end)()",
];

#[test]
fn envs_on_several_threads_time_out_and_are_cancelled() {
    let work = |number: usize| -> Result<()> {
        for round in 0..12 {
            let mut env = sandbox();
            let (script, handle) = (SPINS[(number + round) % SPINS.len()], env.cancel_handle()?);
            env.set_time_limit(Some(Duration::from_millis(3)))?;
            assert_eq!(env.exec(script).unwrap_err().kind(), ErrorKind::TimeLimit);
            env.set_time_limit(Some(Duration::from_secs(600)))?;
            // The second request races with the end of the `Env`.
            let canceller = thread::spawn(move || (0..2).for_each(|_| handle.cancel()));
            assert_eq!(env.exec(script).unwrap_err().kind(), ErrorKind::Cancelled);
            drop(env);
            canceller.join().unwrap();
        }
        Ok(())
    };
    thread::scope(|scope| (0..4).for_each(|number| _ = scope.spawn(move || work(number).unwrap())));
}

#[test]
fn scripts_on_two_threads_cannot_change_the_locale() {
    let script = "for _ = 1, 200 do
        assert(os.setlocale() == 'C' and os.setlocale('C') == 'C' and not os.setlocale('C.UTF-8'))
    end";
    let run = || Env::builder().on_warn(|_| {}).build().unwrap().exec(script).unwrap();
    thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(run)));
}

#[cfg(unix)]
#[test]
fn the_cpu_clock_stands_while_the_host_sleeps() -> Result<()> {
    const LIMIT: Duration = Duration::from_millis(100);
    for (clock, expected) in [(Clock::Cpu, None), (Clock::Wall, Some(ErrorKind::TimeLimit))] {
        let mut env = Env::builder().time_limit(LIMIT).clock(clock).build()?;
        env.register("Sleep", || thread::sleep(LIMIT))?;
        assert_eq!(env.exec("Sleep(); Sleep()").err().map(|error| error.kind()), expected);
        let start = std::time::Instant::now();
        assert_eq!(env.exec(SPINS[0]).unwrap_err().kind(), ErrorKind::TimeLimit);
        assert!(start.elapsed() >= LIMIT);
    }
    Ok(())
}

#[test]
fn a_clock_without_a_limit_is_refused() {
    let error = Env::builder().clock(Clock::Wall).build().unwrap_err();
    assert!(error.to_string().contains("`clock` needs `time_limit`"), "{error}");
}

/// Runs `check` in a forked child, which an alarm ends if it hangs.
#[cfg(target_os = "linux")]
fn in_child(check: impl FnOnce() -> bool) {
    // SAFETY: glibc's allocator works in a child, which takes no other lock but the bridge's.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
            libc::_exit((!passed.unwrap_or(false)).into());
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[cfg(target_os = "linux")]
fn all_spins_stop(env: &mut Env) -> bool {
    SPINS
        .iter()
        .all(|script| crate::hurried(env, |env| env.exec(*script)).kind() == ErrorKind::TimeLimit)
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_keeps_its_limits() -> Result<()> {
    let mut env = sandbox();
    // This keeps the timer and its lock busy.

    let (sender, receiver) = std::sync::mpsc::channel();
    let busy = thread::spawn(move || {
        let mut env = Env::builder().time_limit(Duration::from_secs(600)).build().unwrap();
        sender.send(env.cancel_handle().unwrap()).unwrap();
        env.exec(SPINS[0]).unwrap_err().kind()
    });
    let other = receiver.recv().unwrap();
    for _ in 0..4 {
        crate::hurried(&mut env, |env| env.exec(SPINS[0]));
        in_child(|| all_spins_stop(&mut env) && all_spins_stop(&mut sandbox()));
    }
    other.cancel();
    assert_eq!(busy.join().unwrap(), ErrorKind::Cancelled);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_that_can_start_no_thread_keeps_its_limits() {
    drop(sandbox());
    in_child(|| {
        let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls change only this child. The limit does not hold for root.
        unsafe {
            libc::setrlimit(libc::RLIMIT_NPROC, &none);
            libc::setuid(65534);
        }
        let builder = thread::Builder::new().stack_size(1 << 16);
        builder.spawn(|| {}).is_err() && all_spins_stop(&mut sandbox())
    });
}

#[test]
fn a_scripts_hook_does_not_lift_the_limit() -> Result<()> {
    // SAFETY: the scripts use `debug` only for hooks.
    let mut env = unsafe { Env::builder().allow_debug_library() }.time_limit(SHORT).build()?;
    for hook in ["", "type, 'l'", "type, '', 1 << 30", "load('while true do end'), 'l'"] {
        let error = env.exec(format!("debug.sethook({hook})\nwhile true do end")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimeLimit, "{hook}");
    }
    Ok(())
}
