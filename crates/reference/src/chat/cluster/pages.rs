//! Joins the nodes' metrics pages, whose samples already carry a `node` label.

use indexmap::{IndexMap, IndexSet};

/// Each page comes with a flag that says whether its node is alive. A dead node's gauges are
/// dropped, but its counters are kept so that their sum never falls.
pub(crate) fn merge<'a>(pages: impl Iterator<Item = (&'a str, bool)>) -> String {
    let mut families: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
    for (page, alive) in pages {
        let mut family = "";
        for line in page.lines().filter(|line| *line != "# EOF") {
            if line.starts_with("# HELP") {
                family = line;
            }
            if alive || line.starts_with('#') || line.contains("_total{") {
                families.entry(family).or_default().insert(line);
            }
        }
    }
    families.values().flatten().chain(&["# EOF"]).flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn samples_are_grouped_and_a_dead_node_keeps_only_its_counters() {
        let page = |node: u8| {
            format!(
                "# HELP a A\na_total{{node=\"{node}\"}} 5\n# HELP b B\nb{{node=\"{node}\"}} 7\n# EOF\n"
            )
        };
        assert_eq!(
            super::merge([(&*page(0), false), (&*page(1), true)].into_iter()),
            "# HELP a A\na_total{node=\"0\"} 5\na_total{node=\"1\"} 5\n\
             # HELP b B\nb{node=\"1\"} 7\n# EOF\n"
        );
    }
}
