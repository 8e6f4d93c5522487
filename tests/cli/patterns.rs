//! Lists and operators in patterns.

use crate::support::{Chatstorm, Server};

#[test]
fn frames_that_came_early_are_kept_for_patterns_that_are_partly_computed() {
    let server = Server::ws(
        "on.connect = (socket) => [['OK', 0, 'saved'], { by: 0, text: 'own' }, { by: 5, text: 'hi' }, 'end'].forEach(socket.json)",
    );
    let scenario = "
        groups:
          a:
            users: 1
            steps:
              - connect: /
              - expect: { $regex: '^.end.$' }
              - { expect: [OK, '{{ user.id }}'], save: { note: '$[2]' } }
              - expect: { text: { $regex: . }, by: { $not: '{{ user.id }}' } }
                save: { text: $.text }
              - assert: note ~ text == 'savedhi'
    ";
    assert_eq!(Chatstorm::run(scenario, &server).passes().traffic.frames_in, 4);
}

#[test]
fn a_bad_regex_is_refused_by_its_line_even_beside_a_computed_field() {
    for id in ["1", "'{{ user.id }}'"] {
        let scenario = format!(
            "groups:\n  a:\n    users: 1\n    steps:\n      - connect: /\n      - expect: {{ id: {id}, a: {{ $regex: '(' }} }}"
        );
        let stderr = Chatstorm::run(&scenario, &Server::ws("")).exits(2).stderr;
        assert!(stderr.contains("s.yaml:6") && stderr.contains("`$regex` is valid"), "{stderr}");
    }
}
