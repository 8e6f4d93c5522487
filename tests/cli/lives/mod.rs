//! People who come and go, on real servers. `LIVES_ROUNDS=20` repeats each scenario.

use chatstorm::result::{Delivery, Run};

use crate::support::{Broker, Chatstorm};

fn rounds(server: &Broker, scenario: &str, settings: &[&str], code: i32) -> Vec<Run> {
    let rounds = std::env::var("LIVES_ROUNDS").unwrap_or("1".into());
    let command =
        Chatstorm::scenario(scenario).args(["--target", &server.url(), "--rounds", &rounds]);
    let runs =
        command.args(settings.iter().flat_map(|it| ["--set", it])).exits(code).results().runs;
    assert_eq!(runs.len().to_string(), rounds);
    runs
}

fn churn(server: &str, scenario: &str) {
    for run in rounds(&Broker::start(server), scenario, &[], 0) {
        // Each talker's 40 reach the other talker of its room, and each visitor's 4 reach both.
        assert!(
            run.delivery.published == 192 && run.delivery.delivered > 160 + 64,
            "{:?}",
            run.delivery
        );
    }
}

fn two_devices(server: &str, scenario: &str) {
    for run in rounds(&Broker::start(server), scenario, &[], 0) {
        assert_eq!((run.delivery.published, run.delivery.delivered), (50, 50 * 9));
    }
}

/// Five users are offline for 10 of the talker's 15 messages.
fn catching_up(server: &str, scenario: &str, without_history: &str) {
    let server = Broker::start(server);
    let all = Delivery { published: 15, expected: 75, delivered: 75, ..Delivery::default() };
    for run in rounds(&server, scenario, &[], 0) {
        assert_eq!(
            (run.delivery, run.latency["delivery"].count, run.latency["catch_up"].count),
            (all, 25, 5)
        );
    }
    for run in rounds(&server, scenario, &[without_history], 1) {
        assert_eq!(
            (run.delivery, run.errors.total),
            (Delivery { delivered: 25, lost: 50, ..all }, 0)
        );
    }
}

#[test]
fn rooms_on_prosody() {
    churn("prosody", include_str!("prosody-churn.yaml"));
}

#[test]
fn rooms_on_django_channels() {
    churn("channels", include_str!("channels-churn.yaml"));
}

#[test]
fn two_devices_on_prosody() {
    two_devices("prosody", include_str!("prosody-devices.yaml"));
}

#[test]
fn two_devices_on_django_channels() {
    two_devices("channels", include_str!("channels-devices.yaml"));
}

#[test]
fn catching_up_on_prosody() {
    catching_up("prosody", include_str!("prosody-catch-up.yaml"), "service=forgetful.localhost");
}

#[test]
fn catching_up_on_django_channels() {
    catching_up("channels", include_str!("channels-catch-up.yaml"), "room=forgetful");
}
