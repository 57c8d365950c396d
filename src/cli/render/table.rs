//! Tables that fit the terminal, and stay aligned with wide characters.

use std::{fmt::Write, io};

use anstyle::Style;
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use super::output::{self, HEADING_STYLE, PLAIN_STYLE};
use crate::util::text;

pub const COLUMN_SEPARATOR: &str = "  ";
const MIN_TRUNCATED_WIDTH: usize = 12;
/// In a pipe, a longer cell overflows its column, so that one huge name does not lengthen every line.
const MAX_PADDED_WIDTH: usize = 200;

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    is_number: bool,
    pub is_hidden: bool,
    is_truncatable: bool,
    /// When the table is too wide, the column with the highest value is dropped first. 0 is never dropped.
    drop_priority: u8,
}

impl Column {
    pub const fn text(title: &'static str) -> Self {
        Self { title, is_number: false, is_hidden: false, is_truncatable: false, drop_priority: 0 }
    }

    pub const fn number(title: &'static str) -> Self {
        Self { is_number: true, ..Self::text(title) }
    }

    pub const fn truncatable(self) -> Self {
        Self { is_truncatable: true, ..self }
    }

    pub const fn visible_if(self, is_visible: bool) -> Self {
        Self { is_hidden: !is_visible, ..self }
    }

    pub const fn optional(self, drop_priority: u8) -> Self {
        Self { drop_priority, ..self }
    }
}

#[derive(Clone)]
pub struct Cell {
    pub text: String,
    pub style: Style,
}

impl Cell {
    pub fn new(value: impl ToString) -> Self {
        Self::styled(value, PLAIN_STYLE)
    }

    pub fn styled(value: impl ToString, style: Style) -> Self {
        let text = value.to_string();
        Self {
            text: if is_printable_ascii(&text) { text } else { text::escape_unprintable(&text).into_owned() },
            style,
        }
    }

    /// An unknown value is a dash.
    pub fn from_option(value: Option<impl ToString>) -> Self {
        value.map_or_else(|| Self::new("-"), Self::new)
    }
}

pub struct Table<const N: usize> {
    columns: [Column; N],
    /// The first row has the titles.
    rows: Vec<[Cell; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [Column; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        let titles = columns.map(|column| Cell::styled(column.title, HEADING_STYLE));
        Self { columns, rows: [titles].into_iter().chain(rows).collect() }
    }

    /// Each column's width within `max_width`, or 0 if it is dropped.
    fn compute_widths(&self, max_width: usize) -> [usize; N] {
        let mut natural_widths = [0; N];
        for row in &self.rows {
            for index in (0..N).filter(|index| !self.columns[*index].is_hidden) {
                natural_widths[index] = natural_widths[index].max(measure_width(&row[index].text));
            }
        }
        let sum_widths = |widths: &[usize; N]| {
            widths
                .iter()
                .filter(|width| **width > 0)
                .map(|width| width + COLUMN_SEPARATOR.len())
                .sum::<usize>()
                .saturating_sub(COLUMN_SEPARATOR.len())
        };
        let mut widths: [usize; N] = std::array::from_fn(|index| {
            if self.columns[index].is_truncatable {
                natural_widths[index].min(MIN_TRUNCATED_WIDTH)
            } else {
                natural_widths[index]
            }
        });
        while sum_widths(&widths) > max_width {
            let optional = (0..N).filter(|index| widths[*index] > 0 && self.columns[*index].drop_priority > 0);
            match (optional.max_by_key(|index| self.columns[*index].drop_priority), widths.iter_mut().max()) {
                (None, Some(widest)) => *widest -= 1,
                (dropped, _) => dropped.into_iter().for_each(|index| widths[index] = 0),
            }
        }
        // Distributes the remaining width equally among the truncated columns.
        loop {
            let truncated_columns: Vec<usize> =
                (0..N).filter(|index| (1..natural_widths[*index]).contains(&widths[*index])).collect();
            let spare_width = max_width - sum_widths(&widths);
            if truncated_columns.is_empty() || spare_width == 0 {
                return widths;
            }
            for &index in truncated_columns.iter().take(spare_width) {
                widths[index] = natural_widths[index]
                    .min(widths[index].saturating_add((spare_width / truncated_columns.len()).max(1)));
            }
        }
    }

    /// The rows, with each cell truncated or padded to its column.
    pub fn render_lines(&self, max_width: usize) -> impl Iterator<Item = Vec<Cell>> {
        let widths = self.compute_widths(max_width);
        self.rows.iter().map(move |row| {
            let to_fitted = |(cell, column, width)| Cell { text: fit_cell(cell, column, width), ..*cell };
            self.list_visible_cells(row, widths).map(to_fitted).collect()
        })
    }

    pub fn print(&self) -> io::Result<()> {
        let terminal_width = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        output::print_text(&self.render(terminal_width, output::is_colour_enabled()))
    }

    /// Nothing is truncated unless the output is a terminal.
    fn render(&self, terminal_width: Option<usize>, is_coloured: bool) -> String {
        let widths = self.compute_widths(terminal_width.unwrap_or(usize::MAX));
        let mut rendered = String::new();
        for row in &self.rows {
            for (index, (cell, column, width)) in self.list_visible_cells(row, widths).enumerate() {
                let is_too_wide = terminal_width.is_none() && width > MAX_PADDED_WIDTH;
                let width = if is_too_wide { measure_width(&cell.text).max(MAX_PADDED_WIDTH) } else { width };
                rendered.push_str(if index == 0 { "" } else { COLUMN_SEPARATOR });
                if is_coloured && cell.style != PLAIN_STYLE {
                    let style = cell.style;
                    let _ = write!(rendered, "{style}{}{style:#}", fit_cell(cell, column, width));
                } else {
                    append_fitted(&mut rendered, &cell.text, width, column.is_number);
                }
            }
            rendered.truncate(rendered.trim_end_matches(' ').len());
            rendered.push('\n');
        }
        rendered
    }

    fn list_visible_cells<'a>(
        &'a self,
        row: &'a [Cell; N],
        widths: [usize; N],
    ) -> impl Iterator<Item = (&'a Cell, &'a Column, usize)> {
        let cells = row.iter().zip(&self.columns).zip(widths);
        cells.filter(|(_, width)| *width > 0).map(|((cell, column), width)| (cell, column, width))
    }
}

/// Whether the text is printable ASCII, which is the usual case and needs no escaping.
fn is_printable_ascii(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

fn measure_width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

fn fit_cell(cell: &Cell, column: &Column, width: usize) -> String {
    let mut text = String::new();
    append_fitted(&mut text, &cell.text, width, column.is_number);
    text
}

/// Appends `text` to `line`, truncated or padded to `width`.
fn append_fitted(line: &mut String, text: &str, width: usize, is_right_aligned: bool) {
    let truncated = (measure_width(text) > width).then(|| format!("{}…", text.unicode_truncate(width - 1).0));
    let text = truncated.as_deref().unwrap_or(text);
    let padding = width.saturating_sub(measure_width(text));
    let (before, after) = if is_right_aligned { (padding, 0) } else { (0, padding) };
    line.extend(std::iter::repeat_n(' ', before));
    line.push_str(text);
    line.extend(std::iter::repeat_n(' ', after));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_huge_name_in_a_pipe_lengthens_only_its_line() {
        let huge = "x".repeat(100_000);
        let rows = [huge.as_str(), "etl"].map(|name| [Cell::new(name), Cell::new(7)]);
        let rendered = Table::new([Column::text("NAME").truncatable(), Column::number("N")], rows).render(None, false);
        assert_eq!(rendered.lines().map(str::len).collect::<Vec<_>>(), [203, 100_003, 203]);
    }

    proptest! {
        #![proptest_config(crate::util::build_proptest_config(500))]

        #[test]
        fn all_lines_have_one_width_within_the_maximum(
            max_width in 0..120usize,
            names in prop::collection::vec("[a-z数据\x1b\n ]{0,40}", 1..5),
        ) {
            let columns = [Column::text("ID"), Column::text("NAME").truncatable(), Column::number("N").optional(1)];
            let table = Table::new(columns, names.iter().map(|name| [Cell::new("id"), Cell::new(name), Cell::new(name.len())]));
            let lines: Vec<String> = table.render_lines(max_width).map(|line| text::join(line.iter().map(|cell| &cell.text), COLUMN_SEPARATOR)).collect();
            prop_assert!(lines.iter().all(|line| line.width() == lines[0].width() && line.width() <= max_width), "{lines:?}");
            prop_assert!(!lines.concat().contains(char::is_control));
        }
    }
}
