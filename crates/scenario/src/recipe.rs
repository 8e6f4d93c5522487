//! The inputs of a plan, kept so that a worker can make the same plan again.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Scenario;
use chatstorm_core::result::Params;

/// What a plan was made from.
#[derive(Debug, Default)]
pub struct Recipe {
    pub(super) scenario: Arc<Scenario>,
    pub(super) set: Vec<(String, String)>,
    /// The swept param, with this plan's value.
    pub(super) point: Option<(String, String)>,
    /// The data files of every variant.
    pub files: Vec<PathBuf>,
    pub(super) varied: Params,
}

/// The files, variables and params that the coordinator gives a worker. Planning reads these in
/// place of the worker's own.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Given {
    pub(super) files: HashMap<PathBuf, String>,
    pub(super) env: IndexMap<String, String>,
    pub(super) varied: Params,
}
