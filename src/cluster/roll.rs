//! The coordinator's link to its workers: who has come, and who has gone.

use std::time::Instant;

use anyhow::Result;

use super::SILENCE;
use super::link::{Event, Link};
use super::meeting::{Meeting, Topic};
use super::message::{ToCoordinator, ToWorkers, Word};

pub struct Roll {
    pub link: Link<ToCoordinator>,
    seats: Vec<Seat>,
}

#[derive(Clone, Copy)]
enum Seat {
    Empty,
    Taken { process: u64, heard: Instant },
    Lost,
}

pub enum Heard {
    /// Never [`Word::Failed`].
    Word(u32, Word),
    /// A worker has gone, for this reason. Nothing more is heard of it.
    Lost(u32, String),
    /// A process that has no place in the run has been sent away, for this reason.
    Refused(String),
}

impl Roll {
    pub async fn open(meeting: &Meeting, workers: u32) -> Result<Self> {
        let link = Link::open(
            meeting,
            Topic::Coordinator,
            (Topic::Workers, &ToWorkers::Beat { process: rand::random() }),
        )
        .await?;
        Ok(Self { link, seats: vec![Seat::Empty; workers as usize] })
    }

    pub fn tell(&self, message: &ToWorkers) {
        self.link.sender.send(Topic::Workers, message);
    }

    /// The workers that have not come yet.
    pub fn absent(&self) -> Vec<u32> {
        let is_absent = |(_, seat): &(u32, &Seat)| matches!(seat, Seat::Empty);
        (0..).zip(&self.seats).filter(is_absent).map(|(index, _)| index).collect()
    }

    /// None unless every worker is there.
    pub fn processes(&self) -> Option<Vec<u64>> {
        let process = |seat: &Seat| {
            if let Seat::Taken { process, .. } = seat { Some(*process) } else { None }
        };
        self.seats.iter().map(process).collect()
    }

    /// An error means that Redis has gone.
    pub async fn next(&mut self) -> Result<Heard> {
        loop {
            let heard = |(index, seat): (u32, &Seat)| match seat {
                Seat::Taken { heard, .. } => Some((*heard, index)),
                _ => None,
            };
            let quietest = (0..).zip(&self.seats).filter_map(heard).min();
            let deadline = quietest.map_or_else(Instant::now, |(heard, _)| heard) + SILENCE;
            let heard = match self.link.next(deadline).await? {
                Some(Event::Message(message)) => self.admit(message),
                Some(Event::Clock(_)) => None,
                None => quietest.map(|(_, index)| {
                    let why = format!(
                        "nothing has come from it for {} s, so it has died or been cut off",
                        SILENCE.as_secs()
                    );
                    self.lose(index, why)
                }),
            };
            if let Some(heard) = heard {
                return Ok(heard);
            }
        }
    }

    fn lose(&mut self, index: u32, why: String) -> Heard {
        self.seats[index as usize] = Seat::Lost;
        Heard::Lost(index, why)
    }

    fn admit(&mut self, ToCoordinator { index, process, word }: ToCoordinator) -> Option<Heard> {
        let why = match self.seats.get(index as usize) {
            None => format!(
                "a worker has the index {index}, and the run has only {}, counted from 0",
                self.seats.len()
            ),
            Some(Seat::Taken { process: seated, .. }) if *seated != process => {
                format!("two workers have the index {index}")
            }
            Some(Seat::Lost) => format!("the run has given worker {index} up"),
            Some(_) => {
                self.seats[index as usize] = Seat::Taken { process, heard: Instant::now() };
                return Some(match word {
                    Word::Failed(why) => self.lose(index, why),
                    word => Heard::Word(index, word),
                });
            }
        };
        self.tell(&ToWorkers::Refuse { process, why: why.clone() });
        Some(Heard::Refused(why))
    }
}
