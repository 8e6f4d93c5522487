//! `chatstorm list`: lists the bundled scenarios.

use anyhow::Result;

use super::say;
use chatstorm_scenario::bundled;

pub fn main() -> Result<u8> {
    let width = bundled().map(|scenario| scenario.label().len()).max().unwrap_or(0);
    for scenario in bundled() {
        say(&format!("{:width$}  {}", scenario.label(), scenario.about()?));
    }
    Ok(0)
}
