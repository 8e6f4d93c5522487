//! Checks one variant of a scenario and turns it into a plan.

mod destinations;
mod driven;
mod files;
mod flow;
mod group;
mod http;
mod listening;
mod measured;
mod reconnect;
mod replies;
mod saved;
mod scrape;
mod settings;
mod socket;
mod stages;
mod steps;
mod target;
mod topics;
mod typed_secrets;

use std::sync::Arc;

use indexmap::IndexMap;

pub(crate) use self::files::Tables;
use self::measured::{CounterUse, Owner};
use self::settings::refuse_stamps;
pub(crate) use self::steps::step_keys;
use super::error::{Checked, Position};
use super::fields::Fields;
use super::params::Settled;
use super::plan::{LatencyId, Measured, Plan, Secrets, Target};
use super::template::{Env, Names};
use super::{Choices, units};
use chatstorm_core::result::Generator;
use chatstorm_protocol::{PROTOCOLS, ProtocolSpec};
use chatstorm_verdict::{Catalog, RESERVED};

/// The mappings of the language other than steps, for the JSON Schema. Each has its name, its keys
/// and its required keys.
pub(crate) const MAPPINGS: &[(&str, &[&str], &[&str])] = &[
    ("group", &group::KEYS, &[]),
    ("goose", driven::KEYS, &["for", "scenarios"]),
    ("reconnect", reconnect::KEYS, &[]),
    ("source", replies::SOURCE_KEYS, &[]),
    ("choice", flow::CHOICE_KEYS, &["steps"]),
    ("scrape", scrape::KEYS, &["url"]),
];
const DEFAULT_DRAIN_US: u64 = 5_000_000;

struct Compiler<'a> {
    names: Names,
    params: chatstorm_core::result::Params,
    protocol: &'static ProtocolSpec,
    has_target: bool,
    destinations: Vec<destinations::Destination>,
    tables: &'a mut Tables,
    latencies: IndexMap<String, Owner>,
    counters: IndexMap<String, CounterUse>,
    /// Steps that are named like a built-in latency.
    borrowed_names: Vec<(LatencyId, Position)>,
    probes: Vec<Measured>,
    /// Each barrier's name, and how many users meet there.
    barriers: IndexMap<String, u64>,
    /// Pairs of barriers that some group passes one after the other.
    barrier_order: Vec<(usize, usize)>,
    runs_programs: bool,
    checks_texts: bool,
    reacts: bool,
    group: group::Progress,
}

/// Compiles one variant. An error may quote values, so its secrets are masked as in a result.
pub(crate) fn plan(
    top: Fields,
    variant: &str,
    params: &Settled,
    choices: &Choices,
    env: &Arc<Env>,
    tables: &mut Tables,
) -> Checked<Plan> {
    compile(top, variant, params, choices, env, tables).map_err(|error| {
        let known = Secrets::new(
            env,
            credentials(top, params, choices.target.iter().chain(&choices.more_targets)),
            Vec::new(),
        );
        error.masked(|text| known.mask_settings(text))
    })
}

fn credentials<'a>(
    top: Fields,
    params: &Settled,
    targets: impl Iterator<Item = &'a url::Url>,
) -> Vec<String> {
    let parts = ["groups", "scrape"].into_iter().filter_map(|key| top.get(key));
    let typed = typed_secrets::in_scenario(parts, &params.values);
    [params.secret_values(), typed, targets.flat_map(chatstorm_secrets::in_url).collect()].concat()
}

fn compile(
    top: Fields,
    variant: &str,
    params: &Settled,
    choices: &Choices,
    env: &Arc<Env>,
    tables: &mut Tables,
) -> Checked<Plan> {
    let mut compiler = Compiler {
        names: params.names.clone(),
        params: params
            .values
            .iter()
            .map(|(name, value)| (name.clone(), super::template::to_json(value)))
            .collect(),
        protocol: &PROTOCOLS[0],
        has_target: choices.target.is_some() || top.get("target").is_some(),
        destinations: Vec::new(),
        tables,
        latencies: Plan::BUILT_IN.iter().map(|name| (name.to_string(), Owner::Engine)).collect(),
        counters: IndexMap::new(),
        borrowed_names: Vec::new(),
        probes: Vec::new(),
        barriers: IndexMap::new(),
        barrier_order: Vec::new(),
        runs_programs: false,
        checks_texts: false,
        reacts: false,
        group: group::Progress::default(),
    };
    if let Some(node) = top.get("protocol") {
        compiler.protocol = compiler.choose_protocol(node)?;
    }
    let (target, more_targets) = match (&choices.target, top.get("target")) {
        (Some(url), _) => (Target::Url(url.clone()), choices.more_targets.clone()),
        (None, Some(node)) => compiler.targets(node)?,
        (None, None) => (Target::None, Vec::new()),
    };
    let groups =
        compiler.groups(top.need("groups", "{ users: { users: 10, steps: [connect: /] } }")?)?;
    if let Some(node) = top.get("warmup").filter(|_| groups.iter().any(|it| it.driver.is_some())) {
        let cause = "Goose gives its timings at the end, so they cannot leave out a warmup";
        return Err(node.error(cause, "remove it, and warm the server with an earlier run"));
    }
    let kinds = compiler.kinds(top.at)?;
    let reconnects = groups.iter().any(|group| group.reconnects());
    for &(id, at) in &compiler.borrowed_names {
        if id == Plan::ECHO && !kinds.is_empty()
            || [Plan::RECOVERY, Plan::OUTAGE].contains(&id) && reconnects
            || id == Plan::CATCH_UP && groups.iter().any(|group| group.goes_offline)
        {
            let cause = format!("`{}` already names another latency", Plan::BUILT_IN[id]);
            return Err(at.error(cause, "choose another name"));
        }
    }
    let counters = compiler.counters()?;
    let scrape = top.get("scrape").map(|node| compiler.scrape(node)).transpose()?;
    compiler.check_destinations(top, choices, (&target, &more_targets), &groups)?;

    let values = credentials(top, params, target.url().into_iter().chain(&more_targets));
    let tables = groups.iter().filter_map(|group| Some(group.table.clone()? as _)).collect();
    let secrets = Secrets::new(env, values, tables);

    let names = |measured: &[Measured]| measured.iter().map(|one| one.name.clone()).collect();
    let latencies: Vec<String> = compiler.latencies.keys().cloned().collect();
    let series = scrape.iter().flat_map(|scrape| &scrape.series);
    Ok(Plan {
        variant: variant.to_owned(),
        params: params.masked(|text| secrets.mask_settings(text)),
        catalog: Catalog {
            variants: Vec::new(),
            latencies: latencies.clone(),
            kinds: names(&kinds),
            counters: names(&counters),
            counter_prefixes: compiler.counter_prefixes(),
            probes: names(&compiler.probes),
            recorded: Vec::new(),
            server: series.map(|selector| (selector.name.clone(), selector.unit)).collect(),
        },
        warmup_us: compiler.fixed_or(top.get("warmup"), units::duration, 0)?,
        drain_us: compiler.fixed_or(top.get("drain"), units::duration, DEFAULT_DRAIN_US)?,
        max_lag_us: compiler.fixed_or(
            top.get("max_lag"),
            units::duration,
            Generator::DEFAULT_MAX_LAG_US,
        )?,
        protocol: compiler.protocol,
        probes: compiler.probes,
        barriers: compiler.barriers.into_values().collect(),
        runs_programs: compiler.runs_programs,
        checks_texts: compiler.checks_texts,
        reacts: compiler.reacts,
        gates: Vec::new(),
        recipe: Default::default(),
        target,
        more_targets,
        network: choices.network.clone(),
        groups,
        latencies,
        kinds,
        counters,
        scrape,
        secrets,
    })
}

/// Refuses a name that a gate could not refer to.
pub(crate) fn check_figure_name(name: &str, at: Position) -> Checked<()> {
    if name.trim().is_empty() {
        Err(at.error("this name is empty", "give it one"))
    } else if RESERVED.contains(&name) {
        Err(at.error(format!("`{name}` has a meaning of its own in gates"), "choose another name"))
    } else {
        Ok(())
    }
}
