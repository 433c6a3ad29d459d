//! A battle in the terminal. The fighters are Rust objects, and all that they do is in `scripts/`.
//!
//! ```text
//! cargo run --release --example arena               # one round
//! cargo run --release --example arena -- --watch    # endless rounds; save a script to change them
//! ```
//!
//! `--scripts FOLDER` plays a copy of the scripts, and `--stubs FOLDER` writes the annotations that
//! let an editor complete and check them.

mod game;
mod screen;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use lua_bridge::{Env, Error, Result, Table, Task};

use game::Arena;
use screen::{News, Screen};

const FRAME: Duration = Duration::from_millis(40);
/// How long the field stays up after a round.
const PAUSE: Duration = Duration::from_millis(500);
const USAGE: &str = "usage: arena [--watch] [--scripts FOLDER] [--stubs FOLDER]";

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let mut scripts = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("examples/arena/scripts");
    let mut watch = false;
    let mut arguments = std::env::args_os().skip(1);
    while let Some(flag) = arguments.next() {
        let mut folder = || arguments.next().ok_or_else(|| Error::host(USAGE));
        match flag.to_str() {
            Some("--watch") => watch = true,
            Some("--scripts") => scripts = folder()?.into(),
            Some("--stubs") => return Env::new()?.write_stubs(folder()?),
            _ => return Err(Error::host(USAGE)),
        }
    }
    play(scripts, watch)
}

fn play(scripts: PathBuf, watch: bool) -> Result<()> {
    let (news, feed) = mpsc::channel();
    let (prints, errors) = (news.clone(), news.clone());
    let mut env = Env::builder()
        .script_folder(&scripts)
        .hot_reload()
        .on_print(move |line| _ = prints.send(News::Story(String::from_utf8_lossy(line).into())))
        .on_error(move |error| _ = errors.send(News::Error(error.to_string())))
        .build()?;
    env.set_data(Arena::default());

    let mut watcher = watch.then(|| env.watch_scripts()).transpose()?;
    let hint = match watch {
        true => format!("Edit and save any file in {}. Ctrl-C quits.", scripts.display()),
        false => "Add `-- --watch` to edit the scripts while it runs.".into(),
    };
    let mut screen = Screen::new(feed, hint)?;

    let rules: Table = env.require("Match").and_then(|module| env.convert(module))?;
    loop {
        // The round lasts as long as this task. Its error goes to the feed, and the game goes on.
        let round = rules.get(&mut env, "Play").and_then(|play| env.start_task(None, &play, ()));
        let round = round.inspect_err(|error| env.report_error(error)).ok();
        let mut pause = PAUSE;
        while !pause.is_zero() {
            if round.as_ref().is_none_or(Task::is_done) {
                pause = pause.saturating_sub(FRAME);
            }
            for (module, outcome) in watcher.iter_mut().flat_map(|it| it.poll(&mut env)) {
                _ = news.send(match outcome {
                    Ok(report) => News::Reload(report.to_string()),
                    Err(error) => News::Error(format!("{module} keeps its old code: {error}")),
                });
            }
            Arena::step(&mut env, FRAME.as_secs_f64())?;
            screen.draw(&env)?;
            std::thread::sleep(FRAME);
        }
        if !watch {
            return if screen.has_shown_error {
                Err(Error::host("a script failed"))
            } else {
                Ok(())
            };
        }
        Arena::clear(&mut env)?;
    }
}
