//! Records each request of a Goose transaction. Goose's own totals are not enough: they have no
//! timeline, and they include failed requests, so fast errors would improve a percentile.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ::goose::goose::TransactionFunction;
use ::goose::logger::GooseLog;
use ::goose::metrics::{GooseMetric, GooseRequestMetric};
use ::goose::prelude::{GooseUser, TransactionResult};
use indexmap::IndexMap;
use nix::errno::Errno;

use super::Chat;
use super::chat::CURRENT;
use super::names::{self, Names};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::{ErrorKind, Precision, Samples};
use chatstorm_engine::remote::Report;
use chatstorm_transport::io_failure;

/// The most request names that get their own latency, since code may put an id in a name. Further
/// names count only under `http`.
const MAX_NAMES: usize = 50;

/// What one attack's transactions share.
pub(crate) struct Tap {
    /// The users by Goose's index, each with whether it has finished its group's `steps`.
    pub users: Vec<(Chat, tokio::sync::OnceCell<()>)>,
    pub names: Names,
    /// The targets, among which the users are spread.
    pub hosts: Vec<String>,
    pub by_name: Mutex<IndexMap<String, Option<Samples>>>,
}

impl Tap {
    pub(crate) fn wrap(self: &Arc<Self>, inner: TransactionFunction) -> TransactionFunction {
        let tap = self.clone();
        Arc::new(move |user| {
            let (tap, inner) = (tap.clone(), inner.clone());
            Box::pin(async move { tap.transaction(user, &inner).await })
        })
    }

    async fn transaction(
        &self,
        user: &mut GooseUser,
        inner: &TransactionFunction,
    ) -> TransactionResult {
        let (chat, set_up) = &self.users[user.weighted_users_index];
        if !set_up.initialized() && self.hosts.len() > 1 {
            user.set_base_url(&self.hosts[chat.user_id() as usize % self.hosts.len()])?;
        }
        set_up.get_or_init(async || drop(chat.0.remote.run(Arc::from([]), ().into()).await)).await;
        if chat.0.remote.is_gone() {
            // This user's steps failed, so it must send no more load. Goose cannot stop a single
            // user, so it idles.
            tokio::time::sleep(Duration::from_millis(100)).await;
            return Ok(());
        }

        let ((log_sender, log), (metric_sender, metrics)) =
            (flume::unbounded(), flume::unbounded());
        let logger = user.logger.replace(log_sender);
        let channel = user.metrics_channel.replace(metric_sender);
        let request_log = user.config.request_log.replace("tapped".to_owned());
        let outcome = CURRENT.scope(chat.clone(), inner(user)).await;

        let mut requests = Vec::new();
        for entry in log.drain().flatten() {
            if let GooseLog::Request(request) = &entry {
                requests
                    .extend((request.coordinated_omission_elapsed == 0).then(|| request.clone()));
            }
            if let Some(logger) = logger
                .as_ref()
                .filter(|_| request_log.is_some() || !matches!(entry, GooseLog::Request(_)))
            {
                let _ = logger.send(Some(entry));
            }
        }
        for metric in metrics.drain() {
            // Apply the corrections that `set_success` and `set_failure` made to an earlier
            // request.
            if let GooseMetric::Request(update) = &metric {
                let identity = |request: &GooseRequestMetric| {
                    (request.elapsed, request.response_time_micros())
                };
                let earlier =
                    requests.iter_mut().rfind(|request| identity(request) == identity(update));
                earlier.into_iter().for_each(|request| *request = (**update).clone());
            }
            channel.iter().zip([metric]).for_each(|(channel, metric)| drop(channel.send(metric)));
        }
        (user.logger, user.metrics_channel, user.config.request_log) =
            (logger, channel, request_log);

        let mut reports: Vec<Report> =
            requests.iter().map(|request| self.report(request, &requests)).collect();
        let is_counted = chat.0.has_failed.swap(false, Ordering::Relaxed)
            || reports.iter().any(|report| report.failure.is_some());
        if let Some(error) = outcome.as_ref().err().filter(|_| !is_counted) {
            let words = names::mask(&error.to_string(), &requests);
            let failure =
                Some(("a Goose transaction".to_owned(), Failure::new(ErrorKind::Check, words)));
            reports.push(Report { is_request: false, latency_us: None, failure });
        }
        chat.0.remote.report(reports);
        outcome
    }

    /// Converts a request to a report for the engine. `all` holds every request of the same
    /// transaction.
    fn report(&self, request: &GooseRequestMetric, all: &[GooseRequestMetric]) -> Report {
        let name = self.names.of(request);
        let failure = (!request.success).then(|| {
            let failure = failure(request);
            Failure { message: names::mask(&failure.message, all).into(), ..failure }
        });
        let is_timed = failure.as_ref().is_none_or(|failure| failure.kind == ErrorKind::Timeout);
        let latency_us = is_timed.then(|| request.response_time_micros());

        let mut by_name = self.by_name.lock().expect("never poisoned");
        let mut name = name.as_str();
        if !by_name.contains_key(name)
            && (by_name.len() < MAX_NAMES || self.names.declared.iter().any(|it| it == name))
        {
            by_name.insert(name.to_owned(), None);
        }
        match (by_name.get_mut(name), latency_us) {
            (Some(samples), Some(us)) => {
                samples.get_or_insert_with(|| Samples::new(Precision::Run)).record(us, 1)
            }
            (Some(_), None) => {}
            (None, _) => name = "other requests",
        }
        Report {
            is_request: true,
            latency_us,
            failure: failure.map(|failure| (name.to_owned(), failure)),
        }
    }
}

/// Classifies a failed request by its error message, which is all that Goose keeps.
fn failure(request: &GooseRequestMetric) -> Failure {
    let words = &request.error;
    let shortages =
        [Errno::EMFILE, Errno::ENFILE, Errno::EADDRNOTAVAIL, Errno::ENOMEM, Errno::ENOBUFS];
    let shortage = shortages
        .into_iter()
        .find(|errno| words.contains(&format!("(os error {})", *errno as i32)));
    match (request.status_code, shortage) {
        (0, Some(errno)) => io_failure(ErrorKind::Connect, words, &errno.into()),
        (0, None) if words.contains("timed out") || words.contains("timeout") => {
            Failure::new(ErrorKind::Timeout, words)
        }
        (0, None) => Failure::new(ErrorKind::Connect, words),
        _ if request.update => Failure::new(ErrorKind::Check, words),
        (status, _) => Failure::new(ErrorKind::Status, words).with_code(status),
    }
}
