//! Works out why a run's pods are not running, and explains it to the user.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, Event, Pod};
use kube::ResourceExt;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// The kubelet and the Job controller retry within this time, so a transient fault is gone by then.
const RETRIED: Duration = Duration::from_secs(20);
/// We give up this much sooner than the coordinator, because its own timeout error cannot name the
/// cause.
const HEAD_START: Duration = Duration::from_secs(5);

/// The run's objects at one moment.
pub(crate) struct Snapshot {
    pub job: Option<Job>,
    pub pods: Vec<Pod>,
    /// The namespace's warnings, oldest first.
    pub warnings: Vec<Event>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Diagnosis {
    /// A pod is slow to start, but may still do so. This is reported at most once.
    Delay(String),
    Trouble(String),
}

/// How a symptom might go away without the user's help, which decides how long to wait.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Recovery {
    None,
    Retry,
    /// An autoscaler may add a node, or a large image may arrive.
    Wait,
}

struct Symptom {
    who: String,
    text: String,
    recovery: Recovery,
}

/// Tracks how long each symptom has lasted.
#[derive(Default)]
pub(crate) struct Watch {
    max_wait: Duration,
    since: HashMap<(String, Recovery), Instant>,
    seen: Vec<String>,
    has_told_delay: bool,
}

impl Watch {
    pub(crate) fn new(max_wait: Duration) -> Self {
        Self { max_wait: max_wait.saturating_sub(HEAD_START).max(max_wait / 2), ..Self::default() }
    }

    pub(crate) fn judge(&mut self, snapshot: &Snapshot, now: Instant) -> Option<Diagnosis> {
        let present = Vec::from_iter(snapshot.pods.iter().map(who));
        let gone = self.seen.iter().filter(|who| !present.contains(who));
        let gone = gone.map(|who| symptom(who, DELETED, Recovery::None));
        let of_pods = snapshot.pods.iter().filter_map(|pod| of_pod(pod, snapshot));
        let symptoms = Vec::from_iter(of_job(snapshot).into_iter().chain(of_pods).chain(gone));
        self.seen = present;

        let (before, mut delay) = (std::mem::take(&mut self.since), None);
        for Symptom { who, text, recovery } in symptoms {
            let (text, key) = (format!("{who} {text}"), (who, recovery));
            let since = before.get(&key).copied().unwrap_or(now);
            self.since.insert(key, since);
            let allowed = match recovery {
                Recovery::None => Duration::ZERO,
                Recovery::Retry => RETRIED.min(self.max_wait),
                Recovery::Wait => self.max_wait,
            };
            if now - since >= allowed {
                return Some(Diagnosis::Trouble(text));
            }
            delay = delay.or((now - since >= RETRIED && !self.has_told_delay).then_some(text));
        }
        self.has_told_delay |= delay.is_some();
        delay.map(Diagnosis::Delay)
    }
}

const DELETED: &str = "was stopped: its pod was deleted";

fn symptom(who: &str, text: impl Into<String>, recovery: Recovery) -> Symptom {
    Symptom { who: who.to_owned(), text: text.into(), recovery }
}

fn who(pod: &Pod) -> String {
    match pod.annotations().get(INDEX) {
        Some(index) => format!("worker {index} (pod {})", pod.name_any()),
        None => format!("Redis (pod {})", pod.name_any()),
    }
}

fn of_job(snapshot: &Snapshot) -> Option<Symptom> {
    let who = "the workers' Job";
    let Some(job) = snapshot.job.as_ref().filter(|job| job.metadata.deletion_timestamp.is_none())
    else {
        return Some(symptom(who, "was deleted", Recovery::None));
    };
    let wanted = job.spec.as_ref()?.parallelism?;
    let made = snapshot.pods.iter().filter(|pod| pod.annotations().contains_key(INDEX)).count();
    let count = format!("has only {made} of its {wanted} pods");
    (made < wanted as usize).then(|| match snapshot.last_warning(job.uid()) {
        Some(refusal) => symptom(who, format!("{count}: {refusal}"), Recovery::Retry),
        None => symptom(who, count, Recovery::Wait),
    })
}

fn of_pod(pod: &Pod, snapshot: &Snapshot) -> Option<Symptom> {
    let (who, status) = (who(pod), pod.status.as_ref()?);
    let condition = |kind: &str, holds: &str| {
        let mut conditions = status.conditions.iter().flatten();
        conditions.find(|it| it.type_ == kind && it.status == holds)?.message.clone()
    };
    let at_once = |text: String| Some(symptom(&who, text, Recovery::None));
    if let Some(cause) = condition("DisruptionTarget", "True") {
        return at_once(format!("was evicted: {cause}"));
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return at_once(DELETED.into());
    }
    let containers = [&status.init_container_statuses, &status.container_statuses];
    for container in containers.into_iter().flatten().flatten() {
        let state = container.state.as_ref();
        if let Some((text, recovery)) = state.and_then(|it| of_container(it, &container.image)) {
            return Some(symptom(&who, text, recovery));
        }
    }
    match status.phase.as_deref()? {
        "Failed" => at_once(format!("failed: {}", status.message.as_deref().unwrap_or("no cause"))),
        "Pending" => {
            let cause = condition("PodScheduled", "False").or(snapshot.last_warning(pod.uid()));
            let cause = cause.unwrap_or_else(|| "see `kubectl describe pod`".into());
            Some(symptom(&who, format!("has not started: {cause}"), Recovery::Wait))
        }
        _ => None,
    }
}

fn of_container(state: &ContainerState, image: &str) -> Option<(String, Recovery)> {
    if let Some(ended) = state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
        // The termination message is the end of the container's log.
        let log = ended.message.as_deref().unwrap_or_default().trim().lines();
        let last_words = log.max_by_key(|line| line.starts_with("error"));
        let text = match (ended.reason.as_deref(), last_words) {
            (Some("OOMKilled"), _) => "ran out of memory (OOMKilled); give it more".to_owned(),
            (_, Some(words)) => format!("exited with {}: {words}", ended.exit_code),
            (_, None) => format!("exited with {}", ended.exit_code),
        };
        return Some((text, Recovery::None));
    }
    let waiting = state.waiting.as_ref()?;
    let cause = waiting.message.as_deref().unwrap_or_default();
    let no_image =
        || format!("cannot get the image {image}; name one that the nodes can pull: {cause}");
    match waiting.reason.as_deref()? {
        "InvalidImageName" | "ErrImageNeverPull" => Some((no_image(), Recovery::None)),
        "ErrImagePull" | "ImagePullBackOff" => Some((no_image(), Recovery::Retry)),
        "ContainerCreating" | "PodInitializing" => None,
        reason => Some((format!("cannot start ({reason}): {cause}"), Recovery::Retry)),
    }
}

impl Snapshot {
    fn last_warning(&self, uid: Option<String>) -> Option<String> {
        self.warnings.iter().rfind(|event| event.involved_object.uid == uid)?.message.clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// A Job of one worker, whose index is 3.
    fn snapshot(status: Option<Value>, warnings: Value) -> Snapshot {
        let spec = json!({ "parallelism": 1, "template": {} });
        let metadata = json!({ "name": "p", "uid": "pod", "annotations": { INDEX: "3" } });
        let pods = status.map(|status| json!({ "metadata": metadata, "status": status }));
        Snapshot {
            job: from_value(json!({ "metadata": { "uid": "job" }, "spec": spec })).unwrap(),
            pods: from_value(Value::from_iter(pods)).unwrap(),
            warnings: from_value(warnings).unwrap(),
        }
    }

    fn container(phase: &str, state: Value) -> Snapshot {
        let statuses = json!([{ "name": "worker", "image": "x:1", "state": state }]);
        snapshot(Some(json!({ "phase": phase, "containerStatuses": statuses })), json!([]))
    }

    /// Feeds a `Watch` one snapshot a second, repeating the last, and yields each diagnosis with
    /// its second.
    fn diagnoses(snapshots: &[Snapshot]) -> impl Iterator<Item = (u64, Diagnosis)> {
        let (mut watch, start) = (Watch::new(Duration::from_secs(600)), Instant::now());
        (0..1000).filter_map(move |second| {
            let snapshot = &snapshots[(second as usize).min(snapshots.len() - 1)];
            Some((second, watch.judge(snapshot, start + Duration::from_secs(second))?))
        })
    }

    #[track_caller]
    fn assert_trouble(snapshots: &[Snapshot], second: u64, start: &str) {
        let Some((when, Diagnosis::Trouble(text))) = diagnoses(snapshots).next() else {
            panic!("no trouble")
        };
        assert!(when == second && text.starts_with(start), "at {when}: {text}");
    }

    #[test]
    fn a_pull_that_fails_once_is_no_trouble_and_one_that_goes_on_failing_is() {
        let waiting = |reason| container("Pending", json!({ "waiting": { "reason": reason } }));
        let running = container("Running", json!({ "running": {} }));
        let done = container("Succeeded", json!({ "terminated": { "exitCode": 0 } }));
        assert_eq!(diagnoses(&[waiting("ErrImagePull"), running, done]).next(), None);

        let snapshots = ["ContainerCreating", "ErrImagePull", "ImagePullBackOff"].map(waiting);
        assert_trouble(&snapshots, 21, "worker 3 (pod p) cannot get the image x:1");
    }

    #[test]
    fn a_worker_that_ends_badly_is_named_at_once_with_its_cause() {
        let ended = |state| [container("Failed", json!({ "terminated": state }))];
        let killed = ended(json!({ "exitCode": 137, "reason": "OOMKilled" }));
        assert_trouble(&killed, 0, "worker 3 (pod p) ran out of memory");
        let failed = ended(json!({ "exitCode": 2, "message": "first\nerror: no Redis\nlast" }));
        assert_trouble(&failed, 0, "worker 3 (pod p) exited with 2: error: no Redis");
        let vanished = [container("Running", json!({})), snapshot(None, json!([]))];
        assert_trouble(&vanished, 1, "worker 3 (pod p) was stopped: its pod was deleted");
    }

    #[test]
    fn a_full_cluster_gets_time_to_grow() {
        let full = json!({ "type": "PodScheduled", "status": "False", "message": "no cpu" });
        let snapshots =
            [snapshot(Some(json!({ "phase": "Pending", "conditions": [full] })), json!([]))];
        let text = || "worker 3 (pod p) has not started: no cpu".to_owned();
        let found = Vec::from_iter(diagnoses(&snapshots).take(2));
        assert_eq!(found, [(20, Diagnosis::Delay(text())), (595, Diagnosis::Trouble(text()))]);
    }

    #[test]
    fn a_refused_pod_is_explained_by_the_jobs_own_warning() {
        let warning = |uid, message| json!({ "metadata": {}, "involvedObject": { "uid": uid }, "message": message });
        let snapshots =
            [snapshot(None, json!([warning("job", "over quota"), warning("other", "x")]))];
        assert_trouble(&snapshots, 20, "the workers' Job has only 0 of its 1 pods: over quota");
    }
}
