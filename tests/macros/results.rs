//! Results that borrow.

use std::borrow::Cow;

use lua_bridge::{Class, Lua, Obj, Result, Struct, export};

use crate::env;

#[derive(Struct, Clone)]
struct Cover {
    colour: i32,
}

#[derive(Class)]
struct Book {
    title: String,
    cover: Cover,
    pages: Vec<i32>,
}

#[export]
impl Book {
    #[lua(constructor)]
    fn new(title: String) -> Self {
        Self { title, cover: Cover { colour: 3 }, pages: vec![10, 20] }
    }

    #[lua(getter)]
    fn name(&self) -> &str {
        &self.title
    }

    fn bytes(&self) -> &[u8] {
        self.title.as_bytes()
    }

    fn parts(&mut self) -> (&mut Cover, i32, &[i32]) {
        (&mut self.cover, 1, &self.pages)
    }

    fn after<'a>(&'a self, prefix: &str) -> Result<Option<&'a str>> {
        Ok(self.title.strip_prefix(prefix))
    }

    fn words(&self) -> (Vec<&str>, [Cow<'_, str>; 1]) {
        (self.title.split(' ').collect(), [Cow::Borrowed(&self.title)])
    }

    fn through_token(this: Obj<Self>, lua: &mut Lua) -> Result<&str> {
        Ok(&lua.get(this)?.title)
    }

    fn kind(&self) -> &'static str {
        "book"
    }

    fn trim(text: &str) -> &str {
        text.trim()
    }

    fn trim_counting<'a>(text: &'a str, #[lua(out)] cut: &mut usize) -> &'a str {
        *cut = text.len() - text.trim().len();
        text.trim()
    }
}

fn with_book(code: &str) -> Result<()> {
    env().exec(format!("local book = Host.Book('Moby Dick'); {code}"))
}

#[test]
fn a_string_of_an_object_is_copied() -> Result<()> {
    with_book(
        "assert(book.name == 'Moby Dick' and book:bytes() == 'Moby Dick')
         assert(book:through_token() == 'Moby Dick' and book:kind() == 'book')",
    )
}

#[test]
fn a_struct_or_slice_of_an_object_is_copied() -> Result<()> {
    with_book(
        "local cover, one, pages = book:parts()
         assert(cover.colour == 3 and one == 1 and pages[2] == 20)
         cover.colour, pages[2] = 4, 0
         assert(book.cover.colour == 3 and book.pages[2] == 20)",
    )
}

#[test]
fn borrows_are_found_inside_containers() -> Result<()> {
    with_book(
        "assert(book:after('Moby ') == 'Dick' and book:after('x') == nil)
         local words, titles = book:words()
         assert(words[2] == 'Dick' and titles[1] == 'Moby Dick')",
    )
}

#[test]
fn a_result_may_borrow_from_a_string_argument() -> Result<()> {
    env().exec(
        "assert(Host.Book.trim(' a ') == 'a')
         local text, cut = Host.Book.trim_counting(' a  ')
         assert(text == 'a' and cut == 3)",
    )
}
