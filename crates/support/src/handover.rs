//! Passes a service's settings from a parent process to its child through the environment. They may
//! hold passwords, which every user of the machine could read on a command line.

const VARIABLE: &str = "CHATSTORM_SERVICE_SETTINGS";

/// The environment variable to give the child.
pub fn settings(settings: &[(String, String)]) -> [(&'static str, String); 1] {
    [(VARIABLE, serde_json::json!(settings).to_string())]
}

pub fn settings_from_parent() -> serde_json::Result<Vec<(String, String)>> {
    std::env::var(VARIABLE).map_or(Ok(Vec::new()), |text| serde_json::from_str(&text))
}
