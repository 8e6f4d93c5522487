//! Selects the application's own requests, leaving out static files and other sites.

use std::cmp::Reverse;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use url::{Host, Url};

use super::LeftOut;
use super::har::Entry;

pub(crate) struct Kept<'a> {
    pub entry: &'a Entry<'a>,
    pub url: Url,
}

/// `example.co.uk` for `chat.example.co.uk`.
fn site(url: &Url) -> &str {
    match url.host() {
        Some(Host::Domain(name)) => psl::domain_str(name).unwrap_or(name),
        _ => url.host_str().unwrap_or_default(),
    }
}

fn is_page(entry: &Entry) -> bool {
    entry.resource_type == "document"
        || entry.resource_type.is_empty() && entry.response.content.mime_type.contains("html")
}

fn is_static(entry: &Entry, url: &Url) -> bool {
    static LOOKS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"^(image|font|audio|video)/|css|javascript|wasm|font|manifest",
            r"\.(m?js|css|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|[ot]tf|wasm|mp[34]|webm)$",
        ]
        .map(|look| Regex::new(look).expect("valid"))
    });
    let kinds = ["script", "stylesheet", "image", "font", "media", "manifest", "texttrack"];
    let mime_type = &entry.response.content.mime_type;
    entry.request.method.eq_ignore_ascii_case("get")
        && (kinds.contains(&&*entry.resource_type)
            || LOOKS[0].is_match(mime_type)
            || LOOKS[1].is_match(url.path()) && !mime_type.contains("json"))
}

fn why_not(entry: &Entry, url: &Url) -> Option<&'static str> {
    let method = entry.request.method.to_ascii_lowercase();
    let unanswered = entry.response.status.is_some_and(|status| status <= 0);
    Some(match () {
        () if entry.is_websocket() || is_socketio(url) => return None,
        () if is_static(entry, url) => "static files",
        () if entry.from_cache.is_some() => "requests that the browser's cache answered",
        () if !["get", "post", "put", "patch", "delete"].contains(&&*method) => {
            "preflights and other methods that have no step"
        }
        () if entry.response.content.mime_type.contains("event-stream") => {
            "event streams, which need `protocol: sse`"
        }
        () if unanswered => "requests that got no answer",
        () => return None,
    })
}

/// Decides which sites are the application's. Normally that is the busiest of the sites that served
/// a page. If those sites served nothing but pages, two are chosen: the site of the first page, and
/// the busiest site of all.
fn own_sites(kept: &[Kept]) -> Vec<String> {
    let mut work = IndexMap::<&str, usize>::new();
    for Kept { entry, url } in kept.iter().filter(|it| !is_page(it.entry)) {
        *work.entry(site(url)).or_default() += 1 + entry.messages.len();
    }
    let is_framed =
        |entry: &Entry| entry.request.headers.all("sec-fetch-dest").any(|it| it == "iframe");
    let pages = kept.iter().filter(|it| is_page(it.entry) && !is_framed(it.entry));
    let pages: Vec<&str> = pages.map(|it| site(&it.url)).collect();
    let own = match pages
        .iter()
        .filter(|page| work.contains_key(*page))
        .min_by_key(|page| Reverse(work[*page]))
    {
        Some(page) => vec![*page],
        None => {
            let busiest =
                work.iter().min_by_key(|(_, amount)| Reverse(**amount)).map(|(site, _)| site);
            pages.first().into_iter().chain(busiest).copied().collect()
        }
    };
    own.into_iter().map(str::to_owned).collect()
}

/// Returns the entries to keep, in the order in which they started.
pub(crate) fn own<'a>(
    entries: &'a [Entry],
    hosts: &[String],
    left_out: &mut LeftOut,
) -> Vec<Kept<'a>> {
    let mut kept = Vec::new();
    for (entry, url) in entries.iter().filter_map(|entry| Some((entry, entry.url()?))) {
        match why_not(entry, &url) {
            Some(reason) => left_out.add(reason),
            None => kept.push(Kept { entry, url }),
        }
    }
    kept.sort_by(|a, b| a.entry.started_ms.total_cmp(&b.entry.started_ms));
    let sites = own_sites(&kept);
    kept.retain(|Kept { url, .. }| {
        let host = url.host_str().unwrap_or_default();
        let is_own = sites.iter().any(|own| own == site(url))
            || hosts.iter().any(|chosen| chosen.eq_ignore_ascii_case(host));
        if !is_own {
            left_out.add(format!("requests to another site, which `--host {host}` keeps"));
        }
        is_own
    });
    kept
}

pub(crate) fn query(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub(crate) fn is_socketio(url: &Url) -> bool {
    query(url, "EIO").is_some_and(|version| version == "4")
}
