//! The manual names every count in the table of figures, so a new one cannot go undocumented.

use chatstorm_core::result::{Counter, Delivery, Figures, Probe, Reconnects, Traffic};

/// The line of `page` that contains `marker`.
fn row<'a>(page: &'a str, marker: &str) -> &'a str {
    page.lines().find(|line| line.contains(marker)).expect(marker)
}

fn assert_documented<Of: Figures>(group: &str) {
    let gates = row(include_str!("../../../../docs/gates.md"), &format!("| `{group}."));
    for field in Of::in_gates() {
        let name = field.name;
        assert!(gates.contains(&format!(".{name}`")), "docs/gates.md lacks {group}.{name}");
    }
    let stored = row(include_str!("../../../../docs/results.md"), &format!("| `{group}`"));
    for field in Of::FIELDS {
        let name = field.name;
        assert!(stored.contains(&format!("`{name}`")), "docs/results.md lacks {group}.{name}");
    }
}

#[test]
fn the_manual_names_every_count() {
    assert_documented::<Delivery>("delivery");
    assert_documented::<Counter>("counters");
    assert_documented::<Probe>("probes");
    assert_documented::<Traffic>("traffic");
    assert_documented::<Reconnects>("reconnects");
}
