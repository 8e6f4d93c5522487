//! Finds the params, variables and files that a scenario uses. With that, runs are compared only if
//! their load was the same, and a param that would change nothing is refused.

use std::collections::HashSet;

use flate2::Crc;

use super::Suite;
use crate::compile::Tables;
use crate::document::KEYS;
use crate::error::{Checked, Position};
use crate::fields::Fields;
use crate::template::{Env, words};
use crate::yaml::{Entry, Node, Shape};
use crate::{Choices, units};
use chatstorm_core::result::Inputs;
use chatstorm_secrets::is_secret_name;

/// The top-level keys that say what users do, and which of it is measured.
const LOAD: [&str; 7] = ["groups", "protocol", "warmup", "actions", "headers", "setup", "teardown"];

/// A checksum of what users do. Comments, layout, gates and the target do not affect it.
pub(crate) fn checksum(top: Fields) -> String {
    fn add(sum: &mut Crc, node: &Node) {
        match &node.shape {
            Shape::Scalar { text, .. } => sum.update(text.as_bytes()),
            Shape::List(items) => items.iter().for_each(|item| add(sum, item)),
            Shape::Map(entries) => entries.iter().for_each(|entry| {
                sum.update(entry.key.as_bytes());
                add(sum, &entry.value);
            }),
        }
        sum.update(&[0]);
    }
    let mut sum = Crc::new();
    LOAD.into_iter().filter_map(|key| top.get(key)).for_each(|node| add(&mut sum, node));
    format!("{:08x}", sum.sum())
}

/// The variables and files that the load uses. Credentials are left out, since they change from run
/// to run and the load does not.
pub(crate) fn inputs(top: Fields, env: &Env, tables: &Tables) -> Inputs {
    // Sixteen bits tell two values apart, and are too few to confirm a guess at a private one.
    let short = |parts: &mut dyn Iterator<Item = &str>| {
        let mut sum = Crc::new();
        parts.flat_map(|part| [part, "\0"]).for_each(|part| sum.update(part.as_bytes()));
        format!("{:04x}", sum.sum() as u16)
    };
    let (set, mut inputs) = (env.variables(), Inputs::new());
    for text in texts_used(top, &LOAD, |key| !is_secret_name(key)) {
        let words = Vec::from_iter(words(text));
        for name in words.windows(2).filter(|two| two[0] == "env").map(|two| two[1]) {
            let value = set.get(name).cloned().or_else(|| std::env::var(name).ok());
            let is_count = value.as_ref().is_some_and(|it| it.parse::<u16>().is_ok());
            if is_count || !is_secret_name(name) {
                inputs.insert(format!("env.{name}"), short(&mut value.as_deref().into_iter()));
            }
        }
    }
    for (name, table) in tables.all() {
        inputs.insert(name, short(&mut table.cells_under(|column| !is_secret_name(column))));
    }
    inputs.extend(tables.uploads().map(|(name, size)| (name, format!("{size} bytes"))));
    inputs
}

/// Refuses a `--set`, a `--sweep` or a choice of variants that would change nothing.
pub(crate) fn refuse_idle_params(top: Fields, choices: &Choices, suite: &Suite) -> Checked<()> {
    let refuse = |cause: String, mend: &str| Err(Position::default().error(cause, mend));
    let swept = choices.sweep.as_ref().map(|(param, _)| param);
    if let Some((param, _)) = choices.set.iter().find(|(param, _)| Some(param) == swept) {
        return refuse(format!("`{param}` is varied, so --set has no effect on it"), "keep one");
    }
    // A Goose group's code may read any param, so none is known to be unused.
    if suite.plans().flat_map(|plan| &plan.groups).any(|group| group.driver.is_some()) {
        return Ok(());
    }
    let (anywhere, now) = (words_used(top, true), words_used(top, choices.target.is_none()));
    let is_idle = |param: &&String| !now.contains(param.as_str());
    let plans = &suite.stages[0].plans;
    for (a, b) in
        plans.iter().enumerate().flat_map(|(at, a)| plans[..at].iter().map(move |b| (b, a)))
    {
        let mut differing = a.params.keys().filter(|name| a.params[*name] != b.params[*name]);
        if differing.clone().all(|name| is_idle(&name))
            && differing.any(|name| anywhere.contains(name.as_str()))
        {
            let cause = format!(
                "the variants {} and {} differ only in `target`, which the command line replaces",
                a.variant, b.variant
            );
            return refuse(cause, "say which of them that server is, with --variant");
        }
    }
    // The scenario's own sweep is switched off by setting its param.
    let own = top.get("sweep").and_then(|node| node.map("").ok()?.first());
    let is_own = |param: &String| own.is_some_and(|own| *own.key == **param);
    // A param that nothing uses may label the result, as a commit does. An amount is
    // unlikely to be such a label, so it is still refused.
    let is_amount = |text: &str| {
        let value = text.into();
        units::count(&value).is_ok()
            || units::duration(&value).is_ok()
            || units::rate(&value).is_ok()
    };
    let set =
        choices.set.iter().filter(|(param, text)| is_amount(text) || anywhere.contains(&**param));
    match set
        .map(|(param, _)| param)
        .find(|it| is_idle(it) && !is_own(it))
        .or(suite.sweep.as_ref().filter(is_idle))
    {
        Some(param) if anywhere.contains(param.as_str()) && swept.is_none() && is_own(param) => {
            refuse(
                format!(
                    "the sweep over `{param}` changes only `target`, which the command line replaces"
                ),
                &format!("say which value that server has, with --set {param}=VALUE"),
            )
        }
        Some(param) if anywhere.contains(param.as_str()) => refuse(
            format!("`{param}` is used only by `target`, which the command line replaces"),
            "leave it out, and give that setting to the server itself",
        ),
        Some(param) => refuse(
            format!("nothing uses the param `{param}`, so changing it has no effect"),
            &format!("write \"{{{{ {param} }}}}\" where it should count"),
        ),
        None => Ok(()),
    }
}

/// Every word that could name a param on which a run depends.
pub(crate) fn words_used(top: Fields<'_>, with_target: bool) -> HashSet<&str> {
    let counts = |key: &&str| match *key {
        "name" | "about" | "params" | "variants" | "sweep" => false,
        key => key != "target" || with_target,
    };
    let keys = Vec::from_iter(KEYS.into_iter().filter(counts));
    texts_used(top, &keys, |_| true).into_iter().flat_map(words).collect()
}

/// The texts under these top-level keys, and the texts of the params that they use, directly or
/// not. An entry is searched only if `followed` accepts its key.
fn texts_used<'a>(top: Fields<'a>, keys: &[&str], followed: fn(&str) -> bool) -> Vec<&'a str> {
    fn collect<'a>(node: &'a Node, followed: fn(&str) -> bool, into: &mut Vec<&'a str>) {
        match &node.shape {
            Shape::Scalar { text, .. } => into.push(text),
            Shape::List(items) => items.iter().for_each(|item| collect(item, followed, into)),
            Shape::Map(entries) => {
                for entry in entries.iter().filter(|entry| followed(&entry.key)) {
                    into.extend(Some(&*entry.key).filter(|key| key.contains("{{")));
                    collect(&entry.value, followed, into);
                }
            }
        }
    }
    let entries = |node: &'a Node| node.map("").unwrap_or_default();
    let variants = top.get("variants").into_iter().flat_map(entries).map(|it| &it.value);
    let mut params: Vec<&Entry> =
        top.get("params").into_iter().chain(variants).flat_map(entries).collect();
    params.retain(|param| followed(&param.key));

    let mut texts = Vec::new();
    keys.iter().filter_map(|key| top.get(key)).for_each(|it| collect(it, followed, &mut texts));
    let mut next = 0;
    while let Some(&text) = texts.get(next) {
        let named = params.extract_if(.., |param| words(text).any(|word| word == &*param.key));
        named.for_each(|param| collect(&param.value, followed, &mut texts));
        next += 1;
    }
    texts
}
