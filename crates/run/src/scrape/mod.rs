//! Samples the server's Prometheus endpoints during a run.

mod page;
mod track;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use hyper::header::{ACCEPT, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method};
use url::Url;

use self::page::Page;
use self::track::Track;
use chatstorm_core::result::Run;
use chatstorm_engine::Clock;
use chatstorm_scenario::plan::Scrape;
use chatstorm_transport::http::{Body, Pool, Request, Response};
use chatstorm_transport::{Address, Dialer, Network};

const TIMEOUT: Duration = Duration::from_secs(5);
/// As many as Prometheus follows.
const MAX_REDIRECTS: usize = 10;
/// OpenMetrics pages can be parsed, but we do not ask for them, because some libraries give their
/// counters other names in that format.
const FORMATS: HeaderValue = HeaderValue::from_static("text/plain;version=0.0.4,*/*;q=0.1");

pub(crate) struct Scraper {
    addresses: Vec<Address>,
    every: Duration,
    tracks: Vec<Track>,
    dialer: Dialer,
    pool: Pool,
    attempts: u64,
    /// How many scrapes failed, and why the first one did.
    failures: Option<(u64, String)>,
}

impl Scraper {
    pub(crate) fn new(
        scrape: &Scrape,
        target: Option<&Url>,
        network: Arc<Network>,
    ) -> Result<Self> {
        let resolve = |url: &String| {
            Address::resolve(target, url).map_err(|failure| anyhow!("{}", failure.message))
        };
        let mut dialer = Dialer::new(network);
        dialer.http2 = false;
        Ok(Self {
            addresses: scrape.urls.iter().map(resolve).collect::<Result<_>>()?,
            every: Duration::from_micros(scrape.every_us),
            tracks: scrape.series.iter().cloned().map(Track::new).collect(),
            dialer,
            pool: Pool::default(),
            attempts: 0,
            failures: None,
        })
    }

    pub(crate) async fn follow<Never>(&mut self, clock: Clock) -> Never {
        // After a set-up the clock starts a moment later. A reading before that would have no length.
        while clock.now_us() == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        loop {
            tokio::time::sleep(self.every).await;
            self.read(Some(clock)).await;
        }
    }

    /// Scrapes every endpoint once. Before the run there is no clock, and the reading is taken as
    /// the values at time 0.
    pub(crate) async fn read(&mut self, clock: Option<Clock>) {
        let fetches = self.addresses.iter().map(|address| self.fetch(address));
        let mut pages = Vec::new();
        for (endpoint, page) in
            futures_util::future::join_all(fetches).await.into_iter().enumerate()
        {
            self.attempts += 1;
            match page {
                Ok(page) => pages.push((endpoint, page)),
                Err(why) => self.failures.get_or_insert((0, why)).0 += 1,
            }
        }
        let at_us = clock.map_or(0, Clock::now_us);
        self.tracks.iter_mut().for_each(|track| track.add(at_us, &pages));
    }

    async fn fetch(&self, address: &Address) -> Result<Page, String> {
        let response = tokio::time::timeout(TIMEOUT, self.get(address)).await;
        let response = response.map_err(|_| "no reply within 5 s")??;
        if response.status != 200 {
            return Err(format!("{} was answered with {}", address.url.path(), response.status));
        }
        let body = response.body().map_err(|failure| failure.message)?;
        let metrics: Vec<&str> = self.tracks.iter().map(Track::metric).collect();
        Page::read(&String::from_utf8_lossy(&body), &metrics)
    }

    async fn get(&self, first: &Address) -> Result<Response, String> {
        let mut address = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = Request {
                method: Method::GET,
                address: &address,
                headers: HeaderMap::from_iter([(ACCEPT, FORMATS)]),
                body: Body::bytes(""),
                keep_body: true,
            };
            let response = self.pool.send(&self.dialer, request).await.map_err(|it| it.message)?;
            let is_redirect = matches!(response.status, 301..=303 | 307 | 308);
            let Some(location) = response.headers.get(LOCATION).filter(|_| is_redirect) else {
                return Ok(response);
            };
            let url = address.url.join(&String::from_utf8_lossy(location.as_bytes())).ok();
            let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
            address.url = url.ok_or("a redirect is not to an HTTP URL")?;
            // Send the URL's credentials only to the origin that they were given for.
            if address.url.origin() == first.url.origin() {
                let _ = address.url.set_username(first.url.username());
                let _ = address.url.set_password(first.url.password());
            }
        }
        Err(format!("{} was redirected more than {MAX_REDIRECTS} times", first.url.path()))
    }

    pub(crate) fn finish(self, run: &mut Run, mask: impl Fn(&str) -> String) {
        run.notes.extend(self.tracks.iter().filter_map(Track::note));
        // A label may hold what a user saved, such as a path with its token.
        let mask = |text: &str| chatstorm_secrets::mask_name(&mask(text));
        run.server = self.tracks.into_iter().map(|track| track.finish(mask)).collect();
        if let Some((failed, why)) = self.failures {
            run.notes.push(mask(&format!(
                "{failed} of {} scrapes failed, the first because: {why}",
                self.attempts
            )));
        }
    }
}
