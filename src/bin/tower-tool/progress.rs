//! Showing how much of the journals has been read.

use std::sync::Once;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tower_tool::journal::JournalReader;

use crate::journals::warn;

/// No progress is shown for a read that is over within this time.
const QUICK_READ: Duration = Duration::from_millis(300);

pub fn with_progress(reader: JournalReader) -> JournalReader {
    shown_by(&progress_bar(), reader)
}

/// It draws itself only where standard error is a terminal, and goes with its last clone.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::default_bar().template("").expect("it is a constant");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Makes `bar` show how far `reader` is, once that has taken long enough to wonder.
pub fn shown_by(bar: &ProgressBar, reader: JournalReader) -> JournalReader {
    let (above, bar, shown) = (bar.clone(), bar.clone(), Once::new());
    let reader = reader.on_warning(move |warning| above.suspend(|| warn(warning)));
    reader.on_progress(move |read, total| {
        if bar.is_finished() || bar.elapsed() < QUICK_READ {
            return;
        }
        shown.call_once(|| {
            let template = if total == 0 {
                "Read {bytes}"
            } else {
                "Reading {wide_bar} {bytes}/{total_bytes}"
            };
            bar.set_style(bar.style().template(template).expect("it is a constant"));
            bar.set_length(total);
        });
        bar.set_position(read);
    })
}
