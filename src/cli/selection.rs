//! The arguments that choose a scenario and its params.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};

use super::key_and_value;
use super::network::NetworkArgs;
use chatstorm_scenario::{Choices, Scenario, Suite};
use chatstorm_transport::parse_url;

#[derive(clap::Args)]
pub struct Selection {
    /// A YAML file, or the name of a bundled scenario
    #[arg(required_unless_present = "api")]
    scenario: Option<String>,
    /// The API file that describes the server: a path, or the name of a bundled one
    #[arg(long, value_name = "FILE")]
    api: Option<String>,
    /// The server to test, in place of the scenario's own target; repeat it to spread the users
    #[arg(long, value_name = "URL")]
    target: Vec<String>,
    /// Only this variant; may be repeated
    #[arg(long, value_name = "NAME")]
    variant: Vec<String>,
    /// Give a param another value; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Run every variant at each of these values of a param
    #[arg(long, value_name = "KEY=A,B,C", value_parser = key_and_value)]
    sweep: Option<(String, String)>,
    #[command(flatten)]
    network: NetworkArgs,
}

impl Selection {
    /// What a checkup chooses, for one storm or for all.
    pub fn of_api(
        storm: Option<&str>,
        api: &str,
        target: Vec<String>,
        set: Vec<(String, String)>,
        network: NetworkArgs,
    ) -> Self {
        let (scenario, api) = (storm.map(str::to_owned), Some(api.to_owned()));
        Self { scenario, api, target, variant: Vec::new(), set, sweep: None, network }
    }

    pub fn name(&self) -> &str {
        self.scenario.as_deref().unwrap_or_default()
    }

    pub fn scenario(&self) -> Result<Scenario> {
        let scenario = self.scenario.as_deref().map(Scenario::open).transpose()?;
        match (scenario.filter(|it| !it.is_api()), &self.api) {
            (Some(scenario), Some(api)) => Ok(scenario.with_api(api)?),
            (Some(scenario), None) => Ok(scenario),
            (None, _) => bail!(
                "an API file needs a storm to run; write `chatstorm run STORM --api FILE`, or `chatstorm checkup --api FILE` for all"
            ),
        }
    }

    /// The API file, if the arguments name only that and no scenario.
    pub(crate) fn lone_api(&self) -> Option<&str> {
        match (&self.scenario, &self.api) {
            (Some(name), None) => Scenario::open(name).is_ok_and(|it| it.is_api()).then_some(name),
            (Some(_), Some(_)) => None,
            (None, api) => api.as_deref(),
        }
    }

    pub fn suite(&self) -> Result<Suite> {
        Ok(self.scenario()?.plan(&self.choices()?)?)
    }

    pub fn choices(&self) -> Result<Choices> {
        // Parsed here and not by clap, which would print a password along with the error.
        let mut targets =
            self.target.iter().map(|url| parse_url(url).map_err(|why| anyhow!("--target: {why}")));
        Ok(Choices {
            target: targets.next().transpose()?,
            more_targets: targets.collect::<Result<_>>()?,
            network: Arc::new(self.network.load()?),
            variants: self.variant.clone(),
            set: self.set.clone(),
            sweep: self.sweep.as_ref().map(swept_values).transpose()?,
            ..Choices::default()
        })
    }

    /// The files that the arguments name, except for a client certificate.
    #[cfg(feature = "cluster")]
    pub fn files(&self) -> Result<Vec<std::path::PathBuf>> {
        let scenario = self.scenario()?;
        Ok(scenario
            .path()
            .map(Into::into)
            .into_iter()
            .chain(self.network.ca_cert.clone())
            .collect())
    }

    /// These choices as command-line arguments. A param that is named like a secret has its value
    /// masked.
    pub fn arguments(&self) -> Vec<String> {
        let pair = |(key, value): &(String, String)| {
            format!(
                "{key}={}",
                if chatstorm_secrets::is_secret_name(key) {
                    chatstorm_secrets::MASK
                } else {
                    value
                }
            )
        };
        let flags = self.api.iter().map(|file| ("--api", file.clone()));
        let flags = flags
            .chain(self.target.iter().map(|url| ("--target", url.clone())))
            .chain(self.variant.iter().map(|name| ("--variant", name.clone())))
            .chain(self.set.iter().map(|setting| ("--set", pair(setting))))
            .chain(self.sweep.iter().map(|sweep| ("--sweep", pair(sweep))));
        self.scenario
            .iter()
            .cloned()
            .chain(flags.flat_map(|(flag, value)| [flag.to_owned(), value]))
            .chain(self.network.arguments())
            .collect()
    }
}

fn swept_values((param, list): &(String, String)) -> Result<(String, Vec<String>)> {
    let values: Vec<String> = list.split(',').map(|value| value.trim().to_owned()).collect();
    if values[1..].iter().any(|value| value.split('/').next() == Some("000")) {
        bail!("--sweep: commas set its values apart, so write a thousand as 1000");
    }
    Ok((param.clone(), values))
}
