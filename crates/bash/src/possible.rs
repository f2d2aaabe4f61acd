//! Commands that a line may start, where that cannot be told for sure: in a script's strings, or
//! behind a program that is not known.
//!
//! They are kept as a line of their own, so that their doubts and redirections are not this line's.

use crate::line::{Context, Line};
use crate::word::Word;

impl Line {
    /// The commands that are only possible. A match among them is no more than a reason to ask.
    pub fn possible(&self) -> Option<&Self> {
        self.possible.as_deref()
    }

    pub(crate) fn add_possible_script(&mut self, script: &str, context: Context) {
        if self.spend_on_guess([&Word::literal(script)]) {
            self.add_possible(context, |line, context| line.read_script(script, context));
        }
    }

    pub(crate) fn add_possible_command(&mut self, words: Vec<Word>, context: Context) {
        if self.spend_on_guess(&words) {
            self.add_possible(context, |line, context| {
                line.add_command(Vec::new(), words, &mut None, context)
            });
        }
    }

    fn add_possible(&mut self, context: Context, add: impl FnOnce(&mut Self, Context)) {
        let context = Context {
            depth: context.depth,
            is_unlikely: context.is_unlikely,
            is_guessed: true,
            ..Context::default()
        };
        if self.is_possible {
            return self.without_doubts(|line| add(line, context));
        }
        let possible = self.possible.get_or_insert_default();
        possible.is_possible = true;
        possible.without_doubts(|line| add(line, context));
        if let Some(why) = possible.doubt {
            self.note_doubt(why);
        }
    }

    /// Notes the text that the line itself puts into a file, in case it then runs that file.
    pub(crate) fn note_written_text(&mut self, file: &Word, text: &Word) {
        let written = self.written_texts.entry(plain_name(file).into()).or_default();
        written.extend([&*text.text, "\n"]);
    }

    pub(crate) fn written_text(&mut self, file: &Word) -> Option<String> {
        let length = self.written_texts.get(plain_name(file))?.len();
        self.spend_on_readings(length).then(|| self.written_texts[plain_name(file)].clone())
    }
}

fn plain_name(file: &Word) -> &str {
    file.text.trim_start_matches("./")
}
