//! The coordinator's link to its workers, and its record of which have joined and which are lost.

use std::time::Instant;

use anyhow::Result;

use super::MAX_SILENCE;
use super::broker::{Broker, Topic};
use super::link::{Event, Link};
use super::message::{ToCoordinator, ToWorkers, WorkerMessage};

pub(crate) struct Membership {
    pub link: Link<ToCoordinator>,
    slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
enum Slot {
    Empty,
    Taken { process: u64, heard: Instant },
    Lost,
}

pub(crate) enum WorkerEvent {
    /// A message from the worker with this index. [`WorkerMessage::Failed`] is reported as `Lost`
    /// instead.
    Message(u32, WorkerMessage),
    /// A worker is lost, for this reason. Its later messages are refused.
    Lost(u32, String),
    /// A process that has no place in the run was refused, for this reason.
    Refused(String),
}

impl Membership {
    pub(crate) async fn open(broker: &Broker, workers: u32) -> Result<Self> {
        let link = Link::open(
            broker,
            Topic::Coordinator,
            (Topic::Workers, &ToWorkers::Heartbeat { process: rand::random() }),
        )
        .await?;
        Ok(Self { link, slots: vec![Slot::Empty; workers as usize] })
    }

    pub(crate) fn tell(&self, message: &ToWorkers) {
        self.link.sender.send(Topic::Workers, message);
    }

    /// The indexes of the workers that have not joined yet.
    pub(crate) fn absent(&self) -> Vec<u32> {
        let is_absent = |(_, slot): &(u32, &Slot)| matches!(slot, Slot::Empty);
        (0..).zip(&self.slots).filter(is_absent).map(|(index, _)| index).collect()
    }

    /// Each worker's process id, or None if any worker is absent or lost.
    pub(crate) fn processes(&self) -> Option<Vec<u64>> {
        let process = |slot: &Slot| {
            if let Slot::Taken { process, .. } = slot { Some(*process) } else { None }
        };
        self.slots.iter().map(process).collect()
    }

    /// Waits for the next event. An error means that the connection to Redis has failed.
    pub(crate) async fn next(&mut self) -> Result<WorkerEvent> {
        loop {
            let heard = |(index, slot): (u32, &Slot)| match slot {
                Slot::Taken { heard, .. } => Some((*heard, index)),
                _ => None,
            };
            let quietest = (0..).zip(&self.slots).filter_map(heard).min();
            let deadline = quietest.map_or_else(Instant::now, |(heard, _)| heard) + MAX_SILENCE;
            let heard = match self.link.next(deadline).await? {
                Some(Event::Message(message)) => self.admit(message),
                Some(Event::Clock(_)) => None,
                None => quietest.map(|(_, index)| {
                    let why = format!(
                        "nothing has come from it for {} s, so it has died or been cut off",
                        MAX_SILENCE.as_secs()
                    );
                    self.lose(index, why)
                }),
            };
            if let Some(heard) = heard {
                return Ok(heard);
            }
        }
    }

    fn lose(&mut self, index: u32, why: String) -> WorkerEvent {
        self.slots[index as usize] = Slot::Lost;
        WorkerEvent::Lost(index, why)
    }

    fn admit(
        &mut self,
        ToCoordinator { index, process, message }: ToCoordinator,
    ) -> Option<WorkerEvent> {
        let why = match self.slots.get(index as usize) {
            None => format!(
                "a worker has the index {index}, and the run has only {}, counted from 0",
                self.slots.len()
            ),
            Some(Slot::Taken { process: known, .. }) if *known != process => {
                format!("two workers have the index {index}")
            }
            Some(Slot::Lost) => format!("the run has given worker {index} up"),
            Some(_) => {
                self.slots[index as usize] = Slot::Taken { process, heard: Instant::now() };
                return Some(match message {
                    WorkerMessage::Failed(why) => self.lose(index, why),
                    message => WorkerEvent::Message(index, message),
                });
            }
        };
        self.tell(&ToWorkers::Refuse { process, why: why.clone() });
        Some(WorkerEvent::Refused(why))
    }
}
