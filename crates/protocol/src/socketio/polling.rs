//! How a browser's session starts: three HTTP requests, and then the move to a WebSocket.

use hyper::Method;
use url::Url;

use super::{too_old, unknown};
use crate::{Exchange, Opening, login_refused, text_field};
use chatstorm_core::failure::Failure;

const SEPARATOR: char = '\x1e';

#[derive(Default)]
pub(crate) struct Polling {
    exchanges: u8,
    replies: Vec<String>,
}

impl Polling {
    /// The packets received by polling. They are handled once the WebSocket has taken over.
    pub(crate) fn packets(&self) -> impl Iterator<Item = &str> {
        self.replies.iter().flat_map(|reply| reply.split(SEPARATOR))
    }

    /// Returns the next HTTP request, given the reply to the previous one. `greeting` is the packet
    /// that joins the namespace.
    pub(crate) fn next(
        &mut self,
        opening: &mut Opening,
        reply: Option<&[u8]>,
        greeting: &mut Option<Box<str>>,
    ) -> Result<Option<Exchange>, Failure> {
        let reply = String::from_utf8_lossy(reply.unwrap_or_default());
        self.exchanges += 1;
        let (method, body) = match self.exchanges {
            1 | 3 => (Method::GET, String::new()),
            // Servers older than version 3 put a length before each packet.
            2 if reply.trim_start_matches(char::is_numeric).starts_with(":0{") => {
                return Err(too_old());
            }
            2 => {
                self.replies.push(reply.to_string());
                let terms = self.packets().next().and_then(|first| first.strip_prefix('0'));
                let session = terms.and_then(|terms| text_field(terms, "sid"));
                opening.default_query("sid", &session.ok_or_else(|| unknown(&reply))?);
                (Method::POST, greeting.take().unwrap_or_default().into())
            }
            _ => {
                self.replies.push(reply.to_string());
                return match self.packets().find_map(|packet| packet.strip_prefix("44")) {
                    Some(words) => Err(login_refused(words)),
                    None => Ok(None),
                };
            }
        };
        Ok(Some(Exchange { method, url: by_polling(&opening.url), body }))
    }
}

fn by_polling(url: &Url) -> Url {
    let (others, mut polling) =
        (url.query_pairs().filter(|(key, _)| key != "transport"), url.clone());
    polling.query_pairs_mut().clear().extend_pairs(others).append_pair("transport", "polling");
    polling
}
