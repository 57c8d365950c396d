//! Rows of a name and a value, with the values aligned in one column.

use std::io;

use anstyle::Style;

use super::output::{self, PLAIN_STYLE};
use crate::util::text;

const NAME_WIDTH: usize = 14;

#[derive(Default)]
pub struct FieldList(String);

impl FieldList {
    pub fn add(&mut self, name: impl ToString, value: impl ToString) {
        self.add_styled(name, value, PLAIN_STYLE);
    }

    pub fn add_styled(&mut self, name: impl ToString, value: impl ToString, style: Style) {
        let (name, value) = (name.to_string(), value.to_string());
        self.0 += &format!("{name:<NAME_WIDTH$} {style}{}{style:#}\n", text::escape_unprintable(&value));
    }

    pub fn print(&self) -> io::Result<()> {
        output::print_styled(&self.0)
    }
}
