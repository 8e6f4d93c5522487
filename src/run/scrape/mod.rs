//! Samples the server's Prometheus endpoints during a run.

mod track;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use hyper::{HeaderMap, Method};
use prometheus_parse::Sample;
use url::Url;

use self::track::Track;
use crate::engine::Clock;
use crate::result::Run;
use crate::scenario::plan::Scrape;
use crate::transport::http::{Body, Pool, Request};
use crate::transport::{Address, Dialer, Network};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A parsed sample takes some 500 bytes.
const MAX_SAMPLES: usize = 100_000;

pub struct Scraper {
    addresses: Vec<Address>,
    every: Duration,
    tracks: Vec<Track>,
    dialer: Dialer,
    pool: Pool,
    attempts: u64,
    /// How many failed, and why the first did.
    failures: Option<(u64, String)>,
}

impl Scraper {
    pub fn new(scrape: &Scrape, target: Option<&Url>, network: Arc<Network>) -> Result<Self> {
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

    pub async fn follow<Never>(&mut self, clock: Clock) -> Never {
        loop {
            tokio::time::sleep(self.every).await;
            self.read(Some(clock)).await;
        }
    }

    /// With no clock yet, it reads where things stand as the run begins.
    pub async fn read(&mut self, clock: Option<Clock>) {
        let fetches = self.addresses.iter().map(|address| self.fetch(address));
        let mut pages = Vec::new();
        for (endpoint, page) in
            futures_util::future::join_all(fetches).await.into_iter().enumerate()
        {
            self.attempts += 1;
            match page {
                Ok(samples) => pages.push((endpoint, samples)),
                Err(why) => self.failures.get_or_insert((0, why)).0 += 1,
            }
        }
        let at_us = clock.map_or(0, Clock::now_us);
        self.tracks.iter_mut().for_each(|track| track.add(at_us, &pages));
    }

    async fn fetch(&self, address: &Address) -> Result<Vec<Sample>, String> {
        let request = Request {
            method: Method::GET,
            address,
            headers: HeaderMap::new(),
            body: Body::bytes(""),
            keep_body: true,
        };
        let response = tokio::time::timeout(TIMEOUT, self.pool.send(&self.dialer, request)).await;
        let response =
            response.map_err(|_| "no reply within 5 s")?.map_err(|failure| failure.message)?;
        if response.status != 200 {
            return Err(format!("{} was answered with {}", address.url.path(), response.status));
        }
        // Without the comments, a histogram's `_sum` and `_count` are samples like any other.
        let body = response.body().map_err(|failure| failure.message)?;
        let text = String::from_utf8_lossy(&body);
        let wanted = text
            .lines()
            .filter(|line| self.tracks.iter().any(|track| line.starts_with(track.metric())));
        if wanted.clone().count() > MAX_SAMPLES {
            return Err(format!("the page has over {MAX_SAMPLES} samples of the chosen metrics"));
        }
        let page = prometheus_parse::Scrape::parse(wanted.map(|line| Ok(line.to_owned())));
        page.map(|page| page.samples).map_err(|error| error.to_string())
    }

    pub fn finish(self, run: &mut Run, mask: impl Fn(&str) -> String) {
        run.server = self.tracks.into_iter().map(|track| track.finish(&mask)).collect();
        if let Some((failed, why)) = self.failures {
            run.notes.push(mask(&format!(
                "{failed} of {} scrapes failed, the first because: {why}",
                self.attempts
            )));
        }
    }
}
