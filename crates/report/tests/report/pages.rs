//! Every kind of page, in a real browser.

use std::path::Path;
use std::process::Command;

use chatstorm_core::result::{Results, Verdict};
use chatstorm_report::{html, trend};

use crate::made::{MS, latency, results, sound};
use crate::simulated::Size;

fn trend_of(all: &[Results]) -> String {
    trend(&all.iter().map(|it| (format!("{}.json", it.started_at), it)).collect::<Vec<_>>())
}

/// With PICTURES=1, pictures of the pages are left in `target/tmp/pages`.
fn open_in_chromium(size: Size) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    std::fs::create_dir_all(&folder).unwrap();
    let pages = [
        ("run", html(&size.plain())),
        ("comparison", html(&size.comparison())),
        ("capacity", html(&size.capacity())),
        ("trend", trend_of(&size.week())),
    ];
    let files = pages.map(|(kind, page)| {
        let file = folder.join(format!("{kind}-{}x{}s.html", size.variants, size.seconds));
        std::fs::write(&file, page).map(|()| file).unwrap()
    });
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/servers/browser.js");
    let output = Command::new("node").arg(script).args(files).output().unwrap();
    let [complaints, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!((complaints.as_str(), log.matches("opened ").count()), ("", 4), "{log}");
}

#[test]
#[ignore = "it needs Chromium; .ci/test runs it"]
fn chromium_opens_each_page_of_one_variant() {
    [5, 3600].into_iter().for_each(|seconds| open_in_chromium(Size { variants: 1, seconds }));
}

#[test]
#[ignore = "it needs Chromium; .ci/test runs it"]
fn chromium_opens_each_page_of_six_variants() {
    [5, 3600].into_iter().for_each(|seconds| open_in_chromium(Size { variants: 6, seconds }));
}

#[test]
fn a_trend_is_in_order_of_time_and_shows_the_median_of_the_valid_rounds() {
    let day = |day: u32, rounds_ms: &[u64]| {
        let round = |ms: &u64| {
            let mut run = sound("default");
            run.latency[0] = latency(&[(ms * MS, 1)]);
            run
        };
        let stored = results(rounds_ms.iter().map(round).collect(), &[]);
        Results { started_at: format!("2026-03-0{day}"), ..stored }
    };
    let mut second = day(2, &[900, 5, 7, 80]);
    (second.runs[0].verdict, second.machine.cores) = (Verdict::Invalid, 8);
    let page = trend_of(&[second, day(1, &[3])]);
    for phrase in ["1: 2026-03-01&#10;3 ms", "2: 2026-03-02&#10;7 ms", ">the machine<"] {
        assert!(page.contains(phrase), "{phrase}");
    }
}
