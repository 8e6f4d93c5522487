//! More connections than one process or one address can hold.

use std::process::Stdio;

use super::lab::{HUB, Lab, Process};

const USERS: u64 = 64_000;

/// Rooms of 51 span all four workers. Every fifth user says one thing.
const ROOMS: &str = r#"
    params: { users: 1, size: 51 }
    drain: 20s
    groups:
      members:
        users: "{{ users }}"
        ramp: 50s
        steps:
          - { connect: "/room/{{ user.id // size }}", timeout: 60s }
          - listen: "{{ user.id // size }}"
          - barrier: all
          - wait: 2s
          - { if: user.id % 5 == 0, every: 40s, times: 1, steps: [send: "{{ stamp(user.id // size) }}"] }
    max_lag: 250ms
    "#;

#[test]
#[ignore = "it takes two minutes, and a release build"]
fn four_workers_hold_64_000_connections_and_lose_nothing() {
    let (lab, folder) = (Lab::new(4), tempfile::tempdir().unwrap());
    let module = lab.hub.shell(r"dpkg -L libnginx-mod-nchan | grep '\.so$'");
    let settings = format!(
        "load_module {module}; user root root; daemon off; pid nginx.pid; error_log stderr;
         worker_processes 4; worker_rlimit_nofile 20000; events {{ worker_connections 19900; }}
         http {{
           access_log off; client_body_temp_path body; proxy_temp_path body; fastcgi_temp_path body;
           uwsgi_temp_path body; scgi_temp_path body; nchan_shared_memory_size 512M;
           server {{
             listen {HUB}:80 reuseport backlog=4096;
             location ~ ^/room/(\\d+)$ {{ nchan_pubsub websocket; nchan_channel_id $1; nchan_subscriber_first_message newest; }}
           }}
         }}"
    );
    std::fs::write(folder.path().join("nginx.conf"), settings).unwrap();
    // Its own process namespace takes nginx's children with it.
    let mut nginx = lab.hub.command("unshare");
    nginx.args([
        "--pid",
        "--kill-child",
        "sh",
        "-c",
        r#"echo up; exec nginx -p "$PWD" -e stderr -c nginx.conf"#,
    ]);
    nginx.current_dir(&folder).stderr(Stdio::inherit());
    let _nginx = Process::start(nginx, "up");

    let workers = (0..4).map(|index| lab.worker(index, &[]).args(["--threads", "1"]).start());
    let workers = Vec::from_iter(workers);
    let outcome = lab.coordinator(ROOMS).args(["--set", &format!("users={USERS}")]).finish();
    workers.into_iter().for_each(|worker| _ = worker.finish());
    let redis = lab
        .hub
        .shell(&format!("redis-cli -h {HUB} info | grep -E 'total_net|used_cpu_(sys|user):'"));
    println!("{}{redis}", outcome.stdout);
    let run = outcome.run();
    for (worker, lag) in run.workers.iter().zip(&run.generator.lag) {
        println!("{worker:?}, late by {} and {} µs", lag.steps.p99_us, lag.ticks.p99_us);
    }
    outcome.exited(0);

    let held = run.timeline.intervals.iter().map(|interval| interval.users).max();
    assert_eq!((run.traffic.connections, held), (USERS, Some(USERS)));
    let room_size = |user: u64| (USERS - user / 51 * 51).min(51);
    let pairs = (0..USERS).step_by(5).map(|speaker| room_size(speaker) - 1).sum();
    assert_eq!((run.delivery.expected, run.delivery.delivered), (pairs, pairs));
}
