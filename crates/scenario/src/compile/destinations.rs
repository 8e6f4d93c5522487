//! Where the steps go. A step with a whole URL ignores the target, so a run could pass without ever
//! reaching the server that it is said to test.

use std::cell::RefMut;
use std::sync::Arc;

use minijinja::Value;
use rand::rngs::Xoshiro256PlusPlus;
use url::{Position as In, Url};

use super::Compiler;
use crate::Choices;
use crate::error::{Checked, Position};
use crate::fields::Fields;
use crate::plan::{Group, Plan, Target};
use crate::template::{Input, NoUser, Part, Rendered, Scope, Template, words};
use crate::yaml::Node;
use chatstorm_transport::{Address, is_whole_url};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Connect,
    Request,
    Scrape,
}

pub(crate) struct Destination {
    purpose: Purpose,
    at: Position,
    group: String,
    source: String,
    url: Template,
}

impl Plan {
    /// Whether it scrapes an address that does not follow the target.
    pub fn scrapes_elsewhere(&self) -> bool {
        self.scrape.iter().flat_map(|scrape| &scrape.urls).any(|url| is_whole_url(url))
    }
}

impl Compiler<'_> {
    pub(super) fn note_destination(&mut self, purpose: Purpose, node: &Node, url: &Template) {
        if !self.group.ruled_out {
            let (group, source) = (self.group.name.clone(), node.scalar().unwrap_or("").into());
            self.destinations.push(Destination {
                purpose,
                at: node.at,
                group,
                source,
                url: url.clone(),
            });
        }
    }

    pub(super) fn check_destinations(
        &mut self,
        top: Fields,
        choices: &Choices,
        (target, more_targets): (&Target, &[Url]),
        groups: &[Arc<Group>],
    ) -> Checked<()> {
        // A worker is given what its coordinator has checked.
        let Some(target) = target.url().filter(|_| choices.given.is_none()) else { return Ok(()) };
        let own = top.get("target").filter(|_| choices.target.is_some());
        // A target that is replaced may use variables that are not set.
        let (own, more_own) =
            own.and_then(|node| self.targets(node).ok()).unwrap_or((Target::None, Vec::new()));
        let replaced = own.url().into_iter().chain(&more_own).chain(&choices.rival);
        let replaced = Vec::from_iter(replaced.filter_map(|url| server_of(url.as_str())));
        let ours = server_of(target.as_str());
        let is_ours = |server: &String| Some(server) == ours.as_ref();

        // Each destination with its server, or with None if it goes to the target.
        let mut all = Vec::new();
        for it in &self.destinations {
            let group = groups.iter().find(|group| group.name == it.group);
            if group.is_none_or(|group| group.users > 0) {
                let server = first_server(it, group);
                all.push((it, server.filter(|it| !is_ours(it) || !more_targets.is_empty())));
            }
        }
        let first_unless_any_follows = |counts: &dyn Fn(&Destination) -> bool| {
            let mut steps = all.iter().filter(|(it, _)| counts(it));
            steps.clone().all(|(_, server)| server.is_some()).then(|| steps.next()).flatten()
        };
        // A URL that is set by `--set` or `env` goes where the user chose. That is not enough in a
        // comparison, where the URL would be the same for both sides.
        let is_moved = |it: &Destination| {
            let is_given = |word| word == "env" || choices.set.iter().any(|(key, _)| key == word);
            choices.rival.is_none() && words(&it.source).any(is_given)
        };
        let is_left_behind = |server: &String| !is_ours(server) && replaced.contains(server);
        let is_driven = groups.iter().any(|group| group.driver.is_some());
        let stray = (all.iter().find(|(_, server)| server.as_ref().is_some_and(is_left_behind)))
            .or(first_unless_any_follows(&|it| !is_driven && it.purpose != Purpose::Scrape))
            .or(first_unless_any_follows(&|it| {
                choices.target.is_some() && it.purpose == Purpose::Connect && !is_moved(it)
            }));
        match stray {
            Some((it, Some(server))) => Err(it.at.error(
                format!("this goes to {server}, whichever server the target names"),
                "write only the path, so that it goes to the target; for a second server, use a param and --set",
            )),
            _ => Ok(()),
        }
    }
}

/// The host and port of a whole URL.
fn server_of(text: &str) -> Option<String> {
    let url = Address::resolve(None, text).ok()?.url;
    let host = url[In::BeforeHost..In::AfterHost].replace("localhost", "127.0.0.1");
    Some(format!("{host}:{}", url.port_or_known_default()?))
}

/// Where the group's first user goes, if the start of the URL says that it is a whole one.
fn first_server(
    Destination { url, source, .. }: &Destination,
    group: Option<&Arc<Group>>,
) -> Option<String> {
    let table = group.and_then(|group| group.table.as_ref()).filter(|it| it.row_count() > 0);
    let user = FirstUser(table.map(|table| table.row(0)));
    let Template::Text(parts) = url else { return server_of(&url.text(&user).ok()?) };
    let text = |part: &Part| match part {
        Part::Literal(text) => Some(text.clone()),
        Part::Value(value) => value.text(&user).ok().map(Into::into),
    };
    let known = Vec::from_iter(parts.iter().map_while(text));
    let start = known.concat();
    let (_, after_scheme) = start.split_once("://").filter(|_| is_whole_url(&start))?;
    if known.len() == parts.len() || after_scheme.contains(['/', '?']) {
        return server_of(&start);
    }
    // A host in a saved value, as from a login, was chosen by the target and so counts as part of it.
    let is_saved = |name: &str| group.is_some_and(|it| it.saved.iter().any(|it| it.name == name));
    (!words(source).any(is_saved)).then(|| "a server of its own".to_owned())
}

struct FirstUser(Option<Value>);

impl Scope for FirstUser {
    fn input(&self, input: &Input) -> Option<Value> {
        self.0.clone().filter(|_| matches!(input, Input::Row))
    }

    fn stamp(&self, channel: &str, kind: &str) -> Rendered<Value> {
        NoUser.stamp(channel, kind)
    }

    fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>> {
        None
    }
}
