use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::Arc;
use std::{fmt, thread};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tower::BoxError;

use super::edit::{can_restore, restore};
use super::{Answer, ApprovalRequest, Approver};
use crate::redact::MARKER;
use crate::util::text::Printable;

type ReadLine = Arc<Mutex<dyn FnMut(&mut String) -> io::Result<usize> + Send>>;

/// An [`Approver`] that asks at the terminal, one question at a time.
///
/// It shows the whole input without its secrets, and with control and invisible characters spelled
/// out. Clones share the terminal, so make one and clone it.
#[derive(Clone)]
pub struct TerminalApprover(Arc<tokio::sync::Mutex<Terminal>>);

struct Terminal {
    read_line: ReadLine,
    output: Box<dyn Write + Send>,
    reads_stdin: bool,
    /// A read cannot be interrupted, so it outlives a question that is withdrawn.
    reading: Option<oneshot::Receiver<io::Result<String>>>,
}

impl TerminalApprover {
    /// Asks on standard error and reads standard input. If that is not a terminal it refuses,
    /// since piped data is not a person.
    pub fn new() -> Self {
        let read_line = Arc::new(Mutex::new(|line: &mut String| io::stdin().read_line(line)));
        let output = Box::new(io::stderr());
        Self::of(Terminal { read_line, output, reads_stdin: true, reading: None })
    }

    /// Asks on other streams, such as an opened `/dev/tty`.
    pub fn with_io(
        mut input: impl BufRead + Send + 'static,
        output: impl Write + Send + 'static,
    ) -> Self {
        let read_line = Arc::new(Mutex::new(move |line: &mut String| input.read_line(line)));
        let output = Box::new(output);
        Self::of(Terminal { read_line, output, reads_stdin: false, reading: None })
    }

    fn of(terminal: Terminal) -> Self {
        Self(Arc::new(tokio::sync::Mutex::new(terminal)))
    }
}

impl Approver for TerminalApprover {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let answer = self.0.lock().await.ask(&request).await;
        Ok(answer.unwrap_or_else(|error| Answer::Unavailable(error.to_string())))
    }
}

impl Terminal {
    async fn ask(&mut self, request: &ApprovalRequest) -> io::Result<Answer> {
        // Check before showing the question, or it would look as if a piped answer was ignored.
        if self.reads_stdin && !io::stdin().is_terminal() {
            return Err(io::Error::other("standard input is not a terminal"));
        }
        let shown = match request.input_to_show() {
            Ok(shown) => shown,
            Err(refusal) => return Ok(refusal),
        };
        self.discard_late_answer().await?;
        let (redactor, input) = (request.call().redactor(), request.call().input());
        self.show(request, &redactor.redact(request.reason()), &shown)?;
        loop {
            let line =
                self.prompt("Allow? [y]es, for this [s]ession, [e]dit, [n]o [message]: ").await?;
            let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            match (word.to_lowercase().trim_end_matches([',', ':']), rest.trim()) {
                ("y" | "yes", "") => return Ok(Answer::Once),
                ("s" | "session", "") => return Ok(Answer::ForSession),
                ("n" | "no", message) => return Ok(Answer::Decline(message.to_owned())),
                ("e" | "edit", "") => match serde_json::from_str(
                    &self.prompt("New input, as JSON on one line: ").await?,
                ) {
                    Ok(fields) => {
                        let edit = Value::Object(fields);
                        if *shown == *input || can_restore(&edit, Some(&shown)) {
                            return Ok(Answer::Edit(restore(&edit, &shown, input)));
                        }
                        writeln!(
                            self.output,
                            "Leave a value with {MARKER} as it is, or replace all of it."
                        )?;
                    }
                    Err(error) => writeln!(
                        self.output,
                        "That is not a JSON object: {}",
                        Printable(&error.to_string())
                    )?,
                },
                _ => {}
            }
        }
    }

    /// A "yes" that was meant for a withdrawn question must not answer the next one.
    async fn discard_late_answer(&mut self) -> io::Result<()> {
        self.reading.take_if(|reading| reading.try_recv().is_ok());
        if self.reading.is_some() {
            self.prompt("\nThat question was withdrawn. Press Enter for the next one. ").await?;
        }
        Ok(())
    }

    fn show(&mut self, request: &ApprovalRequest, reason: &str, input: &Value) -> io::Result<()> {
        // In one write, so that other output cannot land in the middle of the input.
        let mut text = format!(
            "\n{} needs approval: {}\n",
            Printable(request.call().name()),
            Printable(reason)
        );
        for line in format!("{input:#}").lines() {
            text += &format!("  {}\n", Printable(line));
        }
        if input != request.call().input() {
            text += "Secrets are hidden here. The call runs with them.\n";
        }
        self.output.write_all(text.as_bytes())
    }

    async fn prompt(&mut self, prompt: &str) -> io::Result<String> {
        self.output.write_all(prompt.as_bytes())?;
        self.output.flush()?;
        let reading = match &mut self.reading {
            Some(reading) => reading,
            none => none.insert(read_on_a_thread(self.read_line.clone())?),
        };
        let line = reading.await;
        self.reading = None;
        line.map_err(io::Error::other)?
    }
}

/// Not tokio's blocking pool, whose shutdown would wait for the Enter key.
fn read_on_a_thread(read_line: ReadLine) -> io::Result<oneshot::Receiver<io::Result<String>>> {
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new().name("tower-tool approval".into()).spawn(move || {
        let mut line = String::new();
        let read = read_line.lock()(&mut line);
        sender.send(match read {
            Ok(0) => Err(io::Error::other("the terminal was closed")),
            Ok(_) => Ok(line.trim().to_owned()),
            Err(error) => Err(error),
        })
    })?;
    Ok(receiver)
}

impl Default for TerminalApprover {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for TerminalApprover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TerminalApprover").finish_non_exhaustive()
    }
}
