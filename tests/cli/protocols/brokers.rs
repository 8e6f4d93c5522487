//! MQTT, NATS and STOMP.

use chatstorm::result::ErrorKind::{Closed, Handshake, Refused};

use super::{Checks, USERS};
use crate::support::Broker;

#[test]
fn mqtt_on_mosquitto() {
    let mosquitto = Broker::start("mosquitto");
    let mut checks = Checks::of("mqtt", mosquitto.url());
    checks.fans_out(&[]);
    checks.fans_out(&["version=5", "qos=1"]);
    for (version, topic) in [("3.1.1", "old"), ("5", "new")] {
        let connect = format!("connect: /, version: {version}");
        checks = checks
            .delivers(
                &format!("{{ {connect}, heartbeat: 1s }}, {{ subscribe: {topic}/+, channel: a, qos: 1, at: $.text }}"),
                "3.5s",
                &format!("{{ publish: {topic}/1, qos: 1, data: {{ text: STAMP, more: '{{{{ text(20000) }}}}' }} }}"),
            )
            .fails(&format!("{{ {connect}, auth: {{ username: ann, password: wrong }} }}"), Handshake, "not authorized")
            .unsubscribes(&format!("version: {version}"), &format!("left/{topic}"), &format!("{{ publish: left/{topic}, data: STAMP }}"))
            .fails(&format!("{{ {connect} }}, subscribe: secret"), Refused, "(0x8");
    }
    let joined = "{ connect: /, version: 5 }, subscribe: a, barrier: b";
    checks
        .fails(
            &format!("{joined}, {{ publish: secret, qos: 1, data: STAMP }}"),
            Refused,
            "not authorized",
        )
        .fails(
            &format!("{joined}, {{ publish: 'a/#', qos: 1, data: STAMP }}"),
            Closed,
            "protocol error",
        )
        .hold();
    assert!(mosquitto.output().matches("Received PINGREQ").count() as u64 >= 2 * USERS * 3);
}

#[test]
fn nats_on_its_own_server() {
    let nats = Broker::start("nats");
    let checks = Checks::of("nats", nats.url());
    checks.fans_out(&["auth={ username: ann, password: right }"]);
    let joined = "connect: /, subscribe: a, barrier: b";
    checks
        .delivers("connect: /, { subscribe: idle.*, channel: a }", "4s", "{ publish: idle.1, data: STAMP }")
        .delivers(
            "{ connect: /, deflate: true, heartbeat: 10ms }, subscribe: large, { subscribe: large, channel: a }",
            "0s",
            "{ publish: large, ack: true, data: [STAMP, '{{ text(100000) }}'] }",
        )
        .fails("{ connect: /, auth: { username: ann, password: wrong } }", Handshake, "Authorization Violation")
        .unsubscribes("", "left", "{ publish: left, data: STAMP }")
        .fails("connect: /, subscribe: secret", Refused, "Permissions Violation for Subscription")
        .fails("connect: /, { subscribe: secret, ready: 10s }", Refused, "Permissions Violation")
        .fails(&format!("{joined}, {{ publish: secret, data: STAMP }}"), Refused, "Violation for Publish")
        .fails(&format!("{joined}, {{ publish: secret, data: STAMP, ack: true }}"), Refused, "Violation for Publish")
        .fails(&format!("{joined}, {{ publish: a, data: [STAMP, '{{{{ text(200000) }}}}'] }}"), Refused, "Maximum Payload")
        .fails("connect: /, listen: a, pause_reading: 4s, wait: 1s", Closed, "Stale Connection")
        .hold();
}

#[test]
fn stomp_on_rabbitmq() {
    let rabbitmq = Broker::start("rabbitmq");
    let checks = Checks::of("stomp", rabbitmq.url());
    checks.fans_out(&[]);
    checks
        .delivers(
            "{ connect: /, heartbeat: 1s }, { subscribe: 'idle:1', channel: a }",
            "5s",
            "{ publish: 'idle:1', data: STAMP }",
        )
        .delivers(
            "connect: /ws, { subscribe: /topic/bytes, channel: a }",
            "0s",
            r#"{ publish: bytes, ack: true, binary: hex, data: "0001{{ stamp('a') | hex }}00" }"#,
        )
        .fails(
            "{ connect: /, auth: { username: ann, password: wrong } }",
            Handshake,
            "Access refused",
        )
        .unsubscribes("", "left", "{ publish: left, data: STAMP }")
        .fails("connect: /, subscribe: /nowhere", Refused, "not a valid destination")
        .fails(
            "connect: /, subscribe: a, barrier: b, { publish: /nowhere, data: STAMP }",
            Refused,
            "not a valid destination",
        )
        .hold();
}
