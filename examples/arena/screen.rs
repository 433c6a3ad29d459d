//! Draws the field. A terminal gets an animation; a pipe gets the news, and a picture a second.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write, stdout};
use std::sync::mpsc::Receiver;

use lua_bridge::{Lua, Result};

use crate::game::{Arena, HEIGHT, Point, Team, WIDTH};

const NEWS_LINES: usize = 5;

// ANSI styles.
const PLAIN: &str = "0";
const DIM: &str = "2";
const RED: &str = "1;31";
const GREEN: &str = "1;32";
const YELLOW: &str = "33";
const CYAN: &str = "1;36";

/// A line under the field.
#[derive(PartialEq)]
pub enum News {
    Story(String),
    Reload(String),
    Error(String),
}

pub struct Screen {
    pub has_shown_error: bool,
    is_terminal: bool,
    feed: Receiver<News>,
    recent: VecDeque<News>,
    hint: String,
    last_second: Option<u64>,
}

impl Screen {
    pub fn new(feed: Receiver<News>, hint: String) -> Result<Self> {
        let is_terminal = stdout().is_terminal();
        writeln!(stdout(), "{}", if is_terminal { "\x1b[2J" } else { &hint })?;
        let recent = VecDeque::new();
        Ok(Self { has_shown_error: false, is_terminal, feed, recent, hint, last_second: None })
    }

    pub fn draw(&mut self, lua: &Lua) -> Result<()> {
        let mut fresh = self.read_news();
        let text = if self.is_terminal {
            let mut lines = self.picture(lua)?;
            lines.push(self.paint(DIM, &self.hint));
            lines.extend(self.recent.iter().map(|news| self.line(news)));
            format!("\x1b[H{}\x1b[K\n\x1b[J", lines.join("\x1b[K\n"))
        } else {
            let second = Some(lua.data::<Arena>()?.clock as u64);
            if std::mem::replace(&mut self.last_second, second) != second {
                fresh.extend(self.picture(lua)?);
            }
            fresh.into_iter().map(|line| line + "\n").collect()
        };
        let mut out = stdout().lock();
        Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
    }

    /// Takes in what has happened since the last frame, and returns its lines.
    fn read_news(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        while let Ok(news) = self.feed.try_recv() {
            let is_error = matches!(news, News::Error(_));
            self.has_shown_error |= is_error;
            // A broken `Tick` fails in every frame.
            if is_error && self.recent.contains(&news) {
                continue;
            }
            lines.push(self.line(&news));
            self.recent.push_back(news);
            if self.recent.len() > NEWS_LINES {
                self.recent.pop_front();
            }
        }
        lines
    }

    fn picture(&self, lua: &Lua) -> Result<Vec<String>> {
        let arena = lua.data::<Arena>()?;
        let mut cells = vec![vec![" ".to_owned(); WIDTH]; HEIGHT];
        let mut put = |at: Point, style, glyph: &str| {
            let (row, column) = (at.y.round() as usize, at.x.round() as usize);
            let glyph = glyph.chars().next().unwrap_or('?').to_string();
            cells[row.min(HEIGHT - 1)][column.min(WIDTH - 1)] = self.paint(style, &glyph);
        };
        for spark in &arena.sparks {
            put(spark.at, YELLOW, &spark.glyph);
        }
        let mut sides = [(Team::Heroes, CYAN, 0), (Team::Monsters, RED, 0)];
        for (team, style, health) in &mut sides {
            for &fighter in &arena.fighters {
                let fighter = lua.get(fighter)?;
                if fighter.team == *team {
                    put(fighter.position, *style, &fighter.glyph);
                    *health += fighter.hp.max(0) as usize;
                }
            }
        }

        let [heroes, monsters] = sides.map(|(_, style, health)| {
            self.paint(style, &format!("{:<20}", "█".repeat(health.div_ceil(15).min(20))))
        });
        let edge = "─".repeat(WIDTH);
        let mut lines = vec![format!(" Heroes {heroes}  Monsters {monsters}"), format!("┌{edge}┐")];
        lines.extend(cells.iter().map(|row| format!("│{}│", row.concat())));
        lines.push(format!("└{edge}┘"));
        Ok(lines)
    }

    fn line(&self, news: &News) -> String {
        match news {
            News::Story(text) => self.paint(PLAIN, text),
            News::Reload(text) => self.paint(GREEN, text),
            News::Error(text) => self.paint(RED, text),
        }
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.is_terminal { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}
