//! A whole run as YAML, coordinator included, for someone else to apply.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Settings;
use super::objects::{
    Objects, REDIS_PASSWORD, REDIS_PORT, REDIS_URL, RUN_ID, USER, unexpanded, variable,
};
use super::patch::{Role, merge};

/// Kubernetes' limit on a ConfigMap.
const MAX_FILE_BYTES: usize = 1 << 20;
const RESULTS: &str = "/results";

/// What the coordinator's pod runs, and what it needs for that.
pub struct CoordinatorPod<'a> {
    /// The arguments of `chatstorm`, from `run` on, without `--workers`, `--on` and `--out`.
    pub arguments: &'a [String],
    /// The files that the run reads: each path, as the run will open it, with the contents.
    pub files: &'a [(String, Vec<u8>)],
    /// The names of the environment variables that the scenario reads.
    pub env_names: &'a [String],
    /// Whether the user supplies a Redis, whose URL then goes in the Secret.
    pub has_redis: bool,
}

/// The same input always gives the same text. The manifest refers to secrets by name, and never
/// holds their values.
pub fn manifest(
    settings: &Settings,
    title: &str,
    workers: u32,
    run: &CoordinatorPod,
) -> Result<String> {
    let objects = Objects::new(settings, title);
    // Redis needs a password if a NetworkPolicy cannot protect it. A policy cannot admit pods on
    // the host's network, and is too weak a guard for `env` values.
    let has_password = settings.host_network || !run.env_names.is_empty();
    let redis_at = |host: &str| {
        let mut env = vec![variable(RUN_ID, &objects.name)];
        if run.has_redis {
            env.push(objects.secret_variable(REDIS_URL));
        } else {
            env.push(variable(REDIS_URL, &format!("redis://{host}:{REDIS_PORT}")));
            env.extend(has_password.then(|| objects.secret_variable(REDIS_PASSWORD)));
        }
        env
    };
    let worker_job = objects.workers(workers, &redis_at(&objects.name_of(Role::Redis)));
    // The coordinator reaches its Redis sidecar on loopback, because not every network lets a pod
    // reach itself through a Service.
    let mut env = redis_at("127.0.0.1");
    env.extend(run.env_names.iter().map(|name| objects.secret_variable(name)));

    let files = Files::new(&objects, run.files)?;
    let redis = (!run.has_redis).then(|| redis_sidecar(&objects, has_password));
    let coordinator_job = coordinator(&objects, workers, run.arguments, &env, &files, redis);
    let mut documents = vec![files.config_map];
    if !run.has_redis {
        documents.push(redis_service(&objects));
        documents.extend((!has_password).then(|| redis_policy(&objects)));
    }
    documents.extend([coordinator_job, worker_job]);
    Ok(heading(&objects, &env) + &serde_saphyr::to_string_multiple(&documents)?)
}

fn heading(objects: &Objects, env: &[Value]) -> String {
    let secret = env.iter().filter(|variable| variable.get("valueFrom").is_some());
    // The names are written as JSON, so that a line break in one cannot end the YAML comment.
    let keys = Value::from_iter(secret.map(|variable| variable["name"].clone()));
    let job = objects.name_of(Role::Coordinator);
    let mut heading = format!("# The result is the log and the exit code of the Job {job}.\n");
    if keys.get(0).is_some() {
        heading += &format!("# It needs a Secret named {}, with the keys {keys}.\n", objects.name);
    }
    heading
}

/// The run's files in a ConfigMap. Each is mounted so that its original path works from the working
/// folder.
struct Files {
    config_map: Value,
    working_folder: PathBuf,
    mounts: Vec<Value>,
}

impl Files {
    fn new(objects: &Objects, files: &[(String, Vec<u8>)]) -> Result<Self> {
        // Nest the working folder so deeply that no `..` in a path can lead above `/scenario`.
        let ups = |path: &str| path.split('/').filter(|part| *part == "..").count();
        let depth = files.iter().map(|(path, _)| ups(path)).max().unwrap_or(0);
        let working_folder = PathBuf::from(format!("/scenario{}", "/in".repeat(depth)));
        let placed =
            files.iter().map(|(path, bytes)| (resolved(&working_folder.join(path)), bytes));
        let placed = BTreeMap::from_iter(placed);

        let size: usize = placed.values().map(|bytes| bytes.len()).sum();
        ensure!(
            size <= MAX_FILE_BYTES,
            "the scenario and its files take {} KiB, and a ConfigMap holds 1024; make them \
             smaller, or submit the run with --on kubernetes",
            size.div_ceil(1024)
        );
        let (mut config_map, mut mounts) =
            (objects.object("v1", "ConfigMap", None, json!({})), vec![]);
        for (number, (path, bytes)) in placed.into_iter().enumerate() {
            let key = format!("file-{number}");
            match as_text(bytes) {
                Some(text) => config_map["data"][&key] = text.into(),
                None => config_map["binaryData"][&key] = data_encoding::BASE64.encode(bytes).into(),
            }
            mounts.push(json!({ "name": "files", "subPath": key, "mountPath": path }));
        }
        Ok(Self { config_map, working_folder, mounts })
    }
}

fn resolved(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
        path
    })
}

/// The bytes as text, if every YAML parser would read that text back unchanged.
fn as_text(bytes: &[u8]) -> Option<&str> {
    let is_odd = |letter: char| match letter {
        '\n' => false,
        '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => true,
        _ => letter.is_control(),
    };
    str::from_utf8(bytes).ok().filter(|text| !text.contains(is_odd))
}

fn coordinator(
    objects: &Objects,
    workers: u32,
    arguments: &[String],
    env: &[Value],
    files: &Files,
    redis: Option<Value>,
) -> Value {
    let (workers, max_wait) = (workers.to_string(), objects.max_wait_argument());
    let own = ["--workers", &workers, "--on", "manual", &max_wait, "--out", RESULTS];
    let args = arguments.iter().map(String::as_str).chain(own).map(unexpanded);
    let results = json!({ "name": "results", "mountPath": RESULTS });
    let container = json!({
        "args": Value::from_iter(args),
        "workingDir": files.working_folder,
        "env": env,
        "resources": { "requests": { "cpu": "250m", "memory": "256Mi" } },
        "volumeMounts": ([&files.mounts[..], &[results]].concat()),
    });
    let pod = json!({
        "initContainers": redis.map(|redis| [redis]),
        "containers": [objects.container(Role::Coordinator, container)],
        "securityContext": { "fsGroup": USER },
        "volumes": [
            { "name": "files", "configMap": { "name": objects.name } },
            { "name": "results", "emptyDir": {} },
        ],
    });
    let spec = json!({ "backoffLimit": 0, "template": objects.template(Role::Coordinator, pod) });
    objects.object("batch/v1", "Job", Some(Role::Coordinator), json!({ "spec": spec }))
}

/// Redis as a sidecar in the coordinator's pod, so that it ends with the run. It waits a little
/// before it stops, so that the workers can read that the run is over.
fn redis_sidecar(objects: &Objects, has_password: bool) -> Value {
    let mut redis = objects.redis_container(has_password);
    let lifecycle = json!({ "preStop": { "sleep": { "seconds": 3 } } });
    merge(&mut redis, json!({ "restartPolicy": "Always", "lifecycle": lifecycle }));
    redis
}

fn redis_service(objects: &Objects) -> Value {
    let selector = objects.labels(Some(Role::Coordinator));
    let spec = json!({ "selector": selector, "ports": [{ "port": REDIS_PORT }] });
    objects.object("v1", "Service", Some(Role::Redis), json!({ "spec": spec }))
}

fn redis_policy(objects: &Objects) -> Value {
    let spec = json!({
        "podSelector": { "matchLabels": objects.labels(Some(Role::Coordinator)) },
        "ingress": [{
            "from": [{ "podSelector": { "matchLabels": objects.labels(None) } }],
            "ports": [{ "port": REDIS_PORT }],
        }],
    });
    let kind = ("networking.k8s.io/v1", "NetworkPolicy");
    objects.object(kind.0, kind.1, Some(Role::Redis), json!({ "spec": spec }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BARE: CoordinatorPod =
        CoordinatorPod { arguments: &[], files: &[], env_names: &[], has_redis: false };

    fn print(run: &CoordinatorPod) -> (String, Vec<Value>) {
        let yaml = manifest(&Settings::default(), "room", 3, run).unwrap();
        let documents = serde_saphyr::from_multiple(&yaml).unwrap();
        (yaml, documents)
    }

    fn kinds(documents: &[Value]) -> String {
        Vec::from_iter(documents.iter().map(|it| it["kind"].as_str().unwrap())).join(" ")
    }

    fn coordinator_of(documents: &[Value]) -> &Value {
        &documents[documents.len() - 2]["spec"]["template"]["spec"]["containers"][0]
    }

    #[test]
    fn redis_is_guarded_by_a_policy_or_a_password_or_is_the_users() {
        let (yaml, documents) = print(&BARE);
        assert_eq!(kinds(&documents), "ConfigMap Service NetworkPolicy Job Job");
        assert!(!yaml.to_lowercase().contains("secret"), "{yaml}");

        let (yaml, documents) = print(&CoordinatorPod { env_names: &["TOKEN".into()], ..BARE });
        assert_eq!(kinds(&documents), "ConfigMap Service Job Job");
        assert!(yaml.contains(r#"keys ["CHATSTORM_REDIS_PASSWORD","TOKEN"]"#), "{yaml}");
        assert!(yaml.contains("--requirepass"), "{yaml}");

        let (yaml, documents) = print(&CoordinatorPod { has_redis: true, ..BARE });
        assert_eq!(kinds(&documents), "ConfigMap Job Job");
        assert!(yaml.contains(r#"keys ["CHATSTORM_REDIS"]"#) && !yaml.contains("redis-server"));
    }

    #[test]
    fn arguments_stay_text() {
        let arguments = ["007", "no", "a: b\n---\nkind: Pod", "$(HOME)$$"].map(String::from);
        let (_, documents) = print(&CoordinatorPod { arguments: &arguments, ..BARE });
        let args = coordinator_of(&documents)["args"].as_array().unwrap();
        assert_eq!(args[..4], ["007", "no", "a: b\n---\nkind: Pod", "$$(HOME)$$$$"]);
    }

    #[test]
    fn files_are_where_their_paths_lead() {
        let files =
            [("a/s.yaml", "  x\n\n"), ("a/../../u.csv", "é\r\n"), ("./a/s.yaml", "  x\n\n")];
        let files = files.map(|(path, text)| (path.to_owned(), text.into()));
        let (_, documents) = print(&CoordinatorPod { files: &files, ..BARE });
        assert_eq!(documents[0]["data"], json!({ "file-0": "  x\n\n" }));
        assert_eq!(documents[0]["binaryData"], json!({ "file-1": "w6kNCg==" }));
        let container = coordinator_of(&documents);
        assert_eq!(container["workingDir"], "/scenario/in/in");
        assert_eq!(container["volumeMounts"][0]["mountPath"], "/scenario/in/in/a/s.yaml");
        assert_eq!(container["volumeMounts"][1]["mountPath"], "/scenario/in/u.csv");
    }

    #[test]
    fn more_than_a_config_map_holds_is_refused() {
        let print = |size: usize| {
            let files = [("big.bin".to_owned(), vec![0; size])];
            manifest(&Settings::default(), "room", 1, &CoordinatorPod { files: &files, ..BARE })
        };
        assert!(print(1 << 20).is_ok());
        assert!(print((1 << 20) + 1).unwrap_err().to_string().contains("take 1025 KiB"));
    }
}
