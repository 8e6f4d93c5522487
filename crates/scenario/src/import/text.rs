//! Builds templates, escaping the recorded text so that it is never read as an expression.

use percent_encoding::utf8_percent_encode;

use chatstorm_secrets::URL_UNSAFE;

/// Each expression with the text before it, and the text after the last.
#[derive(Default)]
pub(crate) struct Text(Vec<(String, String)>, String);

impl Text {
    pub(crate) fn literal(&mut self, text: &str) {
        self.1 += text;
    }

    pub(crate) fn expression(&mut self, source: &str) {
        self.0.push((std::mem::take(&mut self.1), source.to_owned()));
    }

    pub(crate) fn has_expressions(&self) -> bool {
        !self.0.is_empty()
    }

    /// Adds `prefix`, then a value of a URL's query. Its expressions are encoded as they are rendered.
    pub(crate) fn append_encoded(&mut self, prefix: &str, Text(parts, rest): Text) {
        self.literal(prefix);
        for (literal, expression) in parts {
            self.1.extend(utf8_percent_encode(&literal, URL_UNSAFE));
            self.expression(expression.trim_end_matches(" | string"));
        }
        self.1.extend(utf8_percent_encode(&rest, URL_UNSAFE));
    }

    pub(crate) fn finish(self) -> String {
        let mut template = String::new();
        for (literal, expression) in &self.0 {
            template += &escape(literal);
            // A trailing `{` would merge with the `{{` that follows.
            if template.ends_with('{') {
                template.replace_range(template.len() - 1.., "{{ '{' }}");
            }
            template += &format!("{{{{ {expression} }}}}");
        }
        template + &escape(&self.1)
    }
}

/// A template that renders as the text.
pub(crate) fn escape(text: &str) -> String {
    text.replace("{{", "{{ '{{' }}").replace("%}", "%{{ '}' }}").replace("#}", "#{{ '}' }}")
}
