//! The list of subcommands in `--help`, grouped by job. Clap can only list them under one heading.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Set up", &["install", "uninstall", "init", "doctor", "trust"]),
    ("Write a policy", &["check", "test", "simulate", "packs"]),
    ("Guard calls", &["hook", "run", "proxy", "pin", "login", "logout"]),
    ("Answer what waits", &["approvals", "outcomes"]),
    ("Read the record", &["log", "report", "diff", "verify"]),
    ("Work as a team", &["serve", "upload"]),
    ("Help editors and shells", &["schema", "completions"]),
];

pub fn with_groups(command: Command) -> Command {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let width = command
        .get_subcommands()
        .map(|subcommand| subcommand.get_name().len())
        .max()
        .unwrap_or_default();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (job, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{job}:{header:#}");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let name = subcommand.get_name();
            let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(template).after_help("`tower-tool help COMMAND` says more about one.")
}
