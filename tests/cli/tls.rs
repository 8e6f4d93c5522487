//! Whom `wss` and `https` trust, client certificates, and HTTP/2 under TLS.

use std::process::Command;

use chatstorm::result::ErrorKind;
use tempfile::TempDir;

use crate::support::{Chatstorm, Server};

const ROOM: &str = r#"groups: { a: { users: 3, steps: [
    { get: /, check: { version: "1.1" } }, connect: /, listen: a, barrier: b, send: "{{ stamp('a') }}"] } }"#;

/// A CA, a server's and a client's certificate from it, and one that signed itself.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        for (name, issuer) in [("ca", ""), ("alone", ""), ("server", signed), ("client", signed)] {
            let words = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
                 -addext subjectAltName=DNS:localhost -keyout {name}.key -out {name}.pem {issuer}"
            );
            let made = Command::new("openssl")
                .args(words.split_whitespace())
                .current_dir(&folder)
                .output();
            assert!(made.unwrap().status.success());
        }
        Self(folder)
    }

    fn server(&self, options: &str) -> Server {
        Server::node("secure.js", &format!("{} {options}", self.0.path().display()))
    }

    /// A word of `flags` that has a dot is one of the files.
    fn run(&self, scenario: &str, url: &str, flags: &str) -> Chatstorm {
        let mut run = Chatstorm::scenario(scenario).args(["--target", url]);
        let file =
            |word: &str| if word.contains('.') { self.0.path().join(word) } else { word.into() };
        run.command.args(flags.split_whitespace().map(file));
        run
    }
}

fn at_localhost(server: &Server) -> String {
    format!("wss://localhost:{}", server.port)
}

#[track_caller]
fn is_refused(run: Chatstorm, words: &str) {
    let errors = run.finish().run().errors;
    assert_eq!(errors.of_kind(ErrorKind::Tls), 3, "{errors:?}");
    assert!(errors.groups[0].example.contains(words), "{errors:?}");
}

#[test]
fn a_server_is_trusted_by_its_ca_and_its_name_or_by_insecure() {
    let certificates = Certificates::new();
    let (signed, alone) = (certificates.server("server"), certificates.server("alone"));
    let run = certificates.run(ROOM, &at_localhost(&signed), "--ca-cert ca.pem").passes();
    let samples =
        ["connect_tcp", "connect_tls", "connect_upgrade"].map(|part| run.latency[part].count);
    assert_eq!((run.delivery.delivered, samples), (6, [3; 3]));

    certificates.run(ROOM, &at_localhost(&alone), "--ca-cert alone.pem").passes();
    certificates.run(ROOM, &at_localhost(&alone), "--insecure").passes();
    is_refused(certificates.run(ROOM, &at_localhost(&signed), ""), "--ca-cert");
    is_refused(certificates.run(ROOM, &at_localhost(&alone), "--ca-cert ca.pem"), "--ca-cert");
    for (server, flags) in [(&signed, "--ca-cert ca.pem"), (&alone, "--ca-cert alone.pem")] {
        let by_address = format!("https://127.0.0.1:{}", server.port);
        is_refused(certificates.run(ROOM, &by_address, flags), "not valid for name");
    }
    let system = certificates.0.path().join("ca.pem");
    certificates
        .run(ROOM, &at_localhost(&signed), "")
        .env("SSL_CERT_FILE", system.to_str().unwrap())
        .passes();
}

#[test]
fn a_client_certificate_is_shown_and_bad_files_send_no_load() {
    let certificates = Certificates::new();
    let server = certificates.server("server asks");
    let run = |scenario, flags| {
        certificates.run(scenario, &at_localhost(&server), &format!("--ca-cert ca.pem {flags}"))
    };
    run(ROOM, "--client-cert client.pem --client-key client.key").passes();
    is_refused(run("groups: { a: { users: 3, steps: [connect: /] } }", ""), "--client-cert");
    for (flags, words) in [
        ("--client-cert client.pem", "--client-key"),
        ("--client-cert client.pem --client-key ca.key", "not the certificate's key"),
        ("--ca-cert ca.key", "give one in PEM"),
        ("--ca-cert missing.pem", "missing.pem"),
    ] {
        let stderr = run(ROOM, flags).exits(2).stderr;
        assert!(stderr.contains(words), "{stderr}");
    }
}

#[test]
fn http2_is_for_requests_and_sockets_stay_as_they_are() {
    let certificates = Certificates::new();
    let server = certificates.server("server");
    certificates
        .run(&ROOM.replace("1.1", "2.0"), &at_localhost(&server), "--insecure --http2")
        .passes();
}
