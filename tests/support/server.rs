//! The Node servers in `tests/servers`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// Killed when dropped.
pub struct Server {
    child: Child,
    pub port: u16,
}

impl Server {
    pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers");

    /// `ws.js`, with a script that replaces its handlers.
    pub fn ws(script: &str) -> Self {
        Self::node("ws.js", script)
    }

    /// A server that takes one argument, and prints its port.
    pub fn node(file: &str, argument: &str) -> Self {
        let mut command = Command::new("node");
        command.current_dir(Self::FOLDER).args([file, argument]);
        Self::start(&mut command)
    }

    /// Any program whose first line is its port, or a URL that ends in it.
    pub fn start(command: &mut Command) -> Self {
        const HELP: &str = "the server did not start; `.ci/test` installs what the tests need";
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(HELP);
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let port = line.trim().rsplit(':').next().unwrap().parse().expect(HELP);
        Self { child, port }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The body of its answer to a GET: what a script has kept for its test.
    pub fn get(&self, path: &str) -> serde_json::Value {
        use std::io::{Read, Write};
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs Node in `tests/servers` to its end, and returns what it printed.
#[track_caller]
pub fn node<'a>(arguments: impl IntoIterator<Item = &'a str>) -> String {
    let output = Command::new("node").current_dir(Server::FOLDER).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
