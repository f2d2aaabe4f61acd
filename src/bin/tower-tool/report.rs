//! `tower-tool report`, and the reading and printing that `diff` shares with it.

mod html;
pub mod page;
pub mod row;
mod rules;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use tower_tool::Printable;
use tower_tool::journal::{JournalReader, Report};

use self::html::Page;
use crate::journals::{QueryFlags, warn};
use crate::output::print;
use crate::progress::with_progress;

/// Sum up journals on one screen, on a page to search, or as allow rules
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    journals: QueryFlags,
    /// Write one self-contained page to this file
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
    /// Print only allow rules for the routine calls that the policy's default stops, as TOML
    #[arg(long, conflicts_with_all = ["json", "html", "price"])]
    rules: bool,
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
    if args.rules {
        return print(&rules::suggest(&args.journals)?);
    }
    args.journals.check_one_source()?;
    let (journals, options) = (args.journals.open()?, args.options);
    let Some(path) = args.html else { return options.print(&options.read(journals)?) };
    Page::check_target(&path)?;
    let mut page = Page::default();
    let report = Report::from_journals_with(with_progress(journals), |call| page.add(&call))?;
    page.write(&options.priced(report), &args.journals.selection()?, &path)?;
    Ok(ExitCode::SUCCESS)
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
    pub fn read(&self, journals: JournalReader) -> anyhow::Result<Report> {
        Ok(self.priced(Report::from_journals(with_progress(journals))?))
    }

    fn priced(&self, report: Report) -> Report {
        let report = self.price.iter().fold(report, |report, price| {
            report.with_price(&price.model, price.input, price.output)
        });
        if !self.price.is_empty() && report.cost().is_none() {
            warn(
                "no total cost: it needs token counts, and a --price with the exact name of each model",
            );
        }
        report
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    pub fn print(&self, figures: &(impl Display + Serialize)) -> anyhow::Result<ExitCode> {
        print(&if self.json {
            Printable(&serde_json::to_string_pretty(figures)?).as_json().into_owned()
        } else {
            figures.to_string()
        })
    }
}
