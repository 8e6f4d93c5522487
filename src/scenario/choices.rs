//! The choices of the command line that shape a scenario's plans.

use std::sync::Arc;

use url::Url;

use super::recipe::Given;
use crate::transport::Network;

/// What the command line chose.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub target: Option<Url>,
    /// Beside `target`.
    pub more_targets: Vec<Url>,
    /// In a comparison, the other side.
    pub rival: Option<Url>,
    pub network: Arc<Network>,
    /// Empty means all.
    pub variants: Vec<String>,
    pub set: Vec<(String, String)>,
    pub sweep: Option<(String, Vec<String>)>,
    /// On a worker.
    pub given: Option<Arc<Given>>,
}
