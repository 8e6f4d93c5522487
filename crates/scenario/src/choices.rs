//! The choices of the command line that shape a scenario's plans.

use std::sync::Arc;

use url::Url;

use super::recipe::Given;
use chatstorm_transport::Network;

/// What the command line chose.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub target: Option<Url>,
    /// Further targets. Users are spread over `target` and these.
    pub more_targets: Vec<Url>,
    /// In a comparison, the other side's target.
    pub rival: Option<Url>,
    pub network: Arc<Network>,
    /// Empty means all.
    pub variants: Vec<String>,
    pub set: Vec<(String, String)>,
    pub sweep: Option<(String, Vec<String>)>,
    /// On a worker, the inputs that the coordinator sent.
    pub given: Option<Arc<Given>>,
}
