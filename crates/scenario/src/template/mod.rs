//! Templates: values with Jinja expressions in `{{ }}`, parsed once and rendered per user.

mod arguments;
mod badges;
mod bindings;
mod calls;
mod digests;
mod expression;
mod functions;
mod identifiers;
mod jwt;
mod keys;
mod parse;

use std::borrow::Cow;

use minijinja::Value;
use minijinja::value::ValueKind;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

pub use bindings::{Arguments, Assignment, HeldId};
pub use expression::{Expression, Input, NoUser, Scope};
pub use parse::Names;

use super::units::Reader;
use super::value::{Json, NOT_TEXT, json_text};
pub use super::value::{Packed, from_json, integer, text_of, to_json};
pub use chatstorm_secrets::Env;
use chatstorm_secrets::URL_UNSAFE;

/// A rendered value, or the reason why the template could not be rendered.
pub type Rendered<T> = Result<T, String>;

#[derive(Clone, Debug)]
pub enum Template {
    /// A value and its JSON, which is encoded only once. The JSON is empty if the value holds
    /// bytes.
    Constant(Value, Box<str>),
    Expression(Expression),
    Text(Vec<Part>),
    List(Vec<Template>),
    Map(Vec<(Template, Template)>),
}

#[derive(Clone, Debug)]
pub enum Part {
    Literal(String),
    Value(Template),
}

/// Like [`text_of`], for text that is sent. Bytes are refused, because converting them to text
/// would change them.
fn text_to_send(value: &Value) -> Rendered<Cow<'_, str>> {
    match value.kind() {
        ValueKind::String | ValueKind::Number => Ok(text_of(value)),
        _ => json_text(value).map(Cow::Owned),
    }
}

/// A condition's truth. Data cells and `env` values are text, so `"false"` and `"0"` are false.
pub fn is_true(value: &Value) -> bool {
    match value.as_str().map(str::trim) {
        Some(text) => !text.is_empty() && text != "0" && super::units::flag(value) != Ok(false),
        None => value.is_true(),
    }
}

/// Every word of a template that could be a name. A condition needs no braces, so the text outside
/// them is searched too.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

impl Template {
    pub fn constant(value: Value) -> Self {
        let json = json_text(&value).unwrap_or_default().into();
        Self::Constant(value, json)
    }

    pub fn as_constant(&self) -> Option<&Value> {
        match self {
            Self::Constant(value, _) => Some(value),
            _ => None,
        }
    }

    pub fn value(&self, scope: &dyn Scope) -> Rendered<Value> {
        Ok(match self {
            Self::Constant(value, _) => value.clone(),
            Self::Expression(expression) => expression.evaluate(scope)?,
            Self::Text(_) => self.text(scope)?.into(),
            Self::List(items) => {
                items.iter().map(|item| item.value(scope)).collect::<Rendered<Vec<_>>>()?.into()
            }
            Self::Map(entries) => {
                let entry =
                    |(key, value): &(Self, Self)| Ok((key.value(scope)?, value.value(scope)?));
                Value::from_pairs(entries.iter().map(entry).collect::<Rendered<Vec<_>>>()?)
            }
        })
    }

    /// Renders the template as text: a string as it is, and anything else as JSON.
    pub fn text(&self, scope: &dyn Scope) -> Rendered<Cow<'_, str>> {
        Ok(self.payload(scope)?.0)
    }

    /// Like [`Self::text`], and also returns whether the text is JSON and not a plain string.
    pub fn payload(&self, scope: &dyn Scope) -> Rendered<(Cow<'_, str>, bool)> {
        Ok(match self {
            Self::Constant(_, json) if json.is_empty() => return Err(NOT_TEXT.into()),
            Self::Constant(value, json)
                if matches!(value.kind(), ValueKind::Map | ValueKind::Seq) =>
            {
                (Cow::Borrowed(json), true)
            }
            Self::Constant(value, _) => (text_of(value), value.as_str().is_none()),
            Self::Expression(expression) => {
                let value = expression.evaluate(scope)?;
                (text_to_send(&value)?.into_owned().into(), value.as_str().is_none())
            }
            Self::Text(parts) => (join(parts, scope, |_, _, _| Ok(None))?.into(), false),
            Self::List(_) | Self::Map(_) => (self.json(scope)?, true),
        })
    }

    pub fn json(&self, scope: &dyn Scope) -> Rendered<Cow<'_, str>> {
        if let Self::Constant(_, json) = self
            && !json.is_empty()
        {
            return Ok(Cow::Borrowed(json));
        }
        let mut json = Vec::with_capacity(256);
        self.write_json(scope, &mut json)?;
        Ok(String::from_utf8(json).expect("JSON is UTF-8").into())
    }

    fn write_json(&self, scope: &dyn Scope, out: &mut Vec<u8>) -> Rendered<()> {
        let unwritable = |error: serde_json::Error| error.to_string();
        match self {
            Self::Constant(_, json) if json.is_empty() => return Err(NOT_TEXT.into()),
            Self::Constant(_, json) => out.extend_from_slice(json.as_bytes()),
            Self::Expression(expression) => {
                serde_json::to_writer(out, &Json(expression.evaluate(scope)?))
                    .map_err(unwritable)?;
            }
            Self::Text(_) => serde_json::to_writer(out, &self.text(scope)?).map_err(unwritable)?,
            Self::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    out.push(if index == 0 { b'[' } else { b',' });
                    item.write_json(scope, out)?;
                }
                out.push(b']');
            }
            Self::Map(entries) => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    out.push(if index == 0 { b'{' } else { b',' });
                    match key {
                        Self::Constant(_, json) if json.starts_with('"') => {
                            out.extend_from_slice(json.as_bytes());
                        }
                        _ => serde_json::to_writer(&mut *out, &key.text(scope)?)
                            .map_err(unwritable)?,
                    }
                    out.push(b':');
                    value.write_json(scope, out)?;
                }
                out.push(b'}');
            }
        }
        Ok(())
    }

    /// Like [`Self::text`], but a value in the path or the query is percent-encoded, so that a `&`
    /// or a `/` in it has no special meaning. `| safe` turns the encoding off.
    pub fn url(&self, scope: &dyn Scope) -> Rendered<Cow<'_, str>> {
        let Self::Text(parts) = self else { return self.text(scope) };
        join(parts, scope, unsafe_in_url).map(Cow::Owned)
    }

    /// Whether rendering it sends a stamp.
    pub fn stamps(&self) -> bool {
        self.any(&Expression::stamps)
    }

    /// Whether it uses an input that passes `test`.
    pub fn uses(&self, test: &dyn Fn(&Input) -> bool) -> bool {
        self.any(&|expression| expression.inputs().any(test))
    }

    fn any(&self, test: &dyn Fn(&Expression) -> bool) -> bool {
        match self {
            Self::Constant(..) => false,
            Self::Expression(expression) => test(expression),
            Self::Text(parts) => {
                parts.iter().any(|part| matches!(part, Part::Value(value) if value.any(test)))
            }
            Self::List(items) => items.iter().any(|item| item.any(test)),
            Self::Map(entries) => {
                entries.iter().any(|(key, value)| key.any(test) || value.any(test))
            }
        }
    }

    /// Whether it reads the same for every user.
    pub fn is_fixed(&self) -> bool {
        !self.any(&|_| true)
    }

    /// The part that every rendering has in common: a mapping's constant entries, or a text's
    /// longest literal.
    pub fn fixed_part(&self) -> Option<Value> {
        let Self::Text(parts) = self else { return self.fixed_entries() };
        let literals = parts
            .iter()
            .filter_map(|part| if let Part::Literal(text) = part { Some(text) } else { None });
        literals.max_by_key(|text| text.len()).map(Value::from)
    }

    fn fixed_entries(&self) -> Option<Value> {
        let Self::Map(entries) = self else { return self.as_constant().cloned() };
        let fixed = |(key, value): &(Self, Self)| {
            let key = key.as_constant()?;
            // A part of what `$not` refuses would refuse more than the whole does.
            let is_operator = key.as_str().is_some_and(chatstorm_frame::Pattern::is_operator);
            let value =
                if is_operator { value.as_constant().cloned() } else { value.fixed_entries() };
            Some((key.clone(), value?))
        };
        // An empty mapping asks for a mapping, which the operators that were left out may not.
        let fixed = Vec::from_iter(entries.iter().filter_map(fixed));
        (!fixed.is_empty()).then(|| Value::from_pairs(fixed))
    }
}

/// Which characters to percent-encode in a value that is appended to `url`. Before the path begins,
/// a param is left as it is, but a user's own value is encoded so that it cannot end the host.
fn unsafe_in_url(
    url: &str,
    template: &Template,
    value: &Value,
) -> Rendered<Option<&'static AsciiSet>> {
    const ENDS_A_HOST: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'?').add(b'#').add(b'@');
    let after_scheme = url.split_once("://").map(|(_, rest)| rest);
    if value.is_safe() {
        Ok(None)
    } else if !after_scheme.unwrap_or(url).contains(['/', '?']) {
        Ok((after_scheme.is_some() && !template.is_fixed()).then_some(ENDS_A_HOST))
    } else if url.ends_with('/') && !url.contains('?') && matches!(value.as_str(), Some("." | ".."))
    {
        // URL parsers resolve `.` and `..` as segments even when they are percent-encoded.
        Err(format!("`{value}` would lead the URL to another path; add `| safe` if it should"))
    } else {
        Ok(Some(URL_UNSAFE))
    }
}

fn join(
    parts: &[Part],
    scope: &dyn Scope,
    to_encode: impl Fn(&str, &Template, &Value) -> Rendered<Option<&'static AsciiSet>>,
) -> Rendered<String> {
    let mut text = String::with_capacity(128);
    for part in parts {
        match part {
            Part::Literal(literal) => text.push_str(literal),
            Part::Value(template) => {
                let value = template.value(scope)?;
                match to_encode(&text, template, &value)? {
                    Some(set) => match value.as_bytes() {
                        Some(bytes) => text.extend(percent_encode(bytes, set)),
                        None => text.extend(percent_encode(text_to_send(&value)?.as_bytes(), set)),
                    },
                    None => text.push_str(&text_to_send(&value)?),
                }
            }
        }
    }
    Ok(text)
}

/// A step's option. A constant is read once before the run, and any other is computed each time it
/// is used.
#[derive(Clone, Debug)]
pub enum Setting<T> {
    Fixed(T),
    Computed(Box<Template>, Reader<T>),
}

impl<T: Clone> Setting<T> {
    pub fn get(&self, scope: &dyn Scope) -> Rendered<T> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Computed(template, read) => {
                let value = template.value(scope)?;
                read(&value).map_err(|wanted| format!("`{}` is not {wanted}", text_of(&value)))
            }
        }
    }

    pub fn fixed(&self) -> Option<&T> {
        match self {
            Self::Fixed(value) => Some(value),
            Self::Computed(..) => None,
        }
    }
}

#[cfg(test)]
mod tests;
