//! Columns of text, with no borders.

use comfy_table::{Table, presets};

use crate::base::text::{escaped, shortened};

const MAX_CELL_WIDTH: usize = 100;

pub(crate) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(heading);
    table.add_rows(
        rows.into_iter().map(|row| row.map(|cell| shortened(&escaped(&cell), MAX_CELL_WIDTH))),
    );
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt() + "\n"
}

/// A value, or a dash for none.
pub(crate) fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
