//! HTTP steps, and the URLs and headers that `connect` shares with them.

use hyper::Method;
use hyper::header::HeaderName;

use super::Compiler;
use super::destinations::Purpose;
use super::steps::Written;
use crate::error::Checked;
use crate::fields::same_key;
use crate::plan::Plan;
use crate::step::{Body, Headers, Http, Operation};
use crate::template::{NoUser, Template};
use crate::units;
use crate::yaml::{Entry, Node};
use chatstorm_audit::Source;
use chatstorm_transport::{is_whole_url, parse_url};

fn audited_as(value: &minijinja::Value) -> Result<Option<Source>, &'static str> {
    match units::flag(value) {
        Ok(is_audited) => Ok(is_audited.then_some(Source::Live)),
        Err(_) if value.as_str().is_some_and(|it| same_key(it, "history")) => {
            Ok(Some(Source::History))
        }
        Err(_) => Err("true, false or history"),
    }
}

impl Compiler<'_> {
    pub(super) fn http(
        &mut self,
        Written { keyword, value, fields }: Written,
    ) -> Checked<Operation> {
        let body = match fields.one_of(&["json", "form", "body", "file", "random_bytes"])? {
            None => Body::None,
            Some(("json", node)) => Body::Json(self.names.template(node)?),
            Some(("form", node)) => {
                if node.scalar().is_none_or(|text| !text.contains("{{")) {
                    node.map("`form: { name: ann }`")?;
                }
                Body::Form(self.names.template(node)?)
            }
            Some(("body", node)) => Body::Text(self.payload(node)?),
            Some(("file", node)) => self.file(node)?,
            Some((_, node)) => Body::RandomBytes(self.setting(node, units::size)?),
        };
        let audit = self.fixed_or(fields.get("audit"), audited_as, None)?;
        self.group.audits_replies |= audit == Some(Source::Live);
        self.group.fetches_history |= audit == Some(Source::History);
        let mut reply = self.reply(fields, true)?;
        reply.latency.get_or_insert(Plan::HTTP);
        Ok(Operation::Http(Http {
            method: Method::from_bytes(keyword.to_uppercase().as_bytes()).expect("a method"),
            url: self.url_to(Purpose::Request, value)?,
            headers: self.headers(fields.get("headers"))?,
            statuses: self.statuses(fields.get("status"))?,
            timeout_us: self.timeout(fields)?,
            follows_redirects: self.fixed_or(fields.get("redirects"), units::flag, true)?,
            body,
            audit,
            on: self.slot(fields.get("on"))?,
            reply,
        }))
    }

    fn statuses(&mut self, node: Option<&Node>) -> Checked<Vec<u16>> {
        let status = |node: &Node| match self.fixed(node, units::count)? {
            code @ 100..=999 => Ok(code as u16),
            code => Err(node
                .error(format!("{code} is not an HTTP status"), "write one like 200, or a list")),
        };
        node.map_or(&[][..], Node::one_or_many).iter().map(status).collect()
    }

    /// Reads the URL of a `connect` step or of `scrape`.
    pub(super) fn url(&mut self, node: &Node) -> Checked<Template> {
        let is_in_group = !self.group.name.is_empty();
        self.url_to(if is_in_group { Purpose::Connect } else { Purpose::Scrape }, node)
    }

    fn url_to(&mut self, purpose: Purpose, node: &Node) -> Checked<Template> {
        let mend = "write a path such as `/chat`, or a whole URL";
        let text = node.scalar().ok_or_else(|| {
            node.error(
                "this is not a path",
                format!("{mend}, and put the step's options beside it, not under it"),
            )
        })?;
        let template = self.names.text(text.trim(), node.at)?;
        self.note_destination(purpose, node, &template);
        let fixed = template.url(&NoUser).ok().filter(|_| template.is_fixed());
        match fixed.as_deref().or(text.starts_with('/').then_some("/")) {
            Some(url) if is_whole_url(url) => {
                drop(parse_url(url).map_err(|cause| node.error(cause, mend))?)
            }
            Some(_) if !self.has_target => {
                return Err(node.error(
                    "this path has no target to go to",
                    "add `target:` to the scenario, or pass --target",
                ));
            }
            _ => {}
        }
        Ok(match fixed {
            Some(url) => Template::constant((&*url).into()),
            None => template,
        })
    }

    pub(super) fn headers(&mut self, node: Option<&Node>) -> Checked<Headers> {
        let entries =
            node.map_or(Ok(&[][..]), |node| node.map("`headers: { Authorization: … }`"))?;
        entries.iter().map(|entry| self.header(entry)).collect()
    }

    pub(super) fn header(&mut self, entry: &Entry) -> Checked<(HeaderName, Template)> {
        let value = self.payload(&entry.value)?;
        super::refuse_stamps(&value, &entry.value)?;
        Ok((header_name(&entry.key, entry.at)?, value))
    }
}

pub(crate) fn header_name(name: &str, at: crate::error::Position) -> Checked<HeaderName> {
    let refuse =
        |_| at.error(format!("`{name}` is not a header's name"), "use letters, digits and `-`");
    HeaderName::from_bytes(name.as_bytes()).map_err(refuse)
}
