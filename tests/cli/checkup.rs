//! `chatstorm checkup`, against a server that has only the actions of the simplest storms.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::{Chatstorm, Outcome, Server};
use chatstorm::result::{Results, Verdict};

const API: &str = "
headers: { Authorization: 'Bearer {{ env.CHAT_TOKEN }}' }
params: { members: 10, announcements: 2, interval: 200ms }
actions:
  login: [post: /login]
  connect: [connect: /]
  create_room: [{ post: /rooms, save: { room: $.id } }]
  join: []
  listen: [listen: '{{ args.room }}']
  post: [send: '{{ args.text }}']
";
const TOKEN: &str = "tok-8Zq3xV7mKp2LwR9d";

/// A relay that counts its requests at `/n`. `script` may replace its handlers.
fn server(script: &str) -> Server {
    Server::ws(&format!(
        "let n = 0, refusal;
         on.request = (request, _, response) => {{
           if (request.url == '/n') return n;
           n++;
           if (refusal) response.statusCode = 403;
           return refusal ? {{ no: refusal + request.headers.authorization }} : {{ id: 7 }};
         }};
         {script}"
    ))
}

fn checkup(api: &str, server: &Server) -> Chatstorm {
    let checkup = Chatstorm::new(["checkup", "--api", "api.yaml", "--target", &server.url()]);
    checkup.file("api.yaml", api).env("CHAT_TOKEN", TOKEN)
}

fn scorecards(outcome: &Outcome) -> [String; 3] {
    [outcome.stdout.clone(), outcome.read("out/summary.md"), outcome.read("out/report.html")]
}

#[test]
fn it_runs_what_it_can_and_names_what_the_rest_lack() {
    let arguments = ["--out", "out", "--set", "members=12", "--set", "likes=5"];
    let outcome = checkup(API, &server("")).args(arguments).exits(0);
    for scorecard in scorecards(&outcome) {
        assert!(scorecard.contains("1 storm passed, 5 skipped."), "{scorecard}");
        assert!(scorecard.contains("≤ 2 s") && scorecard.contains("watch_likes"), "{scorecard}");
    }
    let results = Results::load(&outcome.path("out/all-hands/result.json")).unwrap();
    assert_eq!(results.runs[0].delivery.delivered, 22);
    assert_eq!(results.command[..5], ["chatstorm", "run", "all-hands", "--api", "api.yaml"]);
    assert!(!outcome.path("out/giant-like").exists());
}

#[test]
fn a_failure_is_explained_and_stops_no_other_storm() {
    let lossy =
        server("on.message = (from, text) => others(from).slice(2).forEach(to => to.send(text))");
    let api = format!("{API}  history: [{{ get: /history, audit: history }}]\n");
    let outcome = checkup(&api, &lossy).args(["--out", "out"]).exits(1);
    let results = Results::load(&outcome.path("out/all-hands/result.json")).unwrap();
    let story = &results.runs[0].faults[0].story;
    for scorecard in scorecards(&outcome) {
        assert!(scorecard.contains("never get an announcement"), "{scorecard}");
        assert!(scorecard.contains("Queue for each connection"), "{scorecard}");
        assert!(scorecard.contains(&story[..12]), "{story} is not in\n{scorecard}");
    }
    assert!(outcome.path("out/catch-up/result.json").exists());
}

#[test]
fn a_failed_set_up_quotes_the_server_and_hides_the_secret() {
    let refusing = server("refusal = '<b>closed '");
    let outcome = checkup(API, &refusing).args(["--out", "out"]).exits(3);
    for scorecard in scorecards(&outcome) {
        assert!(scorecard.contains("closed") && !scorecard.contains(TOKEN), "{scorecard}");
    }
    assert!(!outcome.read("out/report.html").contains("<b>closed"));
}

#[test]
fn a_mistake_is_refused_before_any_load() {
    let server = server("");
    let late_mistake = format!("{API}  leave: [post: '/leave/{{{{ nowhere }}}}']\n");
    for (api, arguments, words) in [
        (API, &["--set", "nothing=1"][..], "has the param `nothing`"),
        (API, &["--only", "all-hands", "--set", "likes=1"], "has the param `likes`"),
        (API, &["--only", "giant-like"], "giant-like needs like, watch_likes"),
        (API, &["--only", "all-hand"], "all-hands"),
        (API, &["--on", "local"], "--workers"),
        (&late_mistake, &[], "nowhere"),
    ] {
        let outcome = checkup(api, &server).args(arguments.iter().copied()).exits(2);
        assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
        assert!(!outcome.path("reports").exists());
    }
    assert_eq!(server.get("/n"), 0);
}

#[test]
fn an_interrupt_leaves_the_scorecard_so_far_and_nothing_older() {
    let (server, out) = (server(""), tempfile::tempdir().unwrap());
    let file = |name: &str| out.path().join(name);
    std::fs::create_dir(file("room-churn")).unwrap();
    for name in ["room-churn/result.json", "room-churn/notes.txt", "junit.xml"] {
        std::fs::write(file(name), "older").unwrap();
    }
    let api = format!("{API}  leave: []\n");
    let arguments = ["--set", "announcements=500", "--out", out.path().to_str().unwrap()];
    let mut running = checkup(&api, &server).args(arguments).start();
    // The set-up makes two requests, and each of the ten members one.
    while server.get("/n").as_u64() < Some(12) {
        assert!(running.child.try_wait().unwrap().is_none(), "{}", running.finish().stderr);
        std::thread::sleep(Duration::from_millis(20));
    }
    running.signal(Signal::SIGINT);
    let stdout = running.finish().exited(130).stdout;
    assert!(stdout.contains("1 storm stopped early, 1 not run, 4 skipped."), "{stdout}");
    assert_eq!(
        Results::load(&file("all-hands/result.json")).unwrap().verdict,
        Verdict::Interrupted
    );
    let names = ["report.html", "room-churn/notes.txt", "room-churn/result.json", "junit.xml"];
    assert_eq!(names.map(|name| file(name).exists()), [true, true, false, false]);
}

#[test]
fn the_action_runs_a_checkup_unless_it_has_a_scenario() {
    let server = server("");
    let gate =
        concat!("export CHATSTORM=$0; exec ", env!("CARGO_MANIFEST_DIR"), "/integrations/gate.sh");
    for (scenario, heading) in [("", "## Checkup of"), ("all-hands", "## all-hands")] {
        let action = Chatstorm::under(&["bash", "-c", gate], []).file("api.yaml", API);
        let action = action.env("API", "api.yaml").env("SCENARIO", scenario);
        let action = action.env("TARGET", &server.url()).env("CHAT_TOKEN", TOKEN);
        let outcome = action.env("GITHUB_STEP_SUMMARY", "job.md").exits(0);
        assert!(outcome.read("job.md").starts_with(heading), "{}", outcome.read("job.md"));
    }
}
