//! Builds documents from the rows as they are now, and hands them to the index.

use std::thread;

use anyhow::Result;

use super::Parts;
use super::database::Connection;
use super::document::{Document, Material};
use super::tables::Id;

pub struct Builder<'a> {
    parts: &'a Parts,
    pub connection: Connection,
}

impl<'a> Builder<'a> {
    pub fn new(parts: &'a Parts) -> Result<Self> {
        Ok(Self { parts, connection: parts.database.connect()? })
    }

    pub fn rebuild(&mut self, restaurants: impl IntoIterator<Item = Id>) -> Result<()> {
        for id in restaurants {
            let document = self.build(id)?;
            // The worst moment: the work is taken and done, and the index has not got it.
            self.parts.crew.die_if_doomed()?;
            self.parts.index.put(id, document)?;
            self.parts.metrics.documents.inc();
        }
        Ok(())
    }

    fn build(&mut self, id: Id) -> Result<Option<Document>> {
        Ok(Material::read(&mut self.connection, id)?.map(|rows| rows.build()))
    }
}

/// Fills the index before the service opens, on every core.
pub fn build_everything(parts: &Parts) -> Result<()> {
    let restaurants = parts.database.connect()?.restaurants()?;
    let cores = thread::available_parallelism()?.get();
    let build_share = |core| {
        let mut builder = Builder::new(parts)?;
        let mut share = restaurants.iter().skip(core).step_by(cores);
        share.try_for_each(|&id| parts.index.put(id, builder.build(id)?))
    };
    thread::scope(|scope| {
        let builders: Vec<_> =
            (0..cores).map(|core| scope.spawn(move || build_share(core))).collect();
        builders.into_iter().try_for_each(|builder| builder.join().expect("no builder panics"))
    })?;
    parts.index.refresh()
}
