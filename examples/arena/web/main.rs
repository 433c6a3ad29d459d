//! The arena for a web page, which `page.js` drives with messages in JSON.

#[path = "../game.rs"]
mod game;
#[path = "../round.rs"]
mod round;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use lua_bridge::{Env, Error, Result};
use serde_json::{Value, json};

use game::{Arena, HEIGHT, Team, WIDTH};
use round::{FRAME, Round};

macro_rules! scripts {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../scripts/", $name, ".lua")))),*] };
}

const SCRIPTS: [(&str, &str); 8] =
    scripts!("Knight", "Archer", "Cleric", "Ogre", "Slime", "Droplet", "Fighter", "Match");

/// An endless loop in a script ends after this, and the page lives on.
const TIME_LIMIT: Duration = Duration::from_millis(100);

struct Game {
    env: Env,
    round: Round,
    news: Receiver<Value>,
}

impl Game {
    fn open() -> Result<Self> {
        let (prints, news) = channel();
        let errors = prints.clone();
        let mut env = Env::builder()
            .sandbox()
            .exports(|_| true)
            .time_limit(TIME_LIMIT)
            .hot_reload()
            .on_print(move |line| {
                _ = prints.send(json!({ "story": String::from_utf8_lossy(line) }))
            })
            .on_error(move |error| _ = errors.send(json!({ "error": error.to_string() })))
            .build()?;
        env.set_data(Arena::default());
        SCRIPTS.iter().try_for_each(|(name, source)| env.set_source(name, source))?;
        // Only a module that is loaded can be reloaded.
        SCRIPTS.iter().try_for_each(|(name, _)| env.require(name).map(drop))?;
        Ok(Self { round: Round::start(&mut env)?, env, news })
    }

    fn answer(&mut self, request: &Value) -> Result<Value> {
        match (request["ask"].as_str(), request["module"].as_str(), request["source"].as_str()) {
            (Some("setup"), ..) => {
                let frame = FRAME.as_secs_f64();
                Ok(json!({ "width": WIDTH, "height": HEIGHT, "frame": frame, "scripts": SCRIPTS }))
            }
            (Some("frame"), ..) => self.frame(),
            (Some("reload"), Some(module), Some(source)) => {
                self.env.set_source(module, source)?;
                Ok(json!({ "report": self.env.reload(module)?.to_string() }))
            }
            _ => Err(Error::host(format!("unknown request {request}"))),
        }
    }

    /// Plays a frame, and describes the field.
    fn frame(&mut self) -> Result<Value> {
        let env = &mut self.env;
        if self.round.is_over() {
            Arena::clear(env)?;
            self.round = Round::start(env)?;
        }
        self.round.step(env)?;

        let arena = env.data::<Arena>()?;
        let mut marks = Vec::new();
        for spark in &arena.sparks {
            marks.push(
                json!({ "x": spark.at.x, "y": spark.at.y, "glyph": spark.glyph, "side": "spark" }),
            );
        }
        for &fighter in &arena.fighters {
            let it = env.get(fighter)?;
            let side = if it.team == Team::Heroes { "hero" } else { "monster" };
            let (x, y) = (it.position.x, it.position.y);
            marks.push(json!({ "x": x, "y": y, "glyph": it.glyph, "side": side, "hp": it.hp }));
        }
        Ok(json!({ "marks": marks, "news": self.news.try_iter().collect::<Vec<_>>() }))
    }
}

thread_local! {
    static GAME: RefCell<Result<Game>> = RefCell::new(Game::open());
    static ANSWER: RefCell<CString> = RefCell::default();
}

/// Answers a request. The answer lasts until the next call.
///
/// # Safety
/// `request` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arena_ask(request: *const c_char) -> *const c_char {
    // SAFETY: the page passes a C string, and keeps it for the call.
    let request = unsafe { CStr::from_ptr(request) };
    let answer = GAME.with_borrow_mut(|game| {
        let request = serde_json::from_slice(request.to_bytes()).map_err(Error::host)?;
        game.as_mut().map_err(|error| error.clone())?.answer(&request)
    });
    let answer = answer.unwrap_or_else(|error| json!({ "error": error.to_string() }));
    ANSWER.set(CString::new(answer.to_string()).expect("JSON escapes a zero"));
    ANSWER.with_borrow(|answer| answer.as_ptr())
}

fn main() {}
