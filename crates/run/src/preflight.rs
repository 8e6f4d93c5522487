//! Checks for problems that can be found before any load is sent.

use anyhow::{Result, bail};

use super::Options;
use chatstorm_core::format::count;
use chatstorm_engine::limits;
use chatstorm_scenario::plan::Target;
use chatstorm_scenario::{Plan, Suite};

pub fn check_services(suite: &Suite) -> Result<()> {
    for plan in suite.plans() {
        chatstorm_goose::check(plan)?;
        let network = &plan.network;
        let unheeded = [("--http2", network.http2), ("--source", !network.sources.is_empty())];
        if let Some((what, _)) = unheeded.iter().find(|(_, is_given)| *is_given)
            && plan.groups.iter().any(|group| group.driver.is_some())
        {
            bail!("{what} has no effect on Goose's requests; leave it out");
        }
        if let Target::Service { name, settings } = &plan.target {
            super::service::check(name, settings)?;
        }
    }
    Ok(())
}

/// Whether this machine has the descriptors and memory for two runs of the plan at once. If so,
/// this also makes room for their descriptors.
pub(crate) fn fits_twice(plan: &Plan, options: &Options) -> bool {
    let descriptors = 2 * limits::descriptors_needed(plan, options.part, options.threads(plan));
    let installed = super::machine::describe().memory_bytes;
    // The estimate is a lower bound, so half of the memory is left for what it misses.
    let fits = limits::raise_descriptor_limit().is_ok_and(|limit| descriptors < limit)
        && (installed == 0 || 4 * limits::memory_needed(plan, options.part) < installed);
    if fits {
        limits::make_room_for_descriptors(descriptors);
    }
    fits
}

/// Refuses a suite that cannot run. Otherwise it raises the process's limits for the suite, and
/// returns any warnings.
pub fn preflight(suite: &Suite, options: &Options) -> Result<Vec<String>> {
    check_services(suite)?;
    if !options.allow_exec
        && suite
            .plans()
            .flat_map(|plan| plan.setup.iter().chain([plan]))
            .any(|plan| plan.runs_programs)
    {
        bail!("this scenario runs programs with `exec`; read it, then pass --allow-exec");
    }
    // In a run across machines, each worker checks its own machine.
    if options.cluster.is_some() {
        return Ok(Vec::new());
    }
    if suite.plans().flat_map(|plan| &plan.groups).any(|group| group.driver.is_some()) {
        chatstorm_goose::prepare();
    }
    let limit = limits::raise_descriptor_limit()?;
    let needed = suite
        .plans()
        .map(|plan| limits::descriptors_needed(plan, options.part, options.threads(plan)))
        .max()
        .unwrap_or(0);
    if needed > limit {
        let (needed, limit) = (count(needed), count(limit));
        bail!(
            "these users need {needed} file descriptors, and this process may have {limit}; raise the hard limit (`ulimit -Hn`), or use fewer users or more --workers"
        );
    }
    let bytes =
        suite.plans().map(|plan| limits::memory_needed(plan, options.part)).max().unwrap_or(0);
    let installed = super::machine::describe().memory_bytes;
    if installed > 0 && bytes > installed {
        let [bytes, installed] = [bytes, installed].map(|bytes| count(bytes >> 20));
        bail!(
            "these users need at least {bytes} MiB of memory, and this machine has {installed} MiB; use fewer users"
        );
    }
    let users = suite.plans().map(|plan| plan.users()).max().unwrap_or(0).min(4096);
    limits::make_room_for_descriptors((needed + users).min(limit - 1));

    let sockets =
        suite.plans().map(|plan| limits::sockets_needed(plan, options.part)).max().unwrap_or(0);
    let pairs =
        suite.plans().map(|plan| plan.network.sources.len().max(1) * (plan.more_targets.len() + 1));
    let ports = limits::local_ports().map(|ports| ports * pairs.min().unwrap_or(1) as u64);
    let too_few_ports = ports.filter(|ports| *ports < sockets).map(|ports| {
        let (sockets, ports) = (count(sockets), count(ports));
        format!("these users hold {sockets} connections, and this machine has {ports} local ports for them; widen net.ipv4.ip_local_port_range, or add a --source address")
    });
    Ok(too_few_ports.into_iter().collect())
}
