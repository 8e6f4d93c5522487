//! HAR 1.2, with the fields that Chromium and Playwright add. Bodies stay in the file's text until
//! they are needed.

use data_encoding::BASE64;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use crate::error::{Checked, Position};

/// WebSocket's opcodes.
pub(crate) const TEXT: i32 = 1;
pub(crate) const BINARY: i32 = 2;

pub(crate) fn parse(text: &str) -> Checked<Vec<Entry<'_>>> {
    #[derive(Deserialize)]
    struct File<'a> {
        #[serde(borrow)]
        log: Log<'a>,
    }
    #[derive(Deserialize)]
    struct Log<'a> {
        #[serde(borrow)]
        entries: Vec<Entry<'a>>,
    }
    serde_json::from_str(text).map(|file: File| file.log.entries).map_err(|error| {
        let at = Position { line: error.line() as u32, column: error.column() as u32, file: 0 };
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        at.error(
            format!("this is not a HAR file: {cause}"),
            "export it again from the network panel",
        )
    })
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    field: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or_default())
}

/// Tools that rewrite a recording may quote its numbers.
fn number<'de, D: Deserializer<'de>>(field: D) -> Result<f64, D::Error> {
    let number = match Value::deserialize(field)? {
        Value::Null => Some(0.0),
        Value::String(text) => text.trim().parse().ok().filter(|it: &f64| it.is_finite()),
        other => other.as_f64(),
    };
    number.ok_or_else(|| serde::de::Error::custom("this must be a number"))
}

fn code<'de, D: Deserializer<'de>>(field: D) -> Result<Option<i32>, D::Error> {
    number(field).map(|code| Some(code as i32))
}

fn milliseconds<'de, D: Deserializer<'de>>(field: D) -> Result<f64, D::Error> {
    let wrong = |_| serde::de::Error::custom("a time must read like 2030-01-31T12:00:00.000Z");
    let time: jiff::Timestamp = String::deserialize(field)?.parse().map_err(wrong)?;
    Ok(time.as_microsecond() as f64 / 1e3)
}

#[derive(Deserialize)]
pub(crate) struct Entry<'a> {
    #[serde(rename = "startedDateTime", deserialize_with = "milliseconds")]
    pub started_ms: f64,
    #[serde(rename = "time", default, deserialize_with = "number")]
    pub length_ms: f64,
    #[serde(borrow)]
    pub request: Request<'a>,
    #[serde(borrow, default, deserialize_with = "null_as_default")]
    pub response: Response<'a>,
    #[serde(rename = "_resourceType", default, deserialize_with = "null_as_default")]
    pub resource_type: String,
    #[serde(rename = "_fromCache")]
    pub from_cache: Option<String>,
    #[serde(rename = "_webSocketMessages", default, deserialize_with = "null_as_default")]
    pub messages: Vec<Message>,
}

#[derive(Deserialize)]
pub(crate) struct Request<'a> {
    #[serde(default, deserialize_with = "null_as_default")]
    pub method: String,
    pub url: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub headers: Pairs,
    #[serde(borrow, rename = "postData", default, deserialize_with = "null_as_default")]
    pub body: Body<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Response<'a> {
    /// None if the file has no status, and 0 or less if the request got no answer.
    #[serde(deserialize_with = "code")]
    pub status: Option<i32>,
    #[serde(deserialize_with = "null_as_default")]
    pub headers: Pairs,
    #[serde(borrow, deserialize_with = "null_as_default")]
    pub content: Body<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Body<'a> {
    #[serde(rename = "mimeType", deserialize_with = "null_as_default")]
    pub mime_type: String,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    encoding: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub params: Pairs,
}

#[derive(Default, Deserialize)]
pub(crate) struct Pairs(Vec<Pair>);

#[derive(Deserialize)]
struct Pair {
    name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    value: String,
}

#[derive(Deserialize)]
pub(crate) struct Message {
    #[serde(rename = "type")]
    pub direction: String,
    #[serde(default, deserialize_with = "number")]
    time: f64,
    #[serde(default, deserialize_with = "code")]
    pub opcode: Option<i32>,
    #[serde(default, deserialize_with = "lossy_text")]
    pub data: String,
}

/// Reads a string that may not be valid Unicode. JavaScript's strings can hold half of a surrogate
/// pair, as in a preview that was cut short.
fn lossy_text<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    field.deserialize_bytes(Lossy)
}

impl Message {
    pub(crate) fn is_sent(&self) -> bool {
        self.direction == "send"
    }

    /// Chromium counts in seconds, and Playwright in milliseconds.
    pub(crate) fn at_ms(&self) -> f64 {
        if self.time < 1e11 { self.time * 1e3 } else { self.time }
    }
}

impl Pairs {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|pair| (&*pair.name, &*pair.value))
    }

    pub(crate) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.iter().filter(move |(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

impl Body<'_> {
    /// The body as text. It is empty if no body was recorded, or if the body is not text.
    pub(crate) fn text(&self) -> String {
        let text = self.text.and_then(|raw| lossy_text(raw).ok()).unwrap_or_default();
        if self.encoding.as_deref() != Some("base64") {
            return text;
        }
        let bytes = BASE64.decode(text.as_bytes()).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_default()
    }
}

impl Entry<'_> {
    /// Returns None unless the URL is an HTTP or WebSocket one.
    pub(crate) fn url(&self) -> Option<Url> {
        let url = Url::parse(&self.request.url).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))
    }

    pub(crate) fn is_websocket(&self) -> bool {
        self.request.url.get(..2).is_some_and(|scheme| scheme.eq_ignore_ascii_case("ws"))
            || self.resource_type == "websocket"
            || self.response.status == Some(101)
            || !self.messages.is_empty()
    }

    pub(crate) fn shows_credentials(&self) -> bool {
        let headers = &self.request.headers;
        headers.all("cookie").chain(headers.all("authorization")).next().is_some()
    }
}
