use std::error::Error;
use std::iter;

/// An error and its sources on one line, without those that a message repeats.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source())
        .map(ToString::to_string)
        .reduce(|all, next| if all.contains(&next) { all } else { format!("{all}: {next}") })
        .unwrap_or_default()
}
