//! Writes names and documentation so that they stay text, whatever they hold.

use std::fmt::{Display, Write};

const KEYWORDS: [&str; 22] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in",
    "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// The source of a stub file.
#[derive(Default)]
pub(super) struct Text(pub String);

impl Text {
    pub fn line(&mut self, line: impl Display) {
        self.0 += &format!("{line}\n");
    }

    /// Adds documentation. Markdown's backslash keeps a line from being read as an annotation.
    pub fn doc(&mut self, doc: &str) {
        for line in doc.lines().flat_map(|line| line.split('\r')) {
            let line = line.replace(char::is_control, " ");
            let rest = line.trim_start_matches(|it: char| it == '-' || it.is_whitespace());
            let start = &line[..line.len() - rest.len()];
            let escape = if rest.starts_with(['@', '|']) { "\\" } else { "" };
            self.line(format!("--- {start}{escape}{rest}").trim_end());
        }
    }

    /// Declares `table[name]` as having a type.
    pub fn typed_field(&mut self, table: &str, name: &str, ty: &str) {
        self.line(format_args!("---@type {ty}\n{} = nil\n", indexed(table, name)));
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.bytes().next().is_some_and(|first| !first.is_ascii_digit())
        && name.bytes().all(is_word_byte)
        && !KEYWORDS.contains(&name)
}

/// A Lua string literal.
pub(super) fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for character in text.chars() {
        if character.is_control() || matches!(character, '"' | '\\') {
            _ = write!(literal, "\\u{{{:x}}}", u32::from(character));
        } else {
            literal.push(character);
        }
    }
    literal + "\""
}

/// A key in a table constructor.
pub(super) fn key(name: &str) -> String {
    if is_identifier(name) { name.into() } else { format!("[{}]", quoted(name)) }
}

/// The expression for `table[name]`.
pub(super) fn indexed(table: &str, name: &str) -> String {
    format!("{table}{}{}", if is_identifier(name) { "." } else { "" }, key(name))
}

/// The expression for a global. `host` is a local of the stub file.
pub(super) fn global(name: &str) -> String {
    if is_identifier(name) && name != "host" { name.into() } else { indexed("_G", name) }
}

/// One part of a dotted type name. Distinct names give distinct words, none with a dot.
pub(super) fn type_word(name: &str) -> String {
    let mut word = String::new();
    if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        word.push_str("_-x");
    }
    for byte in name.bytes() {
        if is_word_byte(byte) {
            word.push(byte.into());
        } else {
            _ = write!(word, "-{byte:02x}");
        }
    }
    word
}

/// A type's name, whose dots stay unless it could then be one of the names that the stubs add.
pub(super) fn type_path(name: &str) -> String {
    const ADDED: [&str; 7] = ["Delegate", "Input", "Instance", "Members", "Name", "Table", "Type"];
    let is_plain = name.split('.').all(|part| is_identifier(part) && !ADDED.contains(&part));
    if is_plain { name.into() } else { type_word(name) }
}

/// An identifier like `name` for the parameter at a position, other than those that are `taken`.
pub(super) fn parameter(name: &str, position: usize, taken: impl Fn(&str) -> bool) -> String {
    let mut word: String =
        name.bytes().map(|byte| if is_word_byte(byte) { byte.into() } else { '_' }).collect();
    if word.bytes().next().is_none_or(|first| first.is_ascii_digit()) {
        word = format!("arg{position}");
    }
    while !is_identifier(&word) || word == "_ENV" || taken(&word) {
        word.push('_');
    }
    word
}
