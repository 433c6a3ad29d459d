//! The manual's Lua samples run, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use lua_bridge::{Chunk, Class, Delegate, Env, Multicast, Result};

/// The class of the page on delegates.
#[derive(Class, Default)]
#[lua(rename_all = "PascalCase")]
struct Bell {
    on_ring: Multicast<(i32,)>,
    may_ring: Delegate<(i32,), bool>,
}

/// What the samples that are fragments take for granted.
const SETTING: &str = "
    Delay = Host.World.Delay
    self = { Hear = print, RaiseAlarm = function() end, ReturnToPost = function() end }";

const CONCLUSION: &str = "
    Host.World.Tick(60)
    assert(Bridge.Stats().tasks == 0, 'a task is still waiting')
    assert(#Host.World.TakeErrors() == 0, 'the error handler was called')";

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "benches/README.md", "vendor/README.md"].map(|it| root.join(it));
    docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain(others)
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// Runs a page's samples in one fixture host. One that starts with `-- NAME.lua` is that module.
fn run_samples(path: &Path, text: &str) -> Result<usize> {
    let mut env = lua_bridge_fixture::open(Env::builder())?;
    env.set_global("bell", Bell::default())?;
    env.exec(SETTING)?;
    let samples: Vec<_> =
        text.split("```lua\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    for &sample in &samples {
        let title = sample.lines().next().unwrap();
        match title.strip_prefix("-- ").and_then(|file| file.strip_suffix(".lua")) {
            Some(module) => {
                env.set_source(module, sample)?;
                env.exec(format!("Host.World.Spawn(Host.Pawn, '{module}'):TakeDamage(10)"))?;
            }
            None => env.exec(Chunk::new(sample).name(path.display().to_string()))?,
        }
    }
    env.exec(CONCLUSION)?;
    Ok(samples.len())
}

#[test]
fn every_lua_sample_runs() {
    let run = |(path, text): &(PathBuf, String)| {
        run_samples(path, text).unwrap_or_else(|error| panic!("{}: {error:#}", path.display()))
    };
    assert!(pages().iter().map(run).sum::<usize>() > 0);
}

#[test]
fn every_page_with_a_rust_sample_is_a_doctest() {
    let listed = include_str!("../../docs/samples.rs");
    for (path, _) in pages().iter().filter(|(_, text)| text.contains("```rust")) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        // Its sample needs another build, which tests/module/check makes.
        if name == "native-modules" {
            continue;
        }
        assert!(listed.split(|it: char| !it.is_alphabetic()).any(|word| word == name), "{name}");
    }
}

fn has_heading(text: &str, anchor: &str) -> bool {
    let headings = text.lines().filter(|line| line.starts_with('#'));
    headings
        .map(|line| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-"))
        .map(|heading| heading.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
        .any(|heading| heading == anchor)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, text) in pages() {
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let found = match anchor {
                "" => target.exists(),
                _ => fs::read_to_string(target).is_ok_and(|page| has_heading(&page, anchor)),
            };
            assert!(found, "{}: {link}", path.display());
        }
    }
}

#[test]
fn the_architecture_page_names_real_files_and_all_that_allow_unsafe() {
    fn sources(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
    }
    fn paths_in(text: &str) -> Vec<&str> {
        text.split('`').filter(|it| it.contains('/') && !it.contains(char::is_whitespace)).collect()
    }

    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let src = root.join("lua-bridge/src");
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    for path in paths_in(&page) {
        assert!(src.join(path).exists() || root.join(path).exists(), "there is no {path}");
    }
    let (_, section) = page.split_once("**Where `unsafe` lives.**").unwrap();
    let listed = paths_in(section.split("\n\n").nth(1).unwrap());
    let mut allowing = sources(&src);
    allowing.retain(|file| fs::read_to_string(file).unwrap().contains("allow(unsafe_code)"));
    assert!(!allowing.is_empty());
    for file in allowing {
        assert!(listed.iter().any(|it| file.starts_with(src.join(it))), "{file:?} is not listed");
    }
}
