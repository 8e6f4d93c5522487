//! Tests the audit with simulated runs that use no sockets: randomly behaving users against a model
//! server, on one to four machines.
//!
//! The model remembers every pair and knows the true time. A correct server must give no fault, and
//! one that plants faults must give exactly as many. `SIMULATED_RUNS=10000` makes each test longer.

mod life;
mod machines;
mod server;
mod world;

use self::world::World;
use chatstorm_core::result::{Delivery, Fault};

const FAULTS: [Fault; 8] = [
    Fault::Lost,
    Fault::Unconfirmed,
    Fault::Duplicated,
    Fault::Reordered,
    Fault::Misdelivered,
    Fault::Altered,
    Fault::Diverged,
    Fault::Backfilled,
];

/// Returns how many faults were planted, and the sum of all runs' counts.
fn simulate(planted: Option<Fault>, usual_runs: u64) -> (u64, Delivery) {
    let runs = std::env::var("SIMULATED_RUNS").map_or(usual_runs, |runs| runs.parse().unwrap());
    let (mut all_planted, mut all) = (0, Delivery::default());
    for seed in 0..runs {
        let (mut found, truth) = World::new(seed, planted).run();
        for fault in FAULTS {
            let should_be = if Some(fault) == planted { truth.planted } else { 0 };
            let count = *found.count_of(fault).unwrap();
            assert_eq!(count, should_be, "{fault:?} with seed {seed}: {found:?}");
        }
        assert_eq!(found.published, truth.published, "seed {seed}");
        let is_about = |count: u64, exact: u64| count.abs_diff(exact) <= truth.within_grace;
        assert!(is_about(found.expected, truth.owed), "seed {seed}: {found:?} {truth:?}");
        // If the server refuses stamps, `unaudited` cannot be exact: the audit does not know which
        // of the unaudited stamps were refused.
        let is_known = planted != Some(Fault::Unconfirmed);
        assert!(
            !is_known || is_about(found.unaudited, truth.unaudited),
            "seed {seed}: {found:?} {truth:?}"
        );
        all_planted += truth.planted;
        all.merge(&found);
    }
    println!("{planted:?}: {runs} runs, {all_planted} planted, {all:?}");
    (all_planted, all)
}

#[test]
fn a_correct_server_gives_no_fault() {
    let (_, all) = simulate(None, 400);
    assert!(all.delivered > 10_000 && all.unaudited > 100, "{all:?}");
}

#[test]
fn each_planted_fault_gives_its_exact_count() {
    for fault in FAULTS {
        let (planted, _) = simulate(Some(fault), 60);
        assert!(planted > 20, "{fault:?} was planted only {planted} times");
    }
}
