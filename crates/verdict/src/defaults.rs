//! The gates that a scenario has without writing them.

use super::catalog::audit_name;
use super::syntax::{Relation, Syntax};
use super::{Catalog, Gate};
use chatstorm_core::result::{Counter, Delivery, Figures, Probe, Reconnects, Run, Traffic, Unit};

/// The names of the counts that should be 0, other than errors.
pub(crate) fn faults(catalog: &Catalog) -> Vec<String> {
    let audits = catalog.kinds.iter().flat_map(|kind| fault_names::<Delivery>(audit_name(kind)));
    let counters =
        catalog.counters.iter().flat_map(|name| fault_names::<Counter>(format!("counters.{name}")));
    let probes =
        catalog.probes.iter().flat_map(|name| fault_names::<Probe>(format!("probes.{name}")));
    let of_run = fault_names::<Traffic>("traffic".into())
        .chain(fault_names::<Reconnects>("reconnects".into()));
    audits.chain(counters).chain(probes).chain(of_run).collect()
}

fn fault_names<Of: Figures>(prefix: String) -> impl Iterator<Item = String> {
    Of::faults().map(move |field| format!("{prefix}.{}", field.name))
}

fn positive_names<Of: Figures>(prefix: String) -> impl Iterator<Item = String> {
    let fields = Of::in_gates().filter(|field| field.must_be_positive);
    fields.map(move |field| format!("{prefix}.{}", field.name))
}

/// The default gates of `run`, except those that one of the scenario's `own` gates replaces.
pub(crate) fn gates(run: &Run, own: &[Gate], catalog: &Catalog) -> Vec<Gate> {
    let mut zero = [vec!["errors.total".to_owned()], faults(catalog)].concat();
    let mut above_zero: Vec<String> = catalog
        .kinds
        .iter()
        .flat_map(|kind| positive_names::<Delivery>(audit_name(kind)))
        .collect();
    let bumped = run.counter_totals().filter(|(_, counter)| counter.sent + counter.unconfirmed > 0);
    // A family's total could hide a member that nobody watched, so the first such member gets a
    // gate of its own.
    let unwatched =
        run.counter_families.values().flatten().find(|it| run.counters[*it].watchers == 0);
    let counters = Vec::from_iter(
        bumped.map(|(name, _)| name).chain(unwatched.map(String::as_str)).map(String::from),
    );
    above_zero.extend(
        counters.iter().flat_map(|name| positive_names::<Counter>(format!("counters.{name}"))),
    );
    let catalog =
        &Catalog { counters: [catalog.counters.clone(), counters].concat(), ..catalog.clone() };

    // A `stop_unless` gate replaces no default. It protects the server, and does not say that
    // everything below its limit is fine.
    let gated = |name: &str, alone: bool| {
        own.iter().filter(|gate| !gate.stops).map(Gate::terms).any(|terms| {
            let ours = terms
                .iter()
                .filter(|term| term.name == name)
                .any(|term| term.variant.as_ref().is_none_or(|variant| *variant == run.variant));
            ours && (!alone || terms.iter().all(|term| term.name == name))
        })
    };
    zero.retain(|name| !gated(name, false));
    // These are replaced only by a gate on that figure alone, since `lost <= expected * 1%` also
    // holds when nothing was expected.
    above_zero.retain(|name| !gated(name, true));

    let against_zero = |name: &String, sign: &str, relation| {
        let syntax = (Syntax::Name(name), relation, Syntax::Number(0.0, Unit::Count));
        Gate::check(format!("{name} {sign} 0"), syntax, catalog).expect("the catalog has the name")
    };
    let zero = zero.iter().map(|name| against_zero(name, "==", Relation::Equal));
    zero.chain(above_zero.iter().map(|name| against_zero(name, ">", Relation::Above))).collect()
}
