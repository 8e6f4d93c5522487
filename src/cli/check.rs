use anyhow::Result;

use super::selection::Selection;
use super::{printable, say};
use crate::format;
use crate::run::check_services;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn main(args: Args) -> Result<u8> {
    let suite = args.selection.suite()?;
    check_services(&suite)?;
    say(&printable(&format!("{} is valid", suite.name)));
    for plan in suite.plans() {
        let swept = suite.sweep.as_ref().and_then(|param| plan.params.get_key_value(param));
        let at = swept
            .map(|(param, value)| format!(" at {param}={}", format::param(value)))
            .unwrap_or_default();
        let groups: Vec<String> = plan
            .groups
            .iter()
            .map(|group| format!("{} {}", format::count(group.users), group.name))
            .collect();
        say(&printable(&format!("  {}{at}: {}", plan.variant, groups.join(", "))));
    }
    Ok(0)
}
