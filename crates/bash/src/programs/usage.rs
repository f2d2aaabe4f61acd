//! The options of programs that do little else than start a command.

use crate::word::{UNKNOWN, Word};

/// What stands between a wrapper's name and its command.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    /// As for `getopt`: `:` follows a letter that takes a value, and `::` one that takes it only
    /// if it is attached.
    short: &'static str,
    /// Separated by spaces. `=` follows those that take the next word as their value.
    long: &'static str,
    /// How many words, such as the duration of `timeout`, come before the command.
    operands: usize,
}

/// An option by its letter or its long name, with its value if it has one.
type GivenOption<'a> = (&'a str, &'a str);

pub(super) struct WrapperArguments<'a> {
    options: Vec<GivenOption<'a>>,
    pub(super) command: &'a [Word],
    /// The command may begin elsewhere, since an option is unknown or a word may become several.
    pub(super) is_unclear: bool,
}

impl<'a> WrapperArguments<'a> {
    /// The value of the last option with one of these names.
    pub(super) fn option(&self, names: &[&str]) -> Option<&'a str> {
        self.options.iter().rfind(|(name, _)| names.contains(name)).map(|(_, value)| *value)
    }
}

impl Usage {
    pub(super) fn of(program: &str) -> Option<Self> {
        let (short, long, operands) = match program {
            "nohup" | "builtin" | "busybox" | "noglob" => ("", "list", 0),
            "setsid" => ("cfw", "ctty fork wait", 0),
            "command" => ("pvV", "", 0),
            "unbuffer" | "chronic" => ("pev", "", 0),
            "fakeroot" => ("l:f:i:s:b:u", "lib= faked= fd-base= unknown-is-real", 0),
            "exec" => ("a:cl", "", 0),
            "env" => (
                "u:C:S:a:P:i0v",
                "unset= chdir= split-string= argv0= ignore-environment null debug block-signal \
                 default-signal ignore-signal list-signal-handling",
                0,
            ),
            "sudo" | "doas" => (
                "u:g:h:p:C:D:R:T:U:r:t:a:c:ABbEeHiKkLlNnPSsVv",
                "user= group= host= prompt= close-from= chdir= chroot= command-timeout= \
                 other-user= role= type= askpass background bell preserve-env edit set-home login \
                 remove-timestamp reset-timestamp list non-interactive preserve-groups stdin shell \
                 validate",
                0,
            ),
            "timeout" | "gtimeout" => {
                ("s:k:fpv", "signal= kill-after= foreground preserve-status verbose", 1)
            }
            "time" => ("f:o:alpqvh", "format= output= append portability quiet verbose", 0),
            "nice" => ("n:0123456789", "adjustment=", 0),
            "ionice" => ("c:n:t", "class= classdata= ignore", 0),
            "stdbuf" => ("i:o:e:", "input= output= error=", 0),
            "xvfb-run" => (
                "e:f:n:p:s:w:adl",
                "error-file= auth-file= server-num= server-args= wait= xauth-protocol= \
                 auto-servernum auto-display listen-tcp",
                0,
            ),
            "caffeinate" => ("t:w:dimsu", "", 0),
            "chrt" | "taskset" => (
                "T:P:D:abcdfiorRv",
                "sched-runtime= sched-period= sched-deadline= all-tasks cpu-list batch deadline \
                 fifo idle other rr reset-on-fork verbose",
                1,
            ),
            "chroot" => ("", "userspec= groups= skip-chdir", 1),
            "flock" => (
                "w:E:sexnouF",
                "wait= timeout= conflict-exit-code= shared exclusive nb nonblock close unlock \
                 no-fork verbose",
                1,
            ),
            "strace" | "ltrace" => (
                "a:b:e:E:I:o:O:p:P:s:S:u:U:X:AcCdDfFikqrtTvwxyzZ",
                "output= trace= attach= user= env= follow-forks summary-only summary",
                0,
            ),
            "watch" => (
                "n:q:d::bcCegprtwx",
                "interval= equexit= differences beep color no-color errexit chgexit precise \
                 no-rerun no-title no-wrap exec",
                0,
            ),
            "xargs" => (
                "a:E:I:L:n:P:s:d:J:R:S:e::i::l::0oprtx",
                "arg-file= delimiter= max-args= max-procs= max-chars= process-slot-var= eof \
                 replace max-lines null open-tty interactive no-run-if-empty verbose exit \
                 show-limits",
                0,
            ),
            "parallel" => (
                "a:C:d:E:I:j:L:n:N:P:S:0kmqrtuvX",
                "arg-file= colsep= delimiter= jobs= max-procs= max-args= sshlogin= delay= timeout= \
                 joblog= results= retries= halt= load= memfree= tmpdir= workdir= tagstring= block= \
                 keep-order null quote bar eta progress tag group ungroup line-buffer lb verbose \
                 will-cite no-notice dry-run no-run-if-empty pipe xargs shuf resume link",
                0,
            ),
            _ => return None,
        };
        Some(Self { short, long, operands })
    }

    pub(super) fn split(self, all: &[Word]) -> WrapperArguments<'_> {
        let (mut words, mut options, mut is_unclear) = (all, Vec::new(), false);
        while let Some((word, rest)) =
            words.split_first().filter(|(word, _)| word.text.starts_with('-'))
        {
            words = rest;
            let next = || words.split_off_first().map_or("", |word| &*word.text);
            is_unclear |= !match word.text.strip_prefix("--") {
                Some("") => break,
                Some(long) => self.read_long(long, next, &mut options),
                None => self.read_short(&word.text[1..], next, &mut options),
            };
        }
        let command = words.get(self.operands..).unwrap_or_default();
        is_unclear |= words.first().is_some_and(|word| self.operands > 0 && word.may_be("-\0"))
            || all[..all.len() - command.len()].iter().any(|word| word.may_repeat);
        WrapperArguments { options, command, is_unclear }
    }

    /// False if the option is unknown.
    fn read_long<'a>(
        self,
        text: &'a str,
        next: impl FnOnce() -> &'a str,
        options: &mut Vec<GivenOption<'a>>,
    ) -> bool {
        let (given, attached) =
            text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        // A long option may be shortened, and the shortest that begins so is the exact one if any is.
        let known = self.long.split(' ').chain(["help", "version"]);
        let Some(known) =
            known.filter(|known| known.starts_with(given)).min_by_key(|known| known.len())
        else {
            return attached.is_some() && !given.contains(UNKNOWN);
        };
        options.push(match known.strip_suffix('=') {
            Some(name) => (name, attached.unwrap_or_else(next)),
            None => (known, attached.unwrap_or_default()),
        });
        true
    }

    /// False if an option of the group is unknown.
    fn read_short<'a>(
        self,
        group: &'a str,
        next: impl FnOnce() -> &'a str,
        options: &mut Vec<GivenOption<'a>>,
    ) -> bool {
        for (at, letter) in group.char_indices() {
            let (name, attached) = group[at..].split_at(letter.len_utf8());
            let Some((_, marks)) = self.short.split_once(letter).filter(|_| letter != ':') else {
                return false;
            };
            if marks.starts_with(':') {
                let takes_next = attached.is_empty() && !marks.starts_with("::");
                options.push((name, if takes_next { next() } else { attached }));
                // An attached value that turns out to be empty would take the next word.
                return marks.starts_with("::")
                    || attached.is_empty()
                    || !attached.chars().all(|c| c == UNKNOWN);
            }
            options.push((name, ""));
        }
        true
    }
}
