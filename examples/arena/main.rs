//! A battle in the terminal. The fighters are Rust objects, and all that they do is in `scripts/`.
//!
//! ```text
//! cargo run --release --example arena               # one round
//! cargo run --release --example arena -- --watch    # endless rounds; save a script to change them
//! ```
//!
//! `--scripts FOLDER` plays a copy of the scripts, and `--stubs FOLDER` writes the annotations that
//! let an editor complete and check them. `--debug PORT` waits for an editor's debugger to attach.
//! `--profile FILE` plays unseen at full speed for two seconds, prints a table, and writes folded
//! stacks, or a flame graph if the name ends in `.svg`. `--save FILE` saves the round after two
//! seconds and quits, and `--load FILE` plays on from there.

mod game;
mod round;
mod saves;
mod screen;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use lua_bridge::{Env, Error, Profiling, Result};

use game::Arena;
use round::{FRAME, Round};
use screen::{News, Screen};

const USAGE: &str = "usage: arena [--watch] [--scripts FOLDER] [--stubs FOLDER] [--debug PORT] \
                     [--profile FILE] [--save FILE] [--load FILE]";

/// How many seconds of a round `--save` plays.
const SAVED_AFTER: f64 = 2.0;

const PROFILED_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Files {
    save: Option<PathBuf>,
    load: Option<PathBuf>,
}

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
    let (mut watch, mut port, mut profile) = (false, None, None);
    let mut files = Files::default();
    let mut arguments = std::env::args_os().skip(1);
    while let Some(flag) = arguments.next() {
        let mut value = || arguments.next().ok_or_else(|| Error::host(USAGE));
        match flag.to_str() {
            Some("--watch") => watch = true,
            Some("--scripts") => scripts = value()?.into(),
            Some("--stubs") => return Env::new()?.write_stubs(value()?),
            Some("--debug") => {
                port = Some(value()?.to_string_lossy().parse().map_err(|_| Error::host(USAGE))?)
            }
            Some("--profile") => profile = Some(PathBuf::from(value()?)),
            Some("--save") => files.save = Some(value()?.into()),
            Some("--load") => files.load = Some(value()?.into()),
            _ => return Err(Error::host(USAGE)),
        }
    }

    let (news, feed) = mpsc::channel();
    let (prints, errors) = (news.clone(), news.clone());
    let mut env = Env::builder()
        .script_folder(&scripts)
        .hot_reload()
        .on_print(move |line| _ = prints.send(News::Story(String::from_utf8_lossy(line).into())))
        .on_error(move |error| _ = errors.send(News::Error(error.to_string())))
        .build()?;
    env.set_data(Arena::default());
    if let Some(port) = port {
        eprint!("{}", env.start_debugger(port)?.to_string() + "\n");
        env.wait_for_debugger(Duration::MAX)?;
    }
    match profile {
        Some(_) if watch => Err(Error::host("--profile ends by itself, so it cannot --watch")),
        Some(_) if files.save.is_some() || files.load.is_some() => {
            Err(Error::host("--profile plays rounds of its own, so it cannot --save or --load"))
        }
        Some(file) => write_profile(env, &file, feed),
        None => play(env, &scripts, watch, files, news, feed),
    }
}

/// A frame's scripts take microseconds, so a round at its own pace would hardly get a sample.
fn write_profile(mut env: Env, file: &Path, feed: Receiver<News>) -> Result<()> {
    let started = Instant::now();
    env.start_profiler(Profiling::Time { per_second: 1000 })?;
    while started.elapsed() < PROFILED_TIME {
        let mut round = Round::start(&mut env)?;
        while !round.is_over() {
            round.step(&mut env)?;
        }
        Arena::clear(&mut env)?;
        for news in feed.try_iter() {
            if let News::Error(error) = news {
                return Err(Error::host(error));
            }
        }
    }
    let profile = env.stop_profiler()?;
    print!("{profile}");
    let is_image = file.extension().is_some_and(|ending| ending == "svg");
    let text = if is_image { profile.flame_graph()? } else { profile.folded() };
    std::fs::write(file, text).map_err(|error| Error::from(error).context(file.display()))
}

fn play(
    mut env: Env,
    scripts: &Path,
    watch: bool,
    mut files: Files,
    news: Sender<News>,
    feed: Receiver<News>,
) -> Result<()> {
    let mut watcher = watch.then(|| env.watch_scripts()).transpose()?;
    let hint = match watch {
        true => format!("Edit and save any file in {}. Ctrl-C quits.", scripts.display()),
        false => "Add `-- --watch` to edit the scripts while it runs.".into(),
    };
    let mut screen = Screen::new(feed, hint)?;

    loop {
        let mut round = match files.load.take() {
            Some(file) => {
                saves::load(&mut env, &file).map_err(|error| error.context(file.display()))?;
                Round::run(&mut env, "Resume")?
            }
            None => Round::start(&mut env)?,
        };
        let save_at = env.data::<Arena>()?.clock + SAVED_AFTER;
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
            if files.save.is_some() && env.data::<Arena>()?.clock >= save_at {
                break;
            }
        }
        if let Some(file) = files.save {
            let left_out = saves::save(&mut env, &file).map_err(|it| it.context(file.display()))?;
            println!("Saved to {}, but for {left_out} tasks and listeners.", file.display());
            return Ok(());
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
