//! Endless recursion is an error on any stack.

use std::cell::RefCell;
use std::rc::Rc;

use lua_bridge::*;

const RECURSIONS: [&str; 4] = [
    "local function f() ('x'):gsub('x', f) end f()",
    "local function f() table.sort({ 1, 2 }, f) end f()",
    "local function f() Here(); Call(f) end f()",
    "local t = {} t[1] = t Convert(t)",
];

fn here() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker).addr()
}

struct Nest(#[allow(dead_code, reason = "only converted")] Vec<Nest>);

impl FromLua for Nest {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        lua.convert(value).map(Self)
    }
}

/// The addresses at which `Here` has run.
type Seen = Rc<RefCell<Vec<usize>>>;

fn open(builder: EnvBuilder) -> Result<(Env, Seen)> {
    let (mut env, seen) = (builder.build()?, Seen::default());
    let inner = seen.clone();
    env.register("Here", move || inner.borrow_mut().push(here()))?;
    env.register("Call", |lua: &mut Lua, body: Function| body.run(lua, ()))?;
    env.register("Convert", |_: Nest| ())?;
    Ok((env, seen))
}

fn recurse(env: &mut Env) {
    for source in RECURSIONS {
        let message = env.exec(source).unwrap_err().to_string();
        assert!(
            message.contains("overflow") || message.contains("nested deeper"),
            "{source}: {message}"
        );
        assert_eq!(env.eval::<i32>("return 1").unwrap(), 1);
    }
}

fn on_thread(kibibytes: usize, body: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    std::thread::Builder::new().stack_size(kibibytes << 10).spawn(body)?.join().unwrap()
}

#[test]
fn a_sandbox_survives_recursion_on_a_small_thread() -> Result<()> {
    [128, 2048].into_iter().try_for_each(|size| {
        let patient = || Env::builder().sandbox().time_limit(std::time::Duration::MAX);
        on_thread(size, move || open(patient()).map(|(mut env, _)| recurse(&mut env)))
    })
}

#[test]
fn a_host_can_forbid_other_stacks_on_a_small_thread() -> Result<()> {
    on_thread(512, || {
        let (mut env, seen) = open(Env::builder().stay_on_stack())?;
        recurse(&mut env);
        // The system may give a thread more stack than it asks for, so this looks for a jump.
        let all = [vec![here()], seen.take()].concat();
        assert!(all.len() > 10 && all.windows(2).all(|it| it[0].abs_diff(it[1]) < 64 << 10));
        Ok(())
    })
}

// On Windows it is a fiber, which is made for each call.
#[cfg(unix)]
#[test]
fn the_extra_stack_is_kept_between_calls_on_a_small_thread() -> Result<()> {
    on_thread(128, || {
        // Not all 128 KiB: some are above this frame, and the extra stack may be mapped just below.
        let own = here() - (64 << 10)..here();
        let (mut env, seen) = open(Env::builder())?;
        // If the stack were given back, these would take its address.
        let others: Vec<_> = (0..20).map(|_| (env.run("Here", ()), vec![0u8; 2 << 20])).collect();
        let all = seen.take();
        assert!(others.iter().all(|it| it.0.is_ok()));
        assert_eq!(all, [all[0]; 20]);
        assert!(!own.contains(&all[0]), "{:#x} is in {own:#x?}", all[0]);
        Ok(())
    })
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod fibers {
    use std::cell::Cell;
    use std::ops::Range;

    use super::*;

    /// Runs `body` on a stack from the heap, whose range it gets.
    fn on_fiber(body: &mut dyn FnMut(Range<*const u8>)) {
        thread_local!(static START: Cell<*mut &'static mut dyn FnMut()> = const { Cell::new(std::ptr::null_mut()) });
        extern "C" fn start() {
            // SAFETY: `on_fiber` waits for this, with the closure alive.
            unsafe { (*START.get())() }
        }
        let mut stack = vec![0u8; 384 << 10];
        let range = stack.as_ptr_range();
        let mut run: &mut dyn FnMut() = &mut || body(range.clone());
        START.set((&raw mut run).cast());
        // SAFETY: both contexts and the stack outlive the fiber, which returns to `home`.
        unsafe {
            let [mut home, mut fiber]: [libc::ucontext_t; 2] = std::mem::zeroed();
            assert_eq!(libc::getcontext(&mut fiber), 0);
            (fiber.uc_stack.ss_sp, fiber.uc_stack.ss_size) =
                (stack.as_mut_ptr().cast(), stack.len());
            fiber.uc_link = &mut home;
            libc::makecontext(&mut fiber, start, 0);
            assert_eq!(libc::swapcontext(&mut home, &fiber), 0);
        }
    }

    #[test]
    fn recursion_in_a_fiber_is_an_error_on_a_small_thread() -> Result<()> {
        on_thread(2048, || {
            let (mut env, _) = open(Env::builder())?;
            recurse(&mut env);
            on_fiber(&mut |_| recurse(&mut env));
            Ok(())
        })
    }

    #[test]
    fn a_host_names_the_fiber_to_stay_in_on_a_small_thread() -> Result<()> {
        on_thread(2048, || {
            let warnings = crate::support::Log::default();
            let sink = warnings.clone();
            let builder =
                Env::builder().stay_on_stack().on_warn(move |line| sink.push(line.escape_ascii()));
            let (mut env, seen) = open(builder)?;
            on_fiber(&mut |stack| {
                assert!(env.run("Here", ()).unwrap_err().to_string().contains("C stack overflow"));
                assert!(warnings.take()[0].contains("set_native_stack"));
                // SAFETY: this is the running fiber's stack.
                unsafe { env.set_native_stack(Some(stack.clone())) };
                recurse(&mut env);
                let (all, range) = (seen.take(), stack.start.addr()..stack.end.addr());
                assert!(all.len() > 10 && all.iter().all(|address| range.contains(address)));
                // SAFETY: no stack is named.
                unsafe { env.set_native_stack(None) };
            });
            recurse(&mut env);
            Ok(())
        })
    }
}
