//! Autobahn's cases for a WebSocket client. The engine runs them as it runs any scenario, with a
//! protocol that sends each message back.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use chatstorm_core::failure::Failure;
use chatstorm_engine::{Config, Engine};
use chatstorm_protocol::{Link, Packet, Protocol, ProtocolSpec, Request, Sent, Ticket};
use chatstorm_scenario::{Choices, Scenario};
use serde_json::Value;

use crate::support::Broker;

static ECHO: ProtocolSpec =
    ProtocolSpec { name: "echo", abilities: &[], open: |_| Ok(Box::new(Echo)) };

struct Echo;

impl Protocol for Echo {
    fn start(&mut self, link: &mut dyn Link) {
        link.ready();
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        link.write(packet);
        Ok(())
    }

    fn send(&mut self, _: Request, _: Ticket, _: &mut dyn Link) -> Result<Sent, Failure> {
        unreachable!("no step sends")
    }
}

/// Echoes until the connection ends.
fn visit(server: &Broker, path: &str) {
    let steps =
        format!("{{ connect: '{path}&agent=a', deflate: true }}, {{ expect: x, timeout: 10m }}");
    let text =
        format!("target: {}\ngroups: {{ a: {{ users: 1, steps: [{steps}] }} }}", server.url());
    let mut suite = Scenario::from_text("s.yaml", text).plan(&Choices::default()).unwrap();
    let mut plan = suite.stages.remove(0).plans.remove(0);
    Arc::get_mut(&mut plan).unwrap().protocol = &ECHO;
    let engine = Engine::new(
        plan,
        Config { target: server.url().parse().ok(), threads: 1, seed: 1, ..Config::default() },
    );
    let runtime = tokio::runtime::LocalRuntime::new().unwrap();
    runtime.block_on(engine.run(std::future::pending(), |_| {})).unwrap();
}

/// Runs the cases of these numbers, and returns how many had each outcome.
fn outcomes(cases: impl Iterator<Item = u32> + Send, at_once: usize) -> BTreeMap<String, u32> {
    let (server, cases) = (Broker::start("autobahn"), Mutex::new(cases));
    std::thread::scope(|scope| {
        for _ in 0..at_once {
            let next = || cases.lock().unwrap().next();
            let run = |case| visit(&server, &format!("/runCase?case={case}"));
            scope.spawn(move || std::iter::from_fn(next).for_each(run));
        }
    });
    visit(&server, "/updateReports?shutdownOnComplete=no");

    let index: Value = serde_json::from_str(&server.read("reports/index.json")).unwrap();
    let mut counts = BTreeMap::new();
    for (case, report) in index["a"].as_object().unwrap() {
        let [outcome, close] = ["behavior", "behaviorClose"].map(|it| report[it].as_str().unwrap());
        if outcome != "OK" || close != "OK" {
            println!("{case}: {outcome}, and its close {close}");
        }
        assert!(["OK", "INFORMATIONAL"].contains(&close), "{case}: {report}");
        *counts.entry(outcome.to_owned()).or_default() += 1;
    }
    counts
}

/// Four cases would rather see bad UTF-8 refused before its message is whole.
fn passing(strictly: u32) -> BTreeMap<String, u32> {
    [("OK".into(), strictly), ("NON-STRICT".into(), 4), ("INFORMATIONAL".into(), 3)].into()
}

#[test]
fn the_cases_of_conformance_and_one_for_each_offer_of_compression() {
    let (conformance, compression) = (1..=246, (392..=517).step_by(18));
    assert_eq!(outcomes(conformance.chain([301]).chain(compression), 4), passing(247));
}

#[test]
#[ignore = "the large messages take many minutes"]
fn every_case() {
    assert_eq!(outcomes(1..=517, 1), passing(510));
}
