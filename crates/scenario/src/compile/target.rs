//! The server, and the protocol that it speaks.

use url::Url;

use super::Compiler;
use crate::error::Checked;
use crate::plan::Target;
use crate::template::NoUser;
use crate::units;
use crate::yaml::{Entry, Node, Shape};
use chatstorm_protocol::{PROTOCOLS, ProtocolSpec};
use chatstorm_transport::parse_url;

impl Compiler<'_> {
    pub(super) fn choose_protocol(&mut self, node: &Node) -> Checked<&'static ProtocolSpec> {
        let name = self.fixed(node, units::text)?;
        let letters = |name: &str| name.to_lowercase().replace(['.', '-', '_', ' '], "");
        let known = PROTOCOLS.iter().find(|spec| letters(spec.name) == letters(&name));
        known.ok_or_else(|| {
            node.at.unknown("protocol", &name, PROTOCOLS.iter().map(|spec| spec.name))
        })
    }

    pub(super) fn targets(&mut self, node: &Node) -> Checked<(Target, Vec<Url>)> {
        if let Shape::Map(entries) = &node.shape {
            return Ok((self.service(node, entries)?, Vec::new()));
        }
        let mend = "write it like ws://127.0.0.1:8080";
        let names = self.fixed(node, units::names)?;
        let mut urls =
            names.iter().map(|text| parse_url(text).map_err(|cause| node.error(cause, mend)));
        let first = urls.next().ok_or_else(|| node.error("there is no URL here", mend))??;
        Ok((Target::Url(first), urls.collect::<Checked<_>>()?))
    }

    fn service(&mut self, node: &Node, entries: &[Entry]) -> Checked<Target> {
        let mut settings = Vec::new();
        for entry in entries.iter() {
            let template = self.unsent_template(&entry.value)?;
            let text = template
                .text(&NoUser)
                .map_err(|cause| entry.value.error(cause, "use params only"))?;
            settings.push((entry.key.to_string(), text.into_owned()));
        }
        let service = settings.iter().position(|(key, _)| key == "reference");
        let missing =
            || node.error("this target names no service", "write a URL, or `{ reference: NAME }`");
        let (_, name) = settings.remove(service.ok_or_else(missing)?);
        Ok(Target::Service { name, settings })
    }
}
