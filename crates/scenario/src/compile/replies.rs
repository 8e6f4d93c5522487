//! What a step does with a reply: `name`, `check` and `save`.

use regex::bytes::Regex;

use super::Compiler;
use super::http::header_name;
use crate::error::Checked;
use crate::fields::Fields;
use crate::step::{Reply, Save, Source};
use crate::units;
use crate::yaml::{Entry, Node};
use chatstorm_frame::JsonPath;

pub(super) const SOURCE_KEYS: &[&str] = &["at", "header", "cookie", "regex", "default"];

impl Compiler<'_> {
    pub(super) fn reply(&mut self, fields: Fields, has_headers: bool) -> Checked<Reply> {
        let entries = fields
            .get("save")
            .map_or(Ok(&[][..]), |node| node.map("`save: { token: $.token }`"))?;
        Ok(Reply {
            save: entries
                .iter()
                .map(|entry| self.save(entry, has_headers))
                .collect::<Checked<_>>()?,
            latency: self.named_latency(fields)?,
            check: self.optional_pattern(fields.get("check"))?,
        })
    }

    fn save(&mut self, Entry { key, value, .. }: &Entry, has_headers: bool) -> Checked<Save> {
        let slot = self.saved_slot(key);
        if value.scalar().is_some() {
            return Ok(Save { slot, from: Source::Path(self.json_path(value)?), default: None });
        }
        let fields = Fields::of(value, SOURCE_KEYS)?;
        let from = match fields.one_of(&["at", "header", "cookie", "regex"])? {
            Some(("at", node)) => Source::Path(self.json_path(node)?),
            Some(("header", node)) if has_headers => {
                Source::Header(header_name(&self.fixed(node, units::text)?, node.at)?)
            }
            Some(("cookie", node)) => Source::Cookie(self.fixed(node, units::text)?),
            Some(("header", node)) => {
                return Err(node.error("only an HTTP reply has headers", "use `at` or `regex`"));
            }
            Some((_, node)) => {
                let regex = Regex::new(&self.fixed(node, units::text)?);
                Source::Regex(regex.map_err(|error| {
                    node.error(error.to_string(), "mend the regular expression")
                })?)
            }
            None => {
                return Err(
                    value.error("this says nowhere to save from", "add `at`, `header` or `regex`")
                );
            }
        };
        let default = fields
            .get("default")
            .map(|node| self.fixed(node, |value| Ok(value.clone())))
            .transpose()?;
        Ok(Save { slot, from, default })
    }

    pub(super) fn json_path(&mut self, node: &Node) -> Checked<JsonPath> {
        let source = self.fixed(node, units::text)?;
        JsonPath::parse(&source).map_err(|why| {
            node.error(
                format!("`{source}` is not a JSON path: {why}"),
                "write it like `$.user.id`, or `$['user-id']`",
            )
        })
    }
}
