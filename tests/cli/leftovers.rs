//! No child process or temporary file outlives a run, however it ends.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::support::{Chatstorm, Running, Server};

#[derive(Debug)]
struct Process {
    id: u32,
    parent: u32,
    name: String,
}

/// None once it has ended, whether or not it has been reaped.
fn process(id: u32) -> Option<Process> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let parent = fields.split(' ').nth(1)?.parse().ok()?;
    (!fields.starts_with('Z')).then(|| Process { id, parent, name: name.to_owned() })
}

fn descendants(of: u32) -> Vec<Process> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let all = entries.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?));
    let children = all.filter(|process| process.parent == of);
    children.flat_map(|child| descendants(child.id).into_iter().chain([child])).collect()
}

#[track_caller]
fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(40);
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(Instant::now() < deadline, "{what}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

struct Family {
    running: Running,
    members: Vec<Process>,
    temporary: TempDir,
}

impl Family {
    /// Returns once there are that many descendants of each name.
    fn start(run: Chatstorm, wanted: &[(&str, usize)]) -> Self {
        let temporary = TempDir::new().unwrap();
        let run = run.env("TMPDIR", temporary.path().to_str().unwrap());
        let running = run.env("CHATSTORM_CACHE", env!("CARGO_TARGET_TMPDIR")).start();
        let members = eventually("the children did not start", || {
            let all = descendants(running.child.id());
            let count = |name| all.iter().filter(|process| process.name == name).count();
            wanted.iter().all(|(name, many)| count(*name) == *many).then_some(all)
        });
        Self { running, members, temporary }
    }

    fn has_files(&self) -> bool {
        fs::read_dir(&self.temporary).unwrap().next().is_some()
    }

    #[track_caller]
    fn leaves_nothing(mut self) {
        self.running.child.wait().unwrap();
        let is_gone = |member: &Process| process(member.id).is_none();
        let what = format!("some of {:?} lived on", self.members);
        eventually(&what, || self.members.iter().all(is_gone).then_some(()));
        eventually("files were left", || (!self.has_files()).then_some(()));
    }
}

fn with_service(settings: &str) -> Chatstorm {
    let steps = "[get: /metrics, wait: 1m]";
    Chatstorm::scenario(&format!(
        "target: {{ reference: {settings} }}\ngroups: {{ a: {{ users: 1, steps: {steps} }} }}"
    ))
}

#[test]
fn a_cluster_with_its_nodes_and_its_redis_ends_with_a_run_that_is_killed() {
    let run = with_service("chat, users: 10, rooms: 0, nodes: 2, redis: sentinel");
    let family = Family::start(run, &[("chatstorm", 3), ("redis-server", 5)]);
    assert!(family.has_files());
    family.running.signal(Signal::SIGKILL);
    family.leaves_nothing();
}

#[test]
fn a_service_that_is_still_starting_ends_at_once_with_its_run() {
    let programs = TempDir::new().unwrap();
    let never_ready = programs.path().join("redis-server");
    fs::write(&never_ready, "#!/bin/sh\nsleep 90 & wait\n").unwrap();
    fs::set_permissions(&never_ready, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", programs.path().display(), std::env::var("PATH").unwrap());
    for signal in [Signal::SIGKILL, Signal::SIGINT] {
        let run = with_service("chat, users: 10, rooms: 0, redis: sentinel").env("PATH", &path);
        let family = Family::start(run, &[("sleep", 2)]);
        family.running.signal(signal);
        family.leaves_nothing();
    }
}

#[test]
#[cfg(feature = "cluster")]
fn local_workers_end_with_a_run_that_is_killed() {
    let (redis, server) = (
        crate::support::Broker::start("redis"),
        Server::ws("let n = 0; on.connect = () => n++; on.request = () => n"),
    );
    let run = Chatstorm::run("groups: { a: { users: 2, steps: [connect: /, wait: 2m] } }", &server);
    let url = redis.url().replace("http", "redis");
    let run = run.args(["--workers", "2", "--on", "local", "--redis", &url]);
    let family = Family::start(run, &[("chatstorm", 2)]);
    eventually("the users did not connect", || (server.get("/") == 2).then_some(()));
    family.running.signal(Signal::SIGKILL);
    family.leaves_nothing();
}

#[test]
fn a_service_that_is_killed_leaves_no_folder() {
    let family = Family::start(with_service("chat, users: 10, rooms: 0"), &[("chatstorm", 1)]);
    let has_database = |entry: fs::DirEntry| fs::read_dir(entry.path()).unwrap().next();
    eventually("it made no files", || {
        fs::read_dir(&family.temporary).unwrap().flatten().find_map(has_database)
    })
    .unwrap();
    let service = family.members.iter().find(|member| member.name == "chatstorm").unwrap();
    kill(Pid::from_raw(service.id as i32), Signal::SIGKILL).unwrap();
    family.running.signal(Signal::SIGTERM);
    family.leaves_nothing();
}

fn with_program(server: &Server, step: &str) -> Chatstorm {
    let scenario = format!("groups: {{ a: {{ users: 1, steps: [get: /, {step}] }} }}");
    Chatstorm::run(&scenario, server).args(["--allow-exec"])
}

#[test]
fn a_program_that_is_still_running_ends_with_all_that_it_started() {
    let server = Server::ws("");
    let exec = |timeout| format!("{{ exec: [sh, -c, 'sleep 90 & wait'], timeout: {timeout} }}");
    for (step, signal) in [
        (exec("2m"), Some(Signal::SIGKILL)),
        (exec("2m"), Some(Signal::SIGINT)),
        (exec("2s"), None),
        (format!("background: [{}], wait: 2s", exec("2m")), None),
    ] {
        let family = Family::start(with_program(&server, &step), &[("sleep", 1)]);
        signal.into_iter().for_each(|signal| family.running.signal(signal));
        family.leaves_nothing();
    }
}

#[test]
fn a_server_that_a_program_restarted_stays_up() {
    let step = "exec: [sh, -c, '(sleep 1; touch alive) 2>&- &']";
    let outcome = with_program(&Server::ws(""), step).exits(0);
    eventually("it was killed", || outcome.path("alive").exists().then_some(()));
}
