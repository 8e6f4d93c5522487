//! The HTTP request that turns a connection into a WebSocket.

use hyper::header::{self, HeaderMap, HeaderValue};
use indexmap::IndexSet;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::Deflate;
use crate::head::{Answer, ask, refused};
use crate::{Address, Stream};
use chatstorm_core::failure::Failure;

/// Upgrades the connection. `subprotocols` are offered together with any in `headers`. Returns the
/// server's reply, and the terms of compression if the server accepted an offer of it.
pub async fn upgrade(
    stream: &mut Stream,
    address: &Address,
    mut headers: HeaderMap,
    subprotocols: Vec<String>,
    offers_deflate: bool,
) -> Result<(Answer, Option<Deflate>), Failure> {
    let in_header = headers.remove(header::SEC_WEBSOCKET_PROTOCOL);
    let in_header = in_header.as_ref().map(|offer| String::from_utf8_lossy(offer.as_bytes()));
    let lists = subprotocols.iter().map(String::as_str).chain(in_header.as_deref());
    // Remove duplicates, because servers refuse an offer that names a subprotocol twice.
    let names: IndexSet<&str> = lists.flat_map(|list| list.split(',')).map(str::trim).collect();
    let subprotocols: Vec<&str> = names.into_iter().filter(|name| !name.is_empty()).collect();
    let key = generate_key();
    // These override any headers copied from a browser's recording, which could promise features
    // that we lack.
    for (name, value) in [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_VERSION, "13"),
        (header::SEC_WEBSOCKET_KEY, &key),
        (header::SEC_WEBSOCKET_PROTOCOL, &subprotocols.join(", ")),
        (header::SEC_WEBSOCKET_EXTENSIONS, if offers_deflate { Deflate::OFFER } else { "" }),
    ] {
        let unfit = |_| Failure::scenario("a subprotocol holds a control character");
        match value {
            "" => headers.remove(name),
            _ => headers.insert(name, HeaderValue::from_str(value).map_err(unfit)?),
        };
    }
    let answer = ask(stream, address, headers, ("the upgrade", 101)).await?;

    if answer.header(header::SEC_WEBSOCKET_ACCEPT) != derive_accept_key(key.as_bytes()) {
        return Err(refused("the server's Sec-WebSocket-Accept does not answer our key"));
    }
    let chosen = answer.header(header::SEC_WEBSOCKET_PROTOCOL);
    if !chosen.is_empty() && !subprotocols.contains(&chosen) {
        return Err(refused(format!(
            "the server chose the subprotocol `{chosen}`, and was offered {subprotocols:?}"
        )));
    }
    let deflate = match answer.header(header::SEC_WEBSOCKET_EXTENSIONS) {
        "" => None,
        extension => {
            Some(Deflate::agreed(extension).filter(|_| offers_deflate).ok_or_else(|| {
                refused(format!(
                    "the server chose the extension `{extension}`, which was not offered"
                ))
            })?)
        }
    };
    Ok((answer, deflate))
}
