//! Guards the receive path by counting allocations, which unlike time is the same on any machine.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use chatstorm::result::Run;
use chatstorm_engine::{Config, Engine};
use chatstorm_scenario::{Choices, Scenario};
use support::Server;

static CALLS: AtomicU64 = AtomicU64::new(0);
static HELD: AtomicU64 = AtomicU64::new(0);
static PEAK: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: both calls go to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.fetch_add(1, Relaxed);
        PEAK.fetch_max(
            HELD.fetch_add(layout.size() as u64, Relaxed) + layout.size() as u64,
            Relaxed,
        );
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size() as u64, Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Cost {
    run: Run,
    allocations: u64,
    peak_bytes: u64,
}

/// One speaker sends with the step `say`, and listeners take the steps `hear`.
fn measure(
    server: &Server,
    protocol: &str,
    hear: &str,
    say: &str,
    listeners: u64,
    messages: u64,
) -> Cost {
    let text = format!(
        "target: ws://server\nprotocol: {protocol}\ndrain: 1s\ngroups:
          listeners: {{ users: {listeners}, steps: [connect: /, {hear}] }}
          speaker: {{ users: 1, steps: [connect: /, barrier: go, {{ every: 2ms, times: {messages}, steps: [{say}] }}] }}"
    );
    let suite = Scenario::from_text("s.yaml", text).plan(&Choices::default()).unwrap();
    let config =
        Config { target: server.url().parse().ok(), threads: 1, seed: 1, ..Config::default() };
    let (runtime, engine) = (
        tokio::runtime::LocalRuntime::new().unwrap(),
        Engine::new(suite.stages[0].plans[0].clone(), config),
    );
    let (calls, held) = (CALLS.load(Relaxed), HELD.load(Relaxed));
    PEAK.store(held, Relaxed);
    let run = runtime.block_on(engine.run(std::future::pending(), |_| {})).unwrap();
    Cost { run, allocations: CALLS.load(Relaxed) - calls, peak_bytes: PEAK.load(Relaxed) - held }
}

const STAMPED: &str = r#"send: { type: say, text: "{{ stamp('a') }}" }"#;
const LISTEN: &str = "listen: a, barrier: go";

/// One test, since the counts are the whole process's.
#[test]
fn the_receive_path_costs_what_it_should() {
    a_frame_costs_no_allocation();
    a_templated_send_costs_few_allocations();
    a_listener_costs_under_three_kibibytes();
    memory_does_not_grow_with_messages_while_an_expect_waits_and_some_are_lost();
}

fn a_frame_costs_no_allocation() {
    let (relay, tally) = (
        Server::ws(""),
        "on.message = (from, text, n) => others(from).forEach(to => to.json({ total: n + 1 }))",
    );
    let socketio = "io.on('connection', from => from.on('message', data => from.broadcast.emit('said', data)))";
    let (tally, socketio) = (Server::ws(tally), Server::node("socketio.js", socketio));
    for (server, protocol, hear, say) in [
        (&relay, "websocket", LISTEN, STAMPED),
        (
            &relay,
            "websocket",
            "{ listen: a, match: { type: say }, at: $.text }, barrier: go",
            STAMPED,
        ),
        (&tally, "websocket", "{ watch: n, at: $.total }, barrier: go", "{ send: vote, bump: n }"),
        (&socketio, "socketio", LISTEN, STAMPED),
    ] {
        let [few, many] =
            [20, 220].map(|messages| measure(server, protocol, hear, say, 200, messages));
        assert_eq!(many.run.traffic.frames_in - few.run.traffic.frames_in, 40_000);
        // The 200 more sends, and the collector's work each tenth of a second, do allocate.
        let more = many.allocations.saturating_sub(few.allocations);
        assert!(
            more < 20_000,
            "{more} allocations for 40,000 more frames, with {protocol} and `{hear}`"
        );
    }
}

fn a_templated_send_costs_few_allocations() {
    let server = Server::ws("");
    let say = r#"{ repeat: 100, steps: [send: { from: "{{ user.id }}", round: "{{ round }}" }] }"#;
    let [few, many] = [1, 51]
        .map(|rounds| measure(&server, "websocket", "barrier: go, disconnect", say, 1, rounds));
    assert_eq!(many.run.traffic.frames_out - few.run.traffic.frames_out, 5000);
    let each = many.allocations.saturating_sub(few.allocations) / 5000;
    assert!(each <= 4, "{each} allocations");
}

fn a_listener_costs_under_three_kibibytes() {
    let server = Server::ws("");
    let [few, many] =
        [300, 900].map(|listeners| measure(&server, "websocket", LISTEN, STAMPED, listeners, 1));
    assert_eq!(many.run.delivery.delivered, 900);
    let each = many.peak_bytes.saturating_sub(few.peak_bytes) / 600;
    assert!(each < 3 << 10, "{each} bytes");
}

fn memory_does_not_grow_with_messages_while_an_expect_waits_and_some_are_lost() {
    let server = Server::ws(
        "let n = 0; on.message = (from, text) => others(from).forEach(to => ++n % 101 && to.send(text))",
    );
    let hear = format!("{LISTEN}, {{ expect: never, optional: true, timeout: 3s }}");
    let [few, many] =
        [120, 1200].map(|messages| measure(&server, "websocket", &hear, STAMPED, 50, messages));
    assert!(many.run.delivery.lost > 500);
    assert!(
        many.peak_bytes * 10 < few.peak_bytes * 12,
        "{} against {}",
        many.peak_bytes,
        few.peak_bytes
    );
}
