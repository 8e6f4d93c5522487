//! The storms' own checks, against servers that are right and servers with one fault.

use crate::scenario::{Outcome, run};
use crate::server::Server;

/// The budgets on time are ones that no busy machine can break.
const ROOM_LIST: &str = "rooms=40 page_size=10 customers=3 duration=4s max_page_p50=1m";
const SEARCH: &str =
    "messages=30 searchers=3 writers=1 duration=1s max_search_p99=1m max_search_lag=1m";
const UPLOADS: &str = "uploaders=2 files=1 megabytes=1 bystanders=2 max_bystander_p99=1m";

/// Runs a storm against `office.js`, after a script that plants its faults.
fn on_office(storm: &str, params: &str, faults: &str) -> Outcome {
    let server = Server::node("office.js", faults);
    let api = format!("{}/office.yaml", Server::FOLDER);
    run(storm, &["--api", &api, "--target", &server.url()], params)
}

#[test]
fn a_healthy_server_passes() {
    for (storm, params) in [("room-list", ROOM_LIST), ("search", SEARCH), ("uploads", UPLOADS)] {
        on_office(storm, params, "").holds();
    }
}

#[test]
fn room_list_finds_pages_that_are_wrong_or_slow() {
    for (fault, words) in [
        ("listNeverMoves", "by latest post they begin"),
        ("pagesOverlap", "40 times, and 39 of the 40 appear"),
        ("listDropsOldest", "39 times, and 39 of the 40 appear"),
    ] {
        let outcome = on_office("room-list", ROOM_LIST, &format!("faults.{fault} = true"));
        assert_eq!(outcome.failed_gates(), ["errors.check == 0"], "{fault}");
        assert!(outcome.result.to_string().contains(words), "{fault}: {}", outcome.summary);
    }
    let params = format!("{ROOM_LIST} duration=1s max_page_p50=100ms");
    let slow = on_office("room-list", &params, "faults.listDelay = 150");
    assert_eq!(slow.failed_gates(), ["first_page.p50 <= 100ms", "middle_page.p50 <= 100ms"]);
}

#[test]
fn search_finds_misses_leaks_and_lag() {
    for (fault, params, gate) in [
        ("wholeWords = true", "", "recorded.missed_parts.sum <= 0"),
        ("leakySearch = true", "", "recorded.leaked_hits.sum == 0"),
        ("repeatedHits = true", "", "errors.check == 0"),
        ("indexLag = 1500", "max_search_lag=1s", "post_to_searchable.p99 <= 1s"),
    ] {
        let outcome =
            on_office("search", &format!("{SEARCH} {params}"), &format!("faults.{fault}"));
        assert_eq!(outcome.failed_gates(), [gate], "{fault}");
    }
    let public = format!("{SEARCH} private_rooms=false");
    on_office("search", &public, "faults.leakySearch = true").holds();
}

#[test]
fn uploads_finds_short_files_and_stalls() {
    let short = on_office("uploads", UPLOADS, "faults.shortFiles = true");
    assert_eq!(short.failed_gates(), ["errors.check == 0"]);
    let params = format!("{UPLOADS} max_bystander_p99=250ms");
    let stalled = on_office("uploads", &params, "faults.uploadStall = 600");
    assert_eq!(stalled.failed_gates(), ["delivery.p99 <= 250ms"]);
}

#[test]
fn friend_fetch_finds_a_list_with_the_wrong_order_or_content() {
    let (ann, bob) = ("{ id: 1, name: 'Ann' }", "{ id: 2, name: 'Bob' }");
    for (shown, wrong) in [
        (format!("{ann}, {bob}"), 0),
        (format!("{bob}, {ann}"), 5),
        (format!("{ann}, {{ id: 2, name: 'Ann' }}"), 5),
        (ann.to_owned(), 5),
    ] {
        let server = Server::ws(&format!(
            "on.request = ({{ url }}) =>
                ({{ friends: url.endsWith('seeded') ? [{ann}, {bob}] : [{shown}], missing: [] }})"
        ));
        let flags = ["--variant", "sequential", "--target", &server.url()];
        let outcome = run("friend-fetch", &flags, "shards=2 duration=200ms");
        assert_eq!(outcome.gate("sequential", "errors.total == 0")["value"], wrong, "{shown}");
    }
}

#[test]
fn the_reference_api_finds_a_page_that_ignores_status() {
    let server = Server::ws(
        "let made = 0;
        on.connect = (socket) => socket.json({ type: 'hello' });
        const listing = (id) => ({ id, status: id == 0 ? 'done' : 'new', last_post: -id });
        on.request = () => ({ id: made++, rooms: [0, 1].map(listing) })",
    );
    let flags = ["--api", "reference", "--target", &server.url()];
    let outcome = run("room-list", &flags, "rooms=4 page_size=2 customers=1 duration=1s");
    assert!(outcome.summary.contains("page 0 is not in order of status"), "{}", outcome.summary);
}
