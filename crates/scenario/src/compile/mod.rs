//! Checks one variant of a scenario and turns it into a plan.

mod actions;
mod checks;
mod destinations;
mod devices;
mod driven;
mod files;
mod flow;
mod group;
mod http;
mod listening;
mod measured;
mod patterns;
mod reconnect;
mod replies;
mod saved;
mod scrape;
mod settings;
mod setup;
mod socket;
mod stages;
mod stamps;
mod steps;
mod target;
mod topics;
mod typed_secrets;

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

pub(crate) use self::files::Tables;
use self::measured::{CounterUse, Owner};
use self::settings::refuse_stamps;
pub(crate) use self::steps::step_keys;
use super::error::{Checked, Position};
use super::fields::{Fields, same_key};
use super::params::Settled;
use super::plan::{Group, LatencyId, Measured, Plan, Secrets, Target};
use super::template::{Env, Names};
use super::yaml::{Node, Shape};
use super::{Choices, needs, units};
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
    /// The names of the figures that `record` and `watch` make.
    recorded: IndexSet<String>,
    /// For each barrier, whether it comes before the clock starts.
    barriers_in_setup: IndexMap<String, bool>,
    actions: IndexMap<String, Node>,
    /// The top-level `headers`.
    headers: Option<Node>,
    /// Every name that a group, an action or the set-up saves.
    saved_anywhere: Vec<String>,
    /// The params that do not come from the API file.
    storm_params: Vec<String>,
    /// Whether any group has a data file.
    has_data: bool,
    /// The constants that `args` pass to fields that are named like a secret.
    passed_secrets: Vec<String>,
    /// The last number that was given to a call or to a held stamp.
    ids: u32,
    /// How many steps have been compiled inside actions.
    called_steps: usize,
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
    let keys = ["groups", "scrape", "actions", "headers", "setup", "teardown"];
    let parts = keys.into_iter().filter_map(|key| Some((key, top.get(key)?)));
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
    let mut compiler = Compiler::new(top, params, choices, tables)?;
    compiler.check_needs(top)?;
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
    if let Some(step) = groups.iter().find(|it| it.setup_steps > 0).map(|it| &it.steps[0])
        && groups.iter().any(|it| it.driver.is_some())
    {
        let cause = "Goose starts its own clock at once, so it cannot wait for a group's `setup`";
        return Err(step.at.error(cause, "move these to the group's `steps`"));
    }
    let mut values = credentials(top, params, target.url().into_iter().chain(&more_targets));
    values.append(&mut compiler.passed_secrets);
    let mut setup = None;
    if let Some(steps) = setup::steps_of(top) {
        let mut own = Compiler::new(top, params, choices, compiler.tables)?;
        let group = own.setup_group(top, &steps, groups.iter().map(|it| it.users).sum())?;
        compiler.destinations.append(&mut own.destinations);
        values.append(&mut own.passed_secrets);
        setup = Some(own.finish(top, vec![Arc::new(group)], choices)?);
    }
    let data = groups.iter().filter_map(|group| Some(group.table.clone()? as _)).collect();
    let secrets = Secrets::new(env, values, data);
    let setup = setup.map(|plan| Arc::new(Plan { secrets: secrets.clone(), ..plan }));
    let scrape = top.get("scrape").map(|node| compiler.scrape(node)).transpose()?;
    compiler.check_destinations(top, choices, (&target, &more_targets), &groups)?;

    let mut plan = compiler.finish(top, groups, choices)?;
    let series = scrape.iter().flat_map(|scrape| &scrape.series);
    plan.catalog.server = series.map(|selector| (selector.name.clone(), selector.unit)).collect();
    Ok(Plan {
        variant: variant.to_owned(),
        params: params.masked(|text| secrets.mask_settings(text)),
        target,
        more_targets,
        setup,
        scrape,
        secrets,
        ..plan
    })
}

impl<'a> Compiler<'a> {
    fn new(
        top: Fields,
        params: &Settled,
        choices: &Choices,
        tables: &'a mut Tables,
    ) -> Checked<Self> {
        let entries = |key| top.get(key).and_then(|it| it.map("").ok()).unwrap_or_default();
        let storm_params = entries("params").iter().filter(|it| !tables.is_from_api(it.at));
        let actions = needs::actions(top)?.iter().map(|it| (it.key.to_string(), it.value.clone()));
        let values = params.values.iter();
        let mut compiler = Self {
            names: params.names.clone(),
            params: values.map(|(name, it)| (name.clone(), super::template::to_json(it))).collect(),
            protocol: &PROTOCOLS[0],
            has_target: choices.target.is_some() || top.get("target").is_some(),
            destinations: Vec::new(),
            storm_params: storm_params.map(|it| it.key.to_string()).collect(),
            tables,
            latencies: Plan::BUILT_IN
                .iter()
                .map(|name| (name.to_string(), Owner::Engine))
                .collect(),
            counters: IndexMap::new(),
            borrowed_names: Vec::new(),
            probes: Vec::new(),
            barriers: IndexMap::new(),
            barrier_order: Vec::new(),
            runs_programs: false,
            checks_texts: false,
            reacts: false,
            recorded: IndexSet::new(),
            barriers_in_setup: IndexMap::new(),
            actions: actions.collect(),
            headers: top.get("headers").cloned(),
            saved_anywhere: Vec::new(),
            has_data: entries("groups")
                .iter()
                .flat_map(|it| it.value.map("").unwrap_or_default())
                .any(|it| same_key(&it.key, "data")),
            passed_secrets: Vec::new(),
            ids: 0,
            called_steps: 0,
            group: group::Progress::default(),
        };
        if let Some(node) = top.get("protocol") {
            compiler.protocol = compiler.choose_protocol(node)?;
        }
        let setup = setup::steps_of(top);
        if let Some(steps) = &setup {
            compiler.names.saved_by_setup = saved::names_saved_by(&compiler.with_called(steps))?;
        }
        let all = entries("groups").iter().chain(entries("actions")).map(|it| it.value.clone());
        let all = Node { at: top.at, shape: Shape::List(all.chain(setup).collect()) };
        compiler.saved_anywhere = saved::names_saved_by(&all)?;
        Ok(compiler)
    }

    /// Makes a plan of the groups. It has no target, no secrets, no gates and no set-up yet.
    fn finish(mut self, top: Fields, groups: Vec<Arc<Group>>, choices: &Choices) -> Checked<Plan> {
        let kinds = self.kinds(top.at)?;
        let reconnects = groups.iter().any(|group| group.reconnects());
        for &(id, at) in &self.borrowed_names {
            if id == Plan::ECHO && !kinds.is_empty()
                || [Plan::RECOVERY, Plan::OUTAGE].contains(&id) && reconnects
                || id == Plan::CATCH_UP && groups.iter().any(|group| group.goes_offline)
            {
                let cause = format!("`{}` already names another latency", Plan::BUILT_IN[id]);
                return Err(at.error(cause, "choose another name"));
            }
        }
        let counters = self.counters()?;
        let names = |measured: &[Measured]| measured.iter().map(|one| one.name.clone()).collect();
        let latencies: Vec<String> = self.latencies.keys().cloned().collect();
        Ok(Plan {
            catalog: Catalog {
                latencies: latencies.clone(),
                kinds: names(&kinds),
                counters: names(&counters),
                counter_prefixes: self.counter_prefixes(),
                probes: names(&self.probes),
                recorded: self.recorded.iter().cloned().collect(),
                ..Catalog::default()
            },
            warmup_us: self.fixed_or(top.get("warmup"), units::duration, 0)?,
            drain_us: self.fixed_or(top.get("drain"), units::duration, DEFAULT_DRAIN_US)?,
            max_lag_us: self.fixed_or(
                top.get("max_lag"),
                units::duration,
                Generator::DEFAULT_MAX_LAG_US,
            )?,
            protocol: self.protocol,
            probes: self.probes,
            barriers: self.barriers.into_values().collect(),
            runs_programs: self.runs_programs,
            checks_texts: self.checks_texts,
            reacts: self.reacts,
            network: choices.network.clone(),
            secrets: Secrets::default(),
            groups,
            latencies,
            kinds,
            counters,
            variant: String::new(),
            params: Default::default(),
            target: Target::None,
            more_targets: Vec::new(),
            setup: None,
            scrape: None,
            gates: Vec::new(),
            recipe: Default::default(),
        })
    }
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
