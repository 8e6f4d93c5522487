//! The runs that one command asks of a scenario: its variants, at each value of a sweep.

mod rules;
pub(crate) mod usage;

use std::path::Path;
use std::sync::Arc;

pub(crate) use self::rules::BUDGET_KEYS;
use self::rules::{gates, headlines};
use super::choices::Choices;
use super::compile::{self, Tables};
use super::document::Document;
use super::error::{Checked, Position};
use super::fields::Fields;
use super::params::{self, Settled};
use super::recipe::Recipe;
use super::template::Env;
use super::yaml::Entry;
use super::{Plan, Scenario};
use chatstorm_core::result::{Headline, Inputs};
use chatstorm_secrets::MASK;
use chatstorm_verdict::{Catalog, Gate};

const DEFAULT_VARIANT: &str = "default";

#[derive(Debug)]
pub struct Suite {
    pub name: String,
    pub about: String,
    /// A checksum of what the scenario's users do.
    pub load: String,
    pub inputs: Inputs,
    pub headlines: Vec<Headline>,
    pub sweep: Option<String>,
    /// One for each value of the sweep, or just one.
    pub stages: Vec<Stage>,
}

#[derive(Debug)]
pub struct Stage {
    pub plans: Vec<Arc<Plan>>,
    /// The gates with only the default params filled in, and no variant's. These are used to judge
    /// across variants.
    pub gates: Vec<Gate>,
}

impl Suite {
    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.stages.iter().flat_map(|stage| &stage.plans)
    }
}

/// Returns the scenario's `name` and `about`.
pub(crate) fn describe(top: Fields, label: &str) -> (String, String) {
    let text = |key| Some(top.get(key).filter(|node| !node.is_null())?.scalar()?.trim().to_owned());
    let stem = Path::new(label).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    (
        text("name").filter(|name| !name.is_empty()).unwrap_or(stem),
        text("about").unwrap_or_default(),
    )
}

fn entries<'a>(top: Fields<'a>, key: &str, example: &str) -> Checked<&'a [Entry]> {
    top.get(key).map_or(Ok(&[]), |node| node.map(example))
}

pub(crate) fn plan(
    top: Fields,
    document: &Document,
    scenario: &Scenario,
    choices: &Choices,
) -> Checked<Suite> {
    let defaults = entries(top, "params", "`params: { users: 100 }`")?;
    let variants = variants(top, choices)?;
    let sweep = sweep(top, choices)?;
    let (given, source) = (choices.given.as_deref(), Arc::new(scenario.clone()));
    let env = Arc::new(Env::new(given.map(|given| given.env.clone())));
    let mut tables = Tables::new(document, choices.given.clone());
    let settle = |variant: &[Entry], set: &[(String, String)]| {
        params::settle(defaults, variant, set, given.map(|given| &given.varied), &env)
    };
    let (name, about) = describe(top, &scenario.label);
    let swept = sweep.as_ref().map(|(param, _)| param.clone());
    let mut suite = Suite {
        name,
        about,
        load: usage::checksum(top),
        inputs: Inputs::new(),
        headlines: Vec::new(),
        sweep: swept,
        stages: Vec::new(),
    };

    let points: Vec<Option<(String, String)>> = match sweep {
        Some((param, values)) => {
            values.into_iter().map(|value| Some((param.clone(), value))).collect()
        }
        None => vec![None],
    };
    let is_chosen =
        |name: &str| choices.variants.is_empty() || choices.variants.iter().any(|it| it == name);
    for (place, point) in (1..).zip(&points) {
        let set: Vec<_> = choices.set.iter().cloned().chain(point.clone()).collect();
        // Every variant is compiled, chosen or not: a gate may name what only another measures.
        let mut compiled: Vec<(Plan, Settled)> = Vec::new();
        for (variant, overrides) in &variants {
            let params = settle(overrides, &set)?;
            let plan = compile::plan(top, variant, &params, choices, &env, &mut tables)?;
            compiled.push((plan, params));
        }
        let catalog = union(compiled.iter().map(|(plan, _)| plan));
        let mut base = settle(&[], &set)?.names;
        let mut stage = Stage { plans: Vec::new(), gates: gates(top, None, &mut base, &catalog)? };
        for (mut plan, mut params) in compiled {
            plan.gates = gates(top, Some(&plan.variant), &mut params.names, &catalog)?;
            // A gate that will be skipped must not replace a default one.
            plan.gates.retain(|gate| gate.variants().into_iter().all(is_chosen));
            plan.catalog.variants = catalog.variants.clone();
            // Number the masked values. Otherwise they would look alike, and their runs would be
            // merged as rounds of one value.
            if let Some(shown) = point.as_ref().and_then(|(param, _)| plan.params.get_mut(param))
                && let Some(masked) =
                    shown.as_str().filter(|it| it.contains(MASK) && points.len() > 1)
            {
                *shown = format!("{masked} ({place})").into();
            }
            plan.recipe = Recipe {
                scenario: source.clone(),
                set: choices.set.clone(),
                point: point.clone(),
                files: tables.paths(),
                varied: params.varied,
            };
            if is_chosen(&plan.variant) {
                stage.plans.push(Arc::new(plan));
            }
        }
        suite.headlines = headlines(top, &catalog)?;
        suite.stages.push(stage);
    }
    if given.is_none() {
        usage::refuse_idle_params(top, choices, &suite)?;
        suite.inputs = usage::inputs(top, &env, &tables);
    }
    Ok(suite)
}

fn variants<'a>(top: Fields<'a>, choices: &Choices) -> Checked<Vec<(&'a str, &'a [Entry])>> {
    let example = "`variants: { small: { users: 10 } }`";
    let mut variants = Vec::new();
    for entry in entries(top, "variants", example)? {
        compile::check_figure_name(&entry.key, entry.at)?;
        variants.push((&*entry.key, entry.value.map(example)?));
    }
    if variants.is_empty() {
        variants.push((DEFAULT_VARIANT, &[]));
    }
    let names = || variants.iter().map(|(name, _)| *name);
    match choices.variants.iter().find(|chosen| !names().any(|name| name == *chosen)) {
        Some(unknown) => Err(Position::default().unknown("variant", unknown, names())),
        None => Ok(variants),
    }
}

/// The sweep from the command line, or else the scenario's own, unless `--set` fixes its param.
fn sweep(top: Fields, choices: &Choices) -> Checked<Option<(String, Vec<String>)>> {
    let example = "`sweep: { rooms: [10, 100, 1000] }`";
    let own = match entries(top, "sweep", example)? {
        [] => None,
        [only] => {
            let values =
                only.value.list(example)?.iter().map(|value| value.scalar().map(str::to_owned));
            let values = values.collect::<Option<Vec<_>>>().filter(|values| !values.is_empty());
            let values =
                values.ok_or_else(|| only.value.error("a sweep takes plain values", example))?;
            Some((only.key.to_string(), values))
        }
        [_, second, ..] => return Err(second.at.error("a sweep is over one param", "keep one")),
    };
    let own = own.filter(|(param, _)| !choices.set.iter().any(|(name, _)| name == param));
    Ok(choices.sweep.clone().or(own))
}

fn union<'a>(plans: impl Iterator<Item = &'a Plan>) -> Catalog {
    fn add<T: Clone + PartialEq>(into: &mut Vec<T>, from: &[T]) {
        for name in from {
            if !into.contains(name) {
                into.push(name.clone());
            }
        }
    }
    let mut all = Catalog::default();
    for Plan { variant, catalog, .. } in plans {
        all.variants.push(variant.clone());
        add(&mut all.latencies, &catalog.latencies);
        add(&mut all.kinds, &catalog.kinds);
        add(&mut all.counters, &catalog.counters);
        add(&mut all.counter_prefixes, &catalog.counter_prefixes);
        add(&mut all.recorded, &catalog.recorded);
        add(&mut all.probes, &catalog.probes);
        add(&mut all.server, &catalog.server);
    }
    all
}
