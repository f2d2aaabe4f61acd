//! Columns and units for a terminal. Every cell is made printable here.

use std::fmt;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::util::text::Printable;

const SCREEN_WIDTH: usize = 80;
const LONGEST_BAR: usize = 20;
const GUTTER: &str = "  ";

#[derive(Clone, Copy)]
pub(super) enum Column {
    /// To the left, and cut to at most this width.
    Text(usize),
    /// To the right.
    Number,
    /// To the left, and cut at the edge of the screen.
    Rest,
    /// As `Rest`, but cut in the middle, since the end of a command says as much as its start.
    Ends,
}

pub(super) struct Table<const N: usize> {
    columns: [Column; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub(super) fn new(columns: [Column; N]) -> Self {
        Self { columns, rows: Vec::new() }
    }

    pub(super) fn row(&mut self, cells: [&str; N]) {
        self.rows.push(std::array::from_fn(|at| match self.columns[at] {
            Column::Text(width) => clip(&Printable(cells[at]).to_string(), width),
            Column::Number | Column::Rest | Column::Ends => Printable(cells[at]).to_string(),
        }));
    }

    /// Ends each row after the first with a bar, scaled to the room that the screen has left.
    pub(super) fn add_bars(&mut self, shares: impl Iterator<Item = f64>) {
        let before: usize = self.widths()[..N - 1].iter().map(|width| width + GUTTER.len()).sum();
        let room = SCREEN_WIDTH.saturating_sub(before + "100% ".len()).min(LONGEST_BAR);
        for (row, share) in self.rows.iter_mut().skip(1).zip(shares) {
            row[N - 1] = format!("{:>3.0}% {}", share * 100.0, bar(share, room));
        }
    }

    fn widths(&self) -> [usize; N] {
        std::array::from_fn(|at| self.rows.iter().map(|row| row[at].width()).max().unwrap_or(0))
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, column), width) in row.iter().zip(self.columns).zip(widths) {
                let padding = " ".repeat(width - cell.width());
                line += &match column {
                    Column::Text(_) => format!("{cell}{padding}{GUTTER}"),
                    Column::Number => format!("{padding}{cell}{GUTTER}"),
                    Column::Rest => clip(cell, SCREEN_WIDTH.saturating_sub(line.width())),
                    Column::Ends => ends(cell, SCREEN_WIDTH.saturating_sub(line.width())),
                };
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

fn clip(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn ends(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let starts = text.char_indices().rev().map(|(at, _)| at).take(width);
    let tail = starts.map(|at| &text[at..]).take_while(|tail| tail.width() <= width / 2).last();
    let tail = tail.unwrap_or_default();
    clip(text, width - tail.width()) + tail
}

/// With commas between the thousands.
pub(super) fn count(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", count(number / 1000), number % 1000)
    }
}

pub(super) fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// To about three digits.
pub(super) fn time(micros: u64) -> String {
    let seconds = micros.saturating_add(500_000) / 1_000_000;
    match micros {
        0 => "0 s".into(),
        1..1000 => format!("{micros} µs"),
        1000..99_950 => format!("{:.1} ms", micros as f64 / 1e3),
        99_950..999_500 => format!("{:.0} ms", micros as f64 / 1e3),
        999_500..59_995_000 => format!("{:.2} s", micros as f64 / 1e6),
        _ if seconds < 3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub(super) fn money(amount: f64) -> String {
    format!("{amount:.*}", if amount < 10.0 { 4 } else { 2 })
}

/// A share from 0 to 1, in eighths of a character.
fn bar(share: f64, width: usize) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share.clamp(0.0, 1.0) * (width * 8) as f64).round() as usize;
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}
