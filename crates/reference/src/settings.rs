//! A service's `KEY=VALUE` settings, read one by one into typed values.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::unknown;

/// Remembers which keys were asked for, so that [`Settings::finish`] can refuse the rest.
pub struct Settings<'a> {
    given: &'a [(String, String)],
    known: Vec<&'static str>,
}

impl<'a> Settings<'a> {
    pub fn new(given: &'a [(String, String)]) -> Self {
        Self { given, known: Vec::new() }
    }

    /// Everything that was given, to hand on to a child process.
    pub fn given(&self) -> Vec<(String, String)> {
        self.given.to_vec()
    }

    /// The last value given for `key`. An empty value counts as none, so that a param can default
    /// to `""`.
    pub fn text(&mut self, key: &'static str) -> Option<&'a str> {
        self.known.push(key);
        let (_, value) = self.given.iter().rfind(|(name, _)| name == key)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    pub fn number<T>(
        &mut self,
        key: &'static str,
        default: T,
        range: RangeInclusive<T>,
    ) -> Result<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        let Some(text) = self.text(key) else { return Ok(default) };
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let (least, most) = (range.start(), range.end());
            anyhow!("the setting `{key}` is `{text}`; give a number from {least} to {most}")
        })
    }

    pub fn duration(&mut self, key: &'static str, default: Duration) -> Result<Duration> {
        let Some(text) = self.text(key) else { return Ok(default) };
        humantime::parse_duration(text).map_err(|_| {
            anyhow!("the setting `{key}` is `{text}`; give a duration such as 250ms or 3s")
        })
    }

    /// One of the named `options`. The first is the default.
    pub fn choice<T: Copy>(&mut self, key: &'static str, options: &[(&str, T)]) -> Result<T> {
        let text = self.text(key).unwrap_or(options[0].0);
        let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
        let chosen = options.iter().find(|(name, _)| *name == text);
        chosen
            .map(|(_, value)| *value)
            .ok_or_else(|| unknown(&format!("`{key}` value"), text, &names))
    }

    /// A URL with one of `schemes`. The error leaves the value out, as it may hold a password.
    pub fn url(&mut self, key: &'static str, schemes: &[&str]) -> Result<Option<url::Url>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match url::Url::parse(text) {
            Ok(url) if schemes.contains(&url.scheme()) && url.has_host() => Ok(Some(url)),
            _ => bail!("the setting `{key}` must be a URL such as {}://HOST:PORT", schemes[0]),
        }
    }

    /// Fails if a key was given that the service never read.
    pub fn finish(self) -> Result<()> {
        match self.given.iter().find(|(key, _)| !self.known.contains(&key.as_str())) {
            Some((key, _)) => Err(unknown("setting", key, &self.known)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(given: &[(&str, &str)]) -> Vec<(String, String)> {
        given.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn the_last_value_wins_and_an_empty_one_is_the_default() {
        let given = pairs(&[("users", "3"), ("users", "4"), ("delay", "")]);
        let mut settings = Settings::new(&given);
        assert_eq!(settings.number("users", 1, 1..=9).unwrap(), 4);
        assert_eq!(settings.duration("delay", Duration::MAX).unwrap(), Duration::MAX);
        settings.finish().unwrap();
    }

    #[test]
    fn a_bad_value_is_refused_with_its_mend() {
        let given = pairs(&[("users", "10"), ("polls", "bached"), ("s3", "ftp://me:hush@host")]);
        let mut settings = Settings::new(&given);
        let too_many = settings.number("users", 1, 1..=9).unwrap_err().to_string();
        assert!(too_many.contains("from 1 to 9"), "{too_many}");
        let misspelt = settings.choice("polls", &[("each", 0), ("batched", 1)]).unwrap_err();
        assert!(misspelt.to_string().contains("did you mean `batched`"), "{misspelt}");
        let bad_url = settings.url("s3", &["http"]).unwrap_err().to_string();
        assert!(bad_url.contains("http://") && !bad_url.contains("hush"), "{bad_url}");
    }

    #[test]
    fn an_unknown_key_names_the_nearest() {
        let given = pairs(&[("usres", "3")]);
        let mut settings = Settings::new(&given);
        settings.text("users");
        assert!(settings.finish().unwrap_err().to_string().contains("did you mean `users`"));
    }
}
