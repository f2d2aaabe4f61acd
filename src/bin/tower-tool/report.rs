//! `tower-tool report`, and the reading and printing that `diff` shares with it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tower_tool::journal::Report;

/// Sum up a journal on one screen.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The journal, or - for standard input.
    journal: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Print all the figures as JSON.
    #[arg(long)]
    json: bool,
    /// What a million input and output tokens of a model cost, as in my-model=0.25/2. May be repeated.
    #[arg(long, value_name = "MODEL=IN/OUT", value_parser = Price::parse)]
    price: Vec<Price>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.options.print(&args.options.read(&args.journal)?)
}

#[derive(Clone, Debug)]
struct Price {
    model: String,
    input: f64,
    output: f64,
}

impl Price {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let amount = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|amount: &f64| amount.is_finite() && amount.is_sign_positive())
        };
        let price = || {
            let (model, amounts) = text.rsplit_once('=')?;
            let (input, output) = amounts.split_once('/')?;
            Some(Self {
                model: model.trim().into(),
                input: amount(input)?,
                output: amount(output)?,
            })
        };
        price().ok_or(
            "expected a model and two plain numbers with a decimal point, as in my-model=0.25/2",
        )
    }
}

impl Options {
    /// Reads a journal, and warns of what it skipped or could not price.
    pub fn read(&self, path: &Path) -> anyhow::Result<Report> {
        let report =
            read_with_progress(path).with_context(|| format!("cannot report on {path:?}"))?;
        let report = self.price.iter().fold(report, |report, price| {
            report.with_price(&price.model, price.input, price.output)
        });
        // A warning that cannot be shown is no reason to withhold the report.
        let warn =
            |warning: &dyn Display| drop(writeln!(io::stderr(), "warning: {path:?}: {warning}"));
        report.damaged_lines().iter().for_each(|line| warn(line));
        if !self.price.is_empty() && report.cost().is_none() {
            warn(
                &"no total cost: it needs token counts, and a --price with the exact name of each model",
            );
        }
        Ok(report)
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    pub fn print(&self, figures: &(impl Display + Serialize)) -> anyhow::Result<ExitCode> {
        print(&if self.json {
            ascii(&serde_json::to_string_pretty(figures)?)
        } else {
            figures.to_string()
        })
    }
}

pub fn print(text: &str) -> anyhow::Result<ExitCode> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// The bar draws itself only where standard error is a terminal.
fn read_with_progress(path: &Path) -> anyhow::Result<Report> {
    if path == "-" {
        return Ok(Report::from_reader(io::stdin().lock())?);
    }
    let file = File::open(path)?;
    let bar = ProgressBar::new(file.metadata()?.len())
        .with_style(ProgressStyle::with_template("Reading {wide_bar} {bytes}/{total_bytes}")?)
        .with_finish(ProgressFinish::AndClear);
    Ok(Report::from_reader(bar.wrap_read(file))?)
}

/// The same JSON in ASCII. Serde escapes only the first 32 of the characters that steer a terminal.
fn ascii(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => escaped.push(byte.into()),
            _ => escaped += &format!("\\u{unit:04x}"),
        }
    }
    escaped
}
