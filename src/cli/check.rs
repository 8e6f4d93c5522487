//! `chatstorm check`: validates a scenario without connecting to anything.

use anyhow::Result;

use super::say;
use super::selection::Selection;
use chatstorm_core::format;
use chatstorm_report::visible;
use chatstorm_run::check_services;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn main(args: Args) -> Result<u8> {
    let suite = args.selection.suite()?;
    check_services(&suite)?;
    say(&visible(&format!("{} is valid", suite.name)));
    for plan in suite.plans() {
        let place = format::place(&plan.variant, suite.sweep.as_deref(), &plan.params);
        let groups: Vec<String> = plan
            .groups
            .iter()
            .map(|group| format!("{} {}", format::count(group.users), group.name))
            .collect();
        say(&visible(&format!("  {place}: {}", groups.join(", "))));
    }
    Ok(0)
}
