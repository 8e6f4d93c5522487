//! The HTTP request that turns a connection into a WebSocket.

use hyper::header::{self, HeaderMap};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::failure::{Failure, excerpt};
use crate::result::ErrorKind;
use crate::transport::{Address, Stream, io_failure};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;

pub struct Upgraded {
    /// Frames that came in the same read as the server's answer.
    pub early_bytes: Vec<u8>,
    pub set_cookies: Vec<String>,
}

/// `subprotocols` are offered together with any that `headers` names.
pub async fn upgrade(
    stream: &mut Stream,
    address: &Address,
    mut headers: HeaderMap,
    mut subprotocols: Vec<String>,
) -> Result<Upgraded, Failure> {
    if let Some(offer) = headers.remove(header::SEC_WEBSOCKET_PROTOCOL) {
        subprotocols
            .extend(excerpt(offer.as_bytes()).split(',').map(|name| name.trim().to_owned()));
    }
    let key = generate_key();
    let broke = |error| io_failure(ErrorKind::Handshake, "during the upgrade", &error);
    let mut buffer = request(address, headers, &subprotocols, &key)?;
    stream.write_all(&buffer).await.map_err(broke)?;
    stream.flush().await.map_err(broke)?;

    buffer.clear();
    loop {
        let searched = buffer.len().saturating_sub(2);
        buffer.reserve(256);
        if stream.read_buf(&mut buffer).await.map_err(broke)? == 0 {
            return Err(refused(
                format!(
                    "the server closed the connection without answering the upgrade {}",
                    excerpt(&buffer)
                )
                .trim_end(),
            ));
        }
        // Parsing only at the end of a line keeps a trickled answer from costing its square.
        if buffer[searched..].contains(&b'\n')
            && let Some(upgraded) = read_answer(&buffer, &key, &subprotocols)?
        {
            return Ok(upgraded);
        }
        if buffer.len() > MAX_HEAD_BYTES {
            return Err(refused("the answer to the upgrade has over 64 KiB of headers"));
        }
    }
}

fn refused(why: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::Handshake, why)
}

fn request(
    address: &Address,
    mut headers: HeaderMap,
    subprotocols: &[String],
    key: &str,
) -> Result<Vec<u8>, Failure> {
    address.complete(&mut headers);
    // Those of a browser's recording would contradict ours, or promise what we do not do.
    for ours in [
        header::CONNECTION,
        header::UPGRADE,
        header::SEC_WEBSOCKET_KEY,
        header::SEC_WEBSOCKET_VERSION,
        header::SEC_WEBSOCKET_EXTENSIONS,
    ] {
        headers.remove(ours);
    }
    if !subprotocols.is_empty() {
        let offer = subprotocols
            .join(", ")
            .parse()
            .map_err(|_| Failure::scenario("a subprotocol holds a control character"))?;
        headers.insert(header::SEC_WEBSOCKET_PROTOCOL, offer);
    }
    let mut request = format!(
        "GET {} HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n",
        address.path_and_query()
    )
    .into_bytes();
    for (name, value) in &headers {
        let mut word_starts = true;
        // In the case that browsers use: some servers match names letter for letter.
        for byte in name.as_str().replace("websocket", "webSocket").bytes() {
            request.push(if word_starts { byte.to_ascii_uppercase() } else { byte });
            word_starts = byte == b'-';
        }
        [b": ", value.as_bytes(), b"\r\n"].iter().for_each(|part| request.extend_from_slice(part));
    }
    request.extend_from_slice(b"\r\n");
    Ok(request)
}

/// None until the whole head is there.
fn read_answer(bytes: &[u8], key: &str, offered: &[String]) -> Result<Option<Upgraded>, Failure> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut answer = httparse::Response::new(&mut headers);
    let not_http =
        |_| refused(format!("the answer to the upgrade is not HTTP: {}", excerpt(bytes)));
    let httparse::Status::Complete(head_length) = answer.parse(bytes).map_err(not_http)? else {
        return Ok(None);
    };
    let rest = &bytes[head_length..];
    let all = |name: &'static str| {
        let named =
            answer.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| String::from_utf8_lossy(header.value))
    };
    let status = answer.code.unwrap_or_default();
    if status != 101 {
        let words = format!("{status} {} {}", answer.reason.unwrap_or_default(), excerpt(rest));
        return Err(
            refused(format!("the upgrade was answered with {}", words.trim())).with_code(status)
        );
    }
    if all("sec-websocket-accept")
        .next()
        .is_none_or(|accept| accept != derive_accept_key(key.as_bytes()))
    {
        return Err(refused("the server's Sec-WebSocket-Accept does not answer our key"));
    }
    if let Some(chosen) =
        all("sec-websocket-protocol").find(|chosen| !offered.iter().any(|name| name == chosen))
    {
        return Err(refused(format!(
            "the server chose the subprotocol `{chosen}`, and was offered {offered:?}"
        )));
    }
    if let Some(extension) = all("sec-websocket-extensions").find(|name| !name.is_empty()) {
        return Err(refused(format!(
            "the server chose the extension `{extension}`, which was not offered"
        )));
    }
    Ok(Some(Upgraded {
        early_bytes: rest.to_vec(),
        set_cookies: all("set-cookie").map(String::from).collect(),
    }))
}
