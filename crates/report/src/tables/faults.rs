//! One example of each fault, to look up in the server's logs.

use serde::Serialize;

use crate::column::Column;
use crate::text::shortened;

#[derive(Serialize)]
pub(crate) struct Example {
    /// For example, "Lost (delivery) in “each”".
    pub title: String,
    pub story: String,
    pub frame: Option<String>,
    pub mend: Option<String>,
}

pub(crate) fn examples(columns: &[Column]) -> Vec<Example> {
    let mut examples = Vec::new();
    for column in columns {
        let whose =
            if columns.len() > 1 { format!(" in {}", column.quoted()) } else { String::new() };
        examples.extend(column.run.faults.iter().map(|it| Example {
            title: format!("{:?} ({}){whose}", it.fault, it.of),
            story: it.story.clone(),
            frame: it.frame.as_ref().map(|frame| shortened(frame, 1000)),
            mend: it.mend.clone(),
        }));
    }
    examples
}
