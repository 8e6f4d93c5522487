//! One run on several machines, whatever carries their messages.
//!
//! Each machine runs its part of the users in a [`Participant`]. Ten times a second that sends
//! [`News`] to every machine, of what was sent and who has reached a barrier, and a [`Report`] to
//! the one [`Aggregator`], which builds the result and decides when to stop.

mod aggregator;
mod barriers;
mod message;
mod participant;

pub use self::aggregator::Aggregator;
pub use self::message::{Incoming, News, Order, Outgoing, Report};
pub use self::participant::Participant;
pub use chatstorm_audit::Drift;
