//! What the README and the docs show is what the program takes.

use std::path::Path;

use chatstorm_protocol::PROTOCOLS;
use regex::Regex;

use crate::support::Chatstorm;

/// The fenced blocks in a language, from every page.
fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = root.join("docs").read_dir().unwrap().map(|file| file.unwrap().path());
    let pages = docs.filter(|path| path.extension() == Some("md".as_ref()));
    let pages = pages.chain([root.join("README.md")]).map(std::fs::read_to_string);
    let text: String = pages.map(Result::unwrap).collect();
    let fenced = Regex::new(&format!("(?ms)^```(?:{language})\n(.*?)^```")).unwrap();
    fenced.captures_iter(&text).map(|block| block[1].to_owned()).collect()
}

fn check(scenario: &str) -> Chatstorm {
    let arguments = ["check", "s.yaml", "--target", "ws://127.0.0.1:1"];
    let mut command = match scenario.contains("goose:") {
        true => Chatstorm::example("desk", arguments),
        false => Chatstorm::new(arguments),
    };
    for variable in Regex::new(r"env\.(\w+)").unwrap().captures_iter(scenario) {
        command = command.env(&variable[1], "1000");
    }
    let users = format!("name,password,room\n{}", "ann,hush,lobby\n".repeat(1000));
    command.file("s.yaml", scenario).file("users.csv", users)
}

#[test]
fn every_whole_scenario_is_valid() {
    let mut whole = blocks("yaml");
    whole.retain(|block| block.lines().any(|line| line == "groups:"));
    assert!(whole.len() >= 5);
    for scenario in whole {
        let outcome = check(&scenario).finish();
        assert_eq!(outcome.code, Some(0), "{scenario}\n{}", outcome.stderr);
    }
}

#[test]
fn every_list_of_steps_is_valid_in_some_protocol() {
    let mut lists = blocks("yaml");
    lists.retain(|block| block.starts_with("- ") && !block.starts_with("- uses:"));
    assert!(lists.len() >= 10);
    for steps in lists {
        let indented = format!("- connect: /\n{steps}").replace('\n', "\n    ");
        let is_valid = |protocol: &str| {
            let scenario = format!(
                "protocol: {protocol}\ngroups:\n  a:\n    users: 1\n    steps:\n    {indented}"
            );
            check(&scenario).finish().code == Some(0)
        };
        assert!(PROTOCOLS.iter().any(|protocol| is_valid(protocol.name)), "{steps}");
    }
}

#[test]
fn every_command_has_only_flags_that_exist() {
    let text = blocks("sh|console").concat().replace("\\\n", " ");
    let lines = text.lines().map(|line| line.trim_start_matches("$ "));
    let commands: Vec<&str> = lines.filter(|line| line.starts_with("chatstorm ")).collect();
    assert!(commands.len() >= 20);
    for command in commands {
        // The arguments before `--help` are still parsed, and nothing is run.
        let words = command.split(['#', '|', '&', ';']).next().unwrap();
        let script = format!("chatstorm() {{ \"$0\" \"$@\" --help; }}; {words}");
        let outcome = Chatstorm::under(&["bash", "-c", &script], []).finish();
        assert_eq!(outcome.code, Some(0), "{command}\n{}", outcome.stderr);
    }
}
