//! `chatstorm schema`: prints the JSON Schema of scenario files.

use anyhow::Result;

use super::say;
use chatstorm_scenario::schema;

pub fn main() -> Result<u8> {
    say(&serde_json::to_string_pretty(&schema())?);
    Ok(0)
}
