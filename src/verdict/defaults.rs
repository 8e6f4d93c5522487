//! The gates that a scenario has without writing them.

use super::catalog::audit_name;
use super::syntax::{Comparison, Syntax};
use super::{Catalog, Gate};
use crate::result::{Run, Unit};

/// The default gates of `run`, less those that one of the scenario's `own` replaces.
pub fn gates(run: &Run, own: &[Gate], catalog: &Catalog) -> Vec<Gate> {
    let mut zero = vec!["errors.total".to_owned()];
    let mut above_zero = Vec::new();
    for audit in catalog.kinds.iter().map(|kind| audit_name(kind)) {
        let faults = ["lost", "duplicated", "reordered", "misdelivered", "unconfirmed"];
        zero.extend(faults.map(|fault| format!("{audit}.{fault}")));
        above_zero.push(format!("{audit}.expected"));
    }
    for name in &catalog.counters {
        zero.extend(["behind", "ahead"].map(|fault| format!("counters.{name}.{fault}")));
        if run.counters.get(name).is_some_and(|counter| counter.sent + counter.unconfirmed > 0) {
            above_zero.push(format!("counters.{name}.watchers"));
        }
    }
    zero.extend(catalog.probes.iter().map(|name| format!("probes.{name}.never_shown")));

    let gated = |name: &str, alone: bool| {
        own.iter().map(Gate::terms).any(|terms| {
            let ours = terms
                .iter()
                .filter(|term| term.name == name)
                .any(|term| term.variant.as_ref().is_none_or(|variant| *variant == run.variant));
            ours && (!alone || terms.iter().all(|term| term.name == name))
        })
    };
    zero.retain(|name| !gated(name, false));
    // `lost <= expected * 1%` holds when nothing was expected, so it does not stand in for these.
    above_zero.retain(|name| !gated(name, true));

    let against_zero = |name: &String, sign: &str, comparison| {
        let syntax = (Syntax::Name(name), comparison, Syntax::Number(0.0, Unit::Count));
        Gate::check(format!("{name} {sign} 0"), syntax, catalog).expect("the catalog has the name")
    };
    let zero = zero.iter().map(|name| against_zero(name, "==", Comparison::Equal));
    zero.chain(above_zero.iter().map(|name| against_zero(name, ">", Comparison::Above))).collect()
}
