//! What keeps a run's pods from running, in words.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, Event, Pod};
use kube::ResourceExt;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// The kubelet and the Job controller try again within this time, which mends a passing fault.
const RETRIED: Duration = Duration::from_secs(20);
/// An autoscaler adds a node within this time, and the node pulls the image.
const PROVIDED: Duration = Duration::from_secs(300);

/// The run's objects at one moment.
pub struct Sight {
    pub job: Option<Job>,
    pub pods: Vec<Pod>,
    /// The namespace's warnings, oldest first.
    pub warnings: Vec<Event>,
}

struct Sign {
    who: String,
    text: String,
    /// How long it may last before the run is given up.
    patience: Duration,
}

/// Remembers since when each sign has shown.
#[derive(Default)]
pub struct Watch {
    since: HashMap<(String, Duration), Instant>,
    seen: Vec<String>,
}

impl Watch {
    /// The first sign that has lasted too long.
    pub fn trouble(&mut self, sight: &Sight, now: Instant) -> Option<String> {
        let present = Vec::from_iter(sight.pods.iter().map(who));
        let gone = self.seen.iter().filter(|who| !present.contains(who));
        let gone = gone.map(|who| sign(who, DELETED, Duration::ZERO));
        let of_pods = sight.pods.iter().filter_map(|pod| of_pod(pod, sight));
        let signs = Vec::from_iter(of_job(sight).into_iter().chain(of_pods).chain(gone));
        self.seen = present;

        let since = signs.iter().map(|sign| {
            let key = (sign.who.clone(), sign.patience);
            let since = self.since.get(&key).copied().unwrap_or(now);
            (key, since)
        });
        self.since = since.collect();
        let mut signs = signs.into_iter();
        let lasted =
            signs.find(|it| now - self.since[&(it.who.clone(), it.patience)] >= it.patience);
        lasted.map(|sign| format!("{} {}", sign.who, sign.text))
    }
}

const DELETED: &str = "was stopped: its pod was deleted";

fn sign(who: &str, text: impl Into<String>, patience: Duration) -> Sign {
    Sign { who: who.to_owned(), text: text.into(), patience }
}

fn who(pod: &Pod) -> String {
    match pod.annotations().get(INDEX) {
        Some(index) => format!("worker {index} (pod {})", pod.name_any()),
        None => format!("Redis (pod {})", pod.name_any()),
    }
}

fn of_job(sight: &Sight) -> Option<Sign> {
    let who = "the workers' Job";
    let Some(job) = sight.job.as_ref().filter(|job| job.metadata.deletion_timestamp.is_none())
    else {
        return Some(sign(who, "was deleted", Duration::ZERO));
    };
    let wanted = job.spec.as_ref()?.parallelism?;
    let made = sight.pods.iter().filter(|pod| pod.annotations().contains_key(INDEX)).count();
    let count = format!("has only {made} of its {wanted} pods");
    (made < wanted as usize).then(|| match sight.last_warning(job.uid()) {
        Some(refusal) => sign(who, format!("{count}: {refusal}"), RETRIED),
        None => sign(who, count, PROVIDED),
    })
}

fn of_pod(pod: &Pod, sight: &Sight) -> Option<Sign> {
    let (who, status) = (who(pod), pod.status.as_ref()?);
    let condition = |kind: &str, holds: &str| {
        let mut conditions = status.conditions.iter().flatten();
        conditions.find(|it| it.type_ == kind && it.status == holds)?.message.clone()
    };
    let at_once = |text: String| Some(sign(&who, text, Duration::ZERO));
    if let Some(cause) = condition("DisruptionTarget", "True") {
        return at_once(format!("was evicted: {cause}"));
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return at_once(DELETED.into());
    }
    let containers = [&status.init_container_statuses, &status.container_statuses];
    for container in containers.into_iter().flatten().flatten() {
        let state = container.state.as_ref();
        if let Some((text, patience)) = state.and_then(|it| of_container(it, &container.image)) {
            return Some(sign(&who, text, patience));
        }
    }
    match status.phase.as_deref()? {
        "Failed" => at_once(format!("failed: {}", status.message.as_deref().unwrap_or("no cause"))),
        "Pending" => {
            let cause = condition("PodScheduled", "False").or(sight.last_warning(pod.uid()));
            let cause = cause.unwrap_or_else(|| "see `kubectl describe pod`".into());
            let waited = PROVIDED.as_secs() / 60;
            Some(sign(&who, format!("has not started in {waited} minutes: {cause}"), PROVIDED))
        }
        _ => None,
    }
}

fn of_container(state: &ContainerState, image: &str) -> Option<(String, Duration)> {
    if let Some(ended) = state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
        // The message is the end of its log.
        let log = ended.message.as_deref().unwrap_or_default().trim().lines();
        let last_words = log.max_by_key(|line| line.starts_with("error"));
        let text = match (ended.reason.as_deref(), last_words) {
            (Some("OOMKilled"), _) => "ran out of memory (OOMKilled); give it more".to_owned(),
            (_, Some(words)) => format!("exited with {}: {words}", ended.exit_code),
            (_, None) => format!("exited with {}", ended.exit_code),
        };
        return Some((text, Duration::ZERO));
    }
    let waiting = state.waiting.as_ref()?;
    let cause = waiting.message.as_deref().unwrap_or_default();
    let no_image =
        || format!("cannot get the image {image}; name one that the nodes can pull: {cause}");
    match waiting.reason.as_deref()? {
        "InvalidImageName" | "ErrImageNeverPull" => Some((no_image(), Duration::ZERO)),
        "ErrImagePull" | "ImagePullBackOff" => Some((no_image(), RETRIED)),
        "ContainerCreating" | "PodInitializing" => None,
        reason => Some((format!("cannot start ({reason}): {cause}"), RETRIED)),
    }
}

impl Sight {
    fn last_warning(&self, uid: Option<String>) -> Option<String> {
        self.warnings.iter().rfind(|event| event.involved_object.uid == uid)?.message.clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// A Job of one worker, whose index is 3.
    fn sight(status: Option<Value>, warnings: Value) -> Sight {
        let spec = json!({ "parallelism": 1, "template": {} });
        let metadata = json!({ "name": "p", "uid": "pod", "annotations": { INDEX: "3" } });
        let pods = status.map(|status| json!({ "metadata": metadata, "status": status }));
        Sight {
            job: from_value(json!({ "metadata": { "uid": "job" }, "spec": spec })).unwrap(),
            pods: from_value(Value::from_iter(pods)).unwrap(),
            warnings: from_value(warnings).unwrap(),
        }
    }

    fn container(phase: &str, state: Value) -> Sight {
        let statuses = json!([{ "name": "worker", "image": "x:1", "state": state }]);
        sight(Some(json!({ "phase": phase, "containerStatuses": statuses })), json!([]))
    }

    /// The first trouble of these sights, one a second with the last one staying, and when it came.
    fn first_trouble(sights: &[Sight]) -> Option<(u64, String)> {
        let (mut watch, start) = (Watch::default(), Instant::now());
        (0..1000).find_map(|second| {
            let sight = &sights[(second as usize).min(sights.len() - 1)];
            Some((second, watch.trouble(sight, start + Duration::from_secs(second))?))
        })
    }

    #[track_caller]
    fn assert_trouble(sights: &[Sight], second: u64, start: &str) {
        let (when, text) = first_trouble(sights).unwrap();
        assert!(when == second && text.starts_with(start), "at {when}: {text}");
    }

    #[test]
    fn a_pull_that_fails_once_is_no_trouble_and_one_that_goes_on_failing_is() {
        let waiting = |reason| container("Pending", json!({ "waiting": { "reason": reason } }));
        let running = container("Running", json!({ "running": {} }));
        let done = container("Succeeded", json!({ "terminated": { "exitCode": 0 } }));
        assert_eq!(first_trouble(&[waiting("ErrImagePull"), running, done]), None);

        let sights = ["ContainerCreating", "ErrImagePull", "ImagePullBackOff"].map(waiting);
        assert_trouble(&sights, 21, "worker 3 (pod p) cannot get the image x:1");
    }

    #[test]
    fn a_worker_that_ends_badly_is_named_at_once_with_its_cause() {
        let ended = |state| [container("Failed", json!({ "terminated": state }))];
        let killed = ended(json!({ "exitCode": 137, "reason": "OOMKilled" }));
        assert_trouble(&killed, 0, "worker 3 (pod p) ran out of memory");
        let failed = ended(json!({ "exitCode": 2, "message": "first\nerror: no Redis\nlast" }));
        assert_trouble(&failed, 0, "worker 3 (pod p) exited with 2: error: no Redis");
        let vanished = [container("Running", json!({})), sight(None, json!([]))];
        assert_trouble(&vanished, 1, "worker 3 (pod p) was stopped: its pod was deleted");
    }

    #[test]
    fn a_full_cluster_gets_time_to_grow() {
        let full = json!({ "type": "PodScheduled", "status": "False", "message": "no cpu" });
        let sights = [sight(Some(json!({ "phase": "Pending", "conditions": [full] })), json!([]))];
        assert_trouble(&sights, 300, "worker 3 (pod p) has not started in 5 minutes: no cpu");
    }

    #[test]
    fn a_refused_pod_is_explained_by_the_jobs_own_warning() {
        let warning = |uid, message| json!({ "metadata": {}, "involvedObject": { "uid": uid }, "message": message });
        let sights = [sight(None, json!([warning("job", "over quota"), warning("other", "x")]))];
        assert_trouble(&sights, 20, "the workers' Job has only 0 of its 1 pods: over quota");
    }
}
