//! What is wrong with a scenario or its data: where, why, and how to fix it.

use std::fmt;

use chatstorm_secrets::blank_credentials;
use chatstorm_support::suggest::nearest;

/// A line and a column, both counted from 1. Line 0 stands for the whole file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
    /// Which file of a scenario: 0 for its own, and from 1 up for those that it includes.
    pub file: u16,
}

#[derive(Debug)]
pub struct ScenarioError(Box<Details>);

#[derive(Debug, Default)]
struct Details {
    file: String,
    at: Position,
    source_line: Option<String>,
    cause: String,
    mend: String,
}

pub(crate) type Checked<T> = Result<T, ScenarioError>;

impl Position {
    pub fn error(self, cause: impl Into<String>, mend: impl Into<String>) -> ScenarioError {
        let (cause, mend) = (cause.into(), mend.into());
        ScenarioError(Box::new(Details { at: self, cause, mend, ..Details::default() }))
    }

    /// An error saying that `name` is not among the `known` names. `what` is the kind of thing,
    /// such as "step".
    pub fn unknown<'a>(
        self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> ScenarioError {
        let known: Vec<&str> = known.into_iter().collect();
        let mend = match nearest(name, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.is_empty() => format!("there is no {what} to name here"),
            None => format!("use one of: {}", known.join(", ")),
        };
        self.error(format!("unknown {what} `{name}`"), mend)
    }
}

impl ScenarioError {
    pub(super) fn at(&self) -> Position {
        self.0.at
    }

    pub(super) fn cause(&self) -> &str {
        &self.0.cause
    }

    pub(super) fn of_file(mut self, file: u16) -> Self {
        self.0.at.file = file;
        self
    }

    pub(super) fn masked(mut self, mask: impl Fn(&str) -> String) -> Self {
        self.0.cause = mask(&self.0.cause);
        self
    }

    /// Sets the error's file, unless it already has one. If the file's `text` is given, the error
    /// quotes the line.
    pub fn in_file(mut self, file: &str, text: Option<&str>) -> Self {
        let details = &mut *self.0;
        if details.file.is_empty() {
            details.file = file.to_owned();
            let index = (details.at.line as usize).checked_sub(1);
            let line = text.zip(index).and_then(|(text, index)| text.lines().nth(index));
            details.source_line = line.filter(|line| line.len() < 240).map(blank_credentials);
        }
        self
    }
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, at: Position { line, column, .. }, source_line, cause, mend } =
            &*self.0;
        match (line, column) {
            (0, _) => writeln!(f, "{file}: {cause}")?,
            (_, 0) => writeln!(f, "{file}:{line}: {cause}")?,
            _ => writeln!(f, "{file}:{line}:{column}: {cause}")?,
        }
        if let Some(source) = source_line {
            writeln!(f, "{line:>5} | {source}")?;
            writeln!(f, "      | {:>1$}", "^", (*column as usize).min(source.len() + 1))?;
        }
        write!(f, "  help: {mend}")
    }
}

impl std::error::Error for ScenarioError {}
