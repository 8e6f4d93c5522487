//! `chatstorm check`: validates a scenario without connecting to anything.

use anyhow::Result;

use super::say;
use super::selection::Selection;
use chatstorm_core::format;
use chatstorm_report::visible;
use chatstorm_run::check_services;
use chatstorm_scenario::{Choices, STORMS, Scenario};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn main(args: Args) -> Result<u8> {
    if let Some(api) = args.selection.lone_api() {
        return check_api(api, &args.selection.choices()?);
    }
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

/// Plans every storm that an API file has the actions for, and names what the others lack.
fn check_api(api: &str, choices: &Choices) -> Result<u8> {
    Scenario::each_action(api)?.plan(choices)?;
    let mut lines = vec![format!("{api} is valid")];
    for name in STORMS {
        let storm = Scenario::bundled(name)?.with_api(api)?;
        lines.push(match &storm.missing_actions()?[..] {
            [] => storm.plan(choices).map(|_| format!("  {name}: ready"))?,
            missing => format!("  {name}: needs {}", missing.join(", ")),
        });
    }
    lines.iter().for_each(|line| say(&visible(line)));
    Ok(0)
}
