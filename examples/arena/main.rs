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
mod round;
mod screen;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;

use lua_bridge::{Env, Error, Result};

use game::Arena;
use round::{FRAME, Round};
use screen::{News, Screen};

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

    loop {
        let mut round = Round::start(&mut env)?;
        while !round.is_over() {
            for (module, outcome) in watcher.iter_mut().flat_map(|it| it.poll(&mut env)) {
                _ = news.send(match outcome {
                    Ok(report) => News::Reload(report.to_string()),
                    Err(error) => News::Error(format!("{module} keeps its old code: {error}")),
                });
            }
            round.step(&mut env)?;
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
