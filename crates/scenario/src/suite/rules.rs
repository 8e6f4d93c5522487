//! Reads what a scenario says of its own figures: gates, budgets and headlines.

use super::entries;
use crate::error::Checked;
use crate::fields::Fields;
use crate::template::{Names, NoUser, is_true};
use crate::yaml::{Entry, Node};
use chatstorm_core::result::{Budget, Headline};
use chatstorm_verdict::{Catalog, Figure, Gate, RuleError};

pub(crate) const BUDGET_KEYS: &[&str] = &["gate", "means", "cure", "if"];

fn text(node: &Node, names: &mut Names, mend: &str) -> Checked<String> {
    let source = node.scalar().ok_or_else(|| node.error("this must be one line of text", mend))?;
    let template = names.text(source, node.at)?;
    Ok(template.text(&NoUser).map_err(|cause| node.error(cause, mend))?.trim().to_owned())
}

fn gate(node: &Node, stops: bool, names: &mut Names, catalog: &Catalog) -> Checked<Gate> {
    let rule = text(node, names, "write a comparison, such as `delivery.p99 < 250ms`")?;
    Gate::parse(&rule, catalog)
        .and_then(|gate| if stops { gate.stopping() } else { Ok(gate) })
        .map_err(|RuleError { cause, mend }| node.error(cause, mend))
}

/// The budgets and gates of a variant, or with None those to judge across variants.
pub(super) fn gates(
    top: Fields,
    variant: Option<&str>,
    names: &mut Names,
    catalog: &Catalog,
) -> Checked<Vec<Gate>> {
    let mut gates = budgets(top, variant, names, catalog)?;
    for (key, stops) in [("gates", false), ("stop_unless", true)] {
        for node in top.get(key).filter(|node| !node.is_null()).map_or(&[][..], Node::one_or_many) {
            gates.push(gate(node, stops, names, catalog)?);
        }
    }
    Ok(gates)
}

fn budgets(
    top: Fields,
    variant: Option<&str>,
    names: &mut Names,
    catalog: &Catalog,
) -> Checked<Vec<Gate>> {
    let all = entries(top, "budgets", "`budgets: { delivery: { gate: delivery.p99 < 1s } }`")?;
    let mut excused = Vec::new();
    for entry in entries(top, "over_budget", "`over_budget: { naive: [delivery] }`")? {
        if !catalog.variants.iter().any(|known| **known == *entry.key) {
            return Err(entry.at.unknown(
                "variant",
                &entry.key,
                catalog.variants.iter().map(|it| &**it),
            ));
        }
        for node in entry.value.one_or_many() {
            let label = node.scalar().unwrap_or_default();
            if all.iter().all(|it| &*it.key != label) {
                return Err(node.at.unknown("budget", label, all.iter().map(|it| &*it.key)));
            }
            excused.extend((variant == Some(&entry.key)).then_some(label));
        }
    }
    let mut gates = Vec::new();
    for Entry { key, value, .. } in all {
        let fields = Fields::of(value, BUDGET_KEYS)?;
        let condition = fields.get("if").map(|node| names.condition(node)).transpose()?;
        if condition.is_some_and(|it| it.as_constant().is_some_and(|it| !is_true(it))) {
            continue;
        }
        let [means, cure] = ["means", "cure"].map(|key| {
            fields.get(key).map_or(Ok(String::new()), |node| text(node, names, "write a sentence"))
        });
        let budget = Budget { label: key.to_string(), means: means?, cure: cure? };
        let rule = fields.need("gate", "delivery.p99 < 1s")?;
        let gate = gate(rule, false, names, catalog)?.as_budget(budget);
        gates.push(if excused.contains(&&**key) { gate.excused() } else { gate });
    }
    Ok(gates)
}

pub(super) fn headlines(top: Fields, catalog: &Catalog) -> Checked<Vec<Headline>> {
    let headline = |Entry { key, value, .. }: &Entry| {
        let (value, chosen) = match value.map("") {
            Ok(_) => {
                let fields = Fields::of(value, &["figure", "variants"])?;
                (fields.need("figure", "delivery.p99")?, fields.get("variants"))
            }
            Err(_) => (value, None),
        };
        let variant = |node: &Node| {
            let name = node.scalar().unwrap_or_default();
            let known = catalog.variants.iter().map(String::as_str);
            let found = catalog.variants.iter().find(|variant| *variant == name).cloned();
            found.ok_or_else(|| node.at.unknown("variant", name, known))
        };
        let variants =
            chosen.into_iter().flat_map(Node::one_or_many).map(variant).collect::<Checked<_>>()?;
        let figure = value.scalar().unwrap_or_default();
        Figure::parse(figure, catalog)
            .map_err(|RuleError { cause, mend }| value.error(cause, mend))?;
        Ok(Headline { label: key.to_string(), figure: figure.to_owned(), variants })
    };
    entries(top, "headlines", "`headlines: { frames received: traffic.frames_in }`")?
        .iter()
        .map(headline)
        .collect()
}
