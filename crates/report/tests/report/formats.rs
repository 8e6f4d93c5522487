//! Every report format states the key facts, and escapes text that came from users or servers.

use std::process::Command;

use chatstorm_core::result::*;
use chatstorm_report::{
    html, interval_log, junit, latency_csv, markdown, terminal, timeline_csv, trend,
};
use regex::Regex;

use crate::made::{MS, latency, results, sound};
use crate::staged::{self, HOSTILE, headlined};

fn every_format(results: &Results) -> [String; 4] {
    // The page escapes more than it has to.
    let page = html(results).replace("&#x2f;", "/").replace("&#x27;", "'");
    [page, markdown(results), terminal(results, false), junit(results).replace("&apos;", "'")]
}

#[track_caller]
fn all_say(results: &Results, phrases: &[&str]) {
    for report in every_format(results) {
        for phrase in phrases {
            assert!(report.contains(phrase), "no `{phrase}` in:\n{}", terminal(results, false));
        }
    }
}

#[test]
fn the_finding_compares_the_headlines_across_variants() {
    let results = staged::two_variants();
    let frames = "“each” has 250× as many as “batched”, 1,000,000 against 4,000.";
    all_say(
        &results,
        &[frames, "“batched” takes 50× as long as “each”", "shared this machine's 2 cores"],
    );
    let page = html(&results);
    let order = [
        "<strong>Pass",
        frames,
        "delivery: histogram",
        "delivery: percentiles",
        "delivery: p99<",
        "Server: cpu by label",
        "<h2>Gates",
        "Delivery audit",
        "health</h2>",
        "chatstorm run poll",
    ];
    assert!(order.map(|phrase| page.find(phrase).expect(phrase)).is_sorted());
    assert!(page.contains("kill a node"));
}

#[test]
fn a_headline_compares_only_the_variants_that_it_names() {
    let mut runs = ["slow", "apart", "quick"].map(sound);
    (runs[0].traffic.frames_in, runs[1].traffic.frames_in) = (600, 1);
    let figures = [("frames", "traffic.frames_in"), ("users", "users")];
    let mut results = headlined(results(runs.into(), &[]), &figures);
    for headline in &mut results.headlines {
        headline.variants = vec!["slow".into(), "quick".into()];
    }
    let ratio = "“slow” has 3× as many as “quick”, 600 against 200.";
    all_say(&results, &[ratio, "10 in “slow” and “quick”."]);
    assert!(!html(&results).contains("no value"));
}

#[test]
fn figures_that_are_alike_missing_or_zero_get_no_ratio() {
    let mut other = sound("batched");
    (other.traffic.frames_in, other.traffic.requests) = (204, 7);
    other.latency.clear();
    let figures = ["users", "traffic.frames_in", "traffic.requests", "delivery.p99"];
    let results =
        headlined(results(vec![sound("each"), other], &[]), &figures.map(|name| ("it", name)));
    all_say(
        &results,
        &[
            "10 in every variant.",
            "about the same in every variant, from 200 to 204.",
            "“each” (0) and “batched” (7).",
            "“each” (2 ms) and “batched” (no value).",
        ],
    );
}

#[test]
fn a_sweep_gives_a_curve_and_a_trend_for_each_variant() {
    let results = staged::sweep();
    all_say(
        &results,
        &[
            "Between shards=2 and 128",
            "“each” stays at 50 ms and “batched” goes from 2 ms to 50 ms (25×)",
        ],
    );
    let page = html(&results);
    let curve = page.split("<figure>").find(|figure| figure.contains("By shards")).unwrap();
    assert_eq!((curve.matches("<polygon opacity").count(), curve.matches("<li>").count()), (8, 2));
}

#[test]
fn rounds_are_merged_and_never_averaged() {
    let round = |round, us, times| {
        let mut run = Run { round, ..sound("each") };
        run.latency[0] = latency(&[(us, times)]);
        run
    };
    let results = results(vec![round(0, 10 * MS, 900), round(1, 500 * MS, 100)], &[]);
    all_say(&results, &["Figures cover 2 rounds"]);
    let summary = terminal(&results, false);
    assert!(summary.contains("p50 came to 10 ms, delivery p99 came to 500 ms"), "{summary}");
}

#[test]
fn loss_stands_beside_the_percentiles() {
    let results = staged::lossy();
    all_say(
        &results,
        &["25 of 125 deliveries lost (20%)", "user 7 never had it", "decode", "closed 1011"],
    );
    for report in every_format(&results) {
        let beside = |line: &str| line.contains("25 lost (20%)") && line.contains("50 ms");
        assert!(report.lines().any(beside), "{report}");
        assert!(!report.contains("nothing was lost"));
    }
}

#[test]
fn caveats_are_printed_only_where_they_apply() {
    let mut run = sound("each");
    let quiet = terminal(&results(vec![run.clone()], &[]), false);
    assert!(!quiet.contains("raised") && !quiet.contains("shared"));
    run.generator.max_lag_us = 2000 * MS;
    run.notes.push("The users are a closed loop.".into());
    all_say(
        &results(vec![run], &[]),
        &["raised from 250 ms to 2 s", "closed loop", "polled every 100 ms"],
    );
}

#[test]
fn a_gate_that_fails_narrowly_shows_the_digits_that_differ() {
    let mut run = sound("each");
    run.latency[0] = latency(&[(250_400, 1)]);
    all_say(
        &results(vec![run], &["delivery.max < 250ms"]),
        &["failed: 250,400 µs against 250,000 µs"],
    );
}

#[test]
fn invalid_and_interrupted_runs_do_not_look_green() {
    all_say(&staged::invalid(), &["Nothing ever connected", "connection refused"]);
    all_say(&staged::interrupted(), &["stopped early", "“each” (50,000) and “batched” (500)."]);
    let totals = |results: &Results| {
        let xml = junit(results);
        ["<failure", "<error", "<skipped"].map(|tag| xml.matches(tag).count())
    };
    assert_eq!(totals(&staged::two_variants()), [0, 0, 0]);
    assert_eq!(totals(&staged::lossy()), [2, 0, 0]);
    assert_eq!(totals(&staged::invalid()), [0, 1, staged::invalid().runs[0].gates.len()]);
    assert_eq!(totals(&staged::interrupted())[..2], [0, 1]);
    assert_eq!(totals(&results(Vec::new(), &[])), [0, 1, 0]);
}

#[test]
fn junit_has_a_case_for_each_gate() {
    let results = staged::sweep();
    let gates = results.gates.len() + results.runs.iter().map(|run| run.gates.len()).sum::<usize>();
    assert_eq!(junit(&results).matches("<testcase ").count(), gates + 1);
}

#[test]
fn the_page_fetches_nothing_and_survives_a_round_trip_and_any_size() {
    let extremes = [0, 1, 777, MAX_LATENCY_US * 3].map(staged::one_sample);
    let shapes = [staged::six_variants(), staged::invalid(), results(Vec::new(), &[])];
    for results in extremes.into_iter().chain(shapes) {
        let page = html(&results);
        assert_eq!(page, html(&serde_json::from_str(&results.to_json()).unwrap()));
        assert_eq!(
            page.contains("delivery: histogram"),
            results.runs.iter().any(|run| !run.latency.is_empty())
        );
        let page = page.replace("xmlns=\"http://www.w3.org/2000/svg\"", "");
        for unwanted in ["http:", "https:", "src=", "href=", "url(", "@import", "<script", "NaN"] {
            assert!(!page.contains(unwanted), "{unwanted}");
        }
    }
}

#[test]
fn hostile_text_stays_text() {
    let [hostile, harmless] = [HOSTILE, "word"].map(staged::each_kind_with_text_everywhere);
    hostile
        .iter()
        .zip(&harmless)
        .for_each(|(hostile, harmless)| has_same_markup(hostile, harmless));
}

#[test]
fn no_cell_of_a_sheet_is_a_formula_and_no_text_adds_a_line() {
    let formula = Regex::new(r#"(?m)(^|[,;])["\s]*[-=+@]"#).unwrap();
    let harmless = staged::each_kind_with_text_everywhere("word");
    for text in ["=1+1", "+1", "-1", "@a", " =1", "\t=1", "\r=1", "a;=1", "a\",\"=1", "a\n=1"] {
        for (hostile, harmless) in
            staged::each_kind_with_text_everywhere(text).iter().zip(&harmless)
        {
            for sheet in [latency_csv, timeline_csv] {
                assert!(!formula.is_match(&sheet(hostile)), "{text}");
            }
            for file in [latency_csv, timeline_csv, interval_log] {
                assert_eq!(file(hostile).lines().count(), file(harmless).lines().count());
            }
        }
    }
}

#[test]
fn any_reading_of_a_server_can_be_drawn() {
    for values in [[0.0, 5e-324], [-5e-324, 0.0], [f64::MIN, f64::MAX], [-3.0, -1.0]] {
        let mut run = sound("each");
        let points = values.map(|value| Point(MS, value)).into();
        run.server.insert("rate".into(), Series { points, ..Series::default() });
        assert!(html(&results(vec![run], &[])).contains("Server: rate"), "{values:?}");
    }
}

fn has_same_markup(hostile: &Results, harmless: &Results) {
    let [hostile, harmless] = [hostile, harmless].map(|results| {
        let [page, markdown, terminal, xml] = every_format(results);
        let earlier = Results { runs: results.runs[1..].into(), ..results.clone() };
        let stored = [&earlier, results].map(|it| (it.scenario.clone(), it));
        [page + &trend(&stored), markdown, terminal, xml]
    });
    for (hostile, harmless) in hostile.iter().zip(&harmless) {
        assert_eq!(hostile.lines().count(), harmless.lines().count());
        let hidden =
            |c: char| c != '\n' && (c.is_control() || ['\u{202e}', '\u{ffff}'].contains(&c));
        assert_eq!(hostile.find(hidden), None);
        assert!(hostile.contains("alert(1)"));
    }
    let ([page, markdown, _, xml], [plain_page, plain_markdown, _, plain_xml]) =
        (hostile, harmless);
    // Markup that is escaped or inside code has no effect. Any other markup must be the report's
    // own.
    let live = |text: &str, inert: &str, sign: &str| {
        Regex::new(inert).unwrap().replace_all(text, "").matches(sign).count()
    };
    for (markup, plain, inert, signs) in [
        (page, plain_page, "</?code>", &["<", "\""][..]),
        (xml, plain_xml, "&[a-z]+;", &["<", "\"", "&"]),
        (
            markdown,
            plain_markdown,
            r"```\n.*\n```|\\.|`[^`\n]*`",
            &["<", "[", "|", "*", "#", "://"],
        ),
    ] {
        for sign in signs {
            assert_eq!(live(&markup, inert, sign), live(&plain, inert, sign), "{sign}");
        }
    }
}

#[test]
fn colour_adds_only_colour() {
    let results = staged::lossy();
    let coloured = terminal(&results, true);
    assert!(coloured.contains("\x1b[1;31mFAIL\x1b[0m"));
    let stripped = Regex::new("\x1b\\[[0-9;]+m").unwrap().replace_all(&coloured, "");
    assert_eq!(stripped, terminal(&results, false));
}

#[test]
fn a_shell_reads_the_command_back_as_it_was() {
    let arguments =
        ["plain", "", "a b", "it's", "$HOME", "`id`", "a;b", "*", "~", "new\nline\x1b", "日本語"];
    let command =
        ["printf", "%s\\0"].iter().chain(&arguments).map(|word| word.to_string()).collect();
    let summary = markdown(&Results { command, ..Results::default() });
    let line = summary.lines().find(|line| line.starts_with("printf")).unwrap();
    let printed = Command::new("bash").args(["-c", line]).output().unwrap().stdout;
    assert_eq!(String::from_utf8(printed).unwrap(), arguments.join("\0") + "\0");
}
