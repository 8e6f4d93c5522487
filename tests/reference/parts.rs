//! Real third-party servers on free loopback ports. Each ends when its `Part` is dropped.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use chatstorm_reference::child::{OwnedChild, free_ports};
use tempfile::TempDir;

pub struct Part {
    pub url: String,
    _process: OwnedChild,
    _folder: TempDir,
}

pub fn redis() -> Part {
    let (folder, [port]) = (tempfile::tempdir().unwrap(), free_ports().unwrap());
    let mut server = program("redis-server", folder.path());
    server.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
    start(server, folder, format!("redis://127.0.0.1:{port}"), || {
        answers(port, "PING\r\n", "+PONG")
    })
}

/// With an empty database, and a binlog of full rows.
pub fn mariadb() -> Part {
    let (folder, [port]) = (tempfile::tempdir().unwrap(), free_ports().unwrap());
    let at = folder.path().display();
    let common = [
        "--no-defaults".into(),
        format!("--datadir={at}/data"),
        format!("--tmpdir={at}"),
        "--innodb-log-file-size=8M".into(),
        "--innodb-flush-log-at-trx-commit=0".into(),
    ];
    let mut install = program("mariadb-install-db", folder.path());
    install.args(&common).args(["--auth-root-authentication-method=normal", "--skip-test-db"]);
    assert!(install.status().unwrap().success(), "{}", log(&folder));
    fs::write(folder.path().join("init.sql"), "CREATE DATABASE chatstorm;\n").unwrap();
    let mut server = program("mariadbd", folder.path());
    server.args(&common).args(["--user=root", "--bind-address=127.0.0.1", "--server-id=1"]);
    server.args(["--log-bin=bin", "--binlog-format=ROW", "--binlog-row-metadata=FULL"]);
    server.args([format!("--socket={at}/socket"), format!("--init-file={at}/init.sql")]);
    server.arg(format!("--port={port}"));
    let url = format!("mysql://root@127.0.0.1:{port}/chatstorm");
    start(server, folder, url, || answers(port, "", "MariaDB"))
}

/// librdkafka's mock cluster, hosted by kcat. It makes a topic on first use, with four partitions.
pub fn kafka() -> Part {
    let folder = tempfile::tempdir().unwrap();
    let mut server = program("kcat", folder.path());
    server.args(["-C", "-b", "unused", "-X", "test.mock.num.brokers=1", "-t", "keepalive"]);
    // The mock picks its own port, and logs it.
    let log = folder.path().join("log");
    let address = || {
        let log = fs::read_to_string(&log).ok()?;
        Some(log.split_once("replaced with ")?.1.split_once('\n')?.0.trim().to_owned())
    };
    let started = start(server, folder, String::new(), || address().is_some());
    Part { url: format!("kafka://{}", address().unwrap()), ..started }
}

/// SeaweedFS, with an empty bucket.
pub fn s3() -> Part {
    const SERVERS: [&str; 4] = ["s3", "filer", "master", "volume"];
    let (folder, ports) = (tempfile::tempdir().unwrap(), free_ports::<8>().unwrap());
    let identities = r#"{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": "test", "secretKey": "test-secret"}]}]}"#;
    fs::write(folder.path().join("s3.json"), identities).unwrap();
    let mut server = program("weed", folder.path());
    server.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
    server.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64"]);
    server.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
    server.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
    for (name, ports) in SERVERS.iter().zip(ports.chunks(2)) {
        server.arg(format!("-{name}.port={}", ports[0]));
        server.arg(format!("-{name}.port.grpc={}", ports[1]));
    }
    // A write through the filer makes the bucket, and proves that a volume is up.
    let write = "PUT /buckets/chatstorm/ready HTTP/1.0\r\nContent-Length: 2\r\n\r\nok";
    let url = format!("http://test:test-secret@127.0.0.1:{}/chatstorm", ports[0]);
    start(server, folder, url, || {
        answers(ports[0], "GET / HTTP/1.0\r\n\r\n", "HTTP/") && answers(ports[2], write, " 201 ")
    })
}

/// A command that runs in `folder` and logs there.
fn program(name: &str, folder: &Path) -> Command {
    let installed = env::var_os("CHATSTORM_PARTS")
        .map_or_else(|| env::home_dir().unwrap().join(".cache/chatstorm/parts"), PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into(), installed.join("bin")]);
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    let found = found.unwrap_or_else(|| panic!("{name} is missing; .ci/install-parts installs it"));
    let log = fs::File::create(folder.join("log")).unwrap();
    let mut command = Command::new(found);
    command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    command
}

fn start(mut server: Command, folder: TempDir, url: String, ready: impl Fn() -> bool) -> Part {
    let mut process = OwnedChild::spawn(&mut server).unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while !ready() {
        let is_starting = process.0.try_wait().unwrap().is_none() && Instant::now() < deadline;
        assert!(is_starting, "{server:?} did not start:\n{}", log(&folder));
        std::thread::sleep(Duration::from_millis(50));
    }
    Part { url, _process: process, _folder: folder }
}

fn answers(port: u16, request: &str, expected: &str) -> bool {
    let exchange = || -> std::io::Result<bool> {
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_read_timeout(Some(Duration::from_secs(20)))?;
        stream.write_all(request.as_bytes())?;
        let mut reply = [0; 256];
        let length = stream.read(&mut reply)?;
        Ok(String::from_utf8_lossy(&reply[..length]).contains(expected))
    };
    exchange().unwrap_or(false)
}

fn log(folder: &TempDir) -> String {
    fs::read_to_string(folder.path().join("log")).unwrap_or_default()
}
