//! One user's part in the audit: its devices, what it sends, and which device each arrival belongs
//! to.

use std::ops::Range;

use smallvec::SmallVec;

use super::Device;
use super::auditor::Auditor;
use super::clues::{Circumstance, Example};
use super::journal::{Owed, Sent};
use super::leaks::Asking;
use super::receipts::{Arrival, Interruption, Rules, Source};
use super::stamp::{Stamp, Stream};
use super::subscription::Subscription;
use super::user_state::{CatchUp, UserState};
use chatstorm_core::result::Fault;

/// Selects some of a user's subscriptions.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    /// The subscriptions on these streams that get this connection's frames. With None, all
    /// subscriptions on these streams.
    Streams(&'a [Stream], Option<Device>),
    /// The subscriptions that get this connection's frames.
    ServedBy(Device),
    /// The subscriptions that get the frames of `closing`, and of none of the `others`, which stay
    /// open.
    OnlyServedBy {
        closing: Device,
        others: &'a [Device],
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Listening,
    /// The device has stopped listening, and the server does not know yet.
    Leaving,
    Left,
}

/// A stamp that has been numbered, and is about to be sent.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub stamp: Stamp,
    index: u32,
    sent_us: u64,
    weight: u32,
}

pub struct Member {
    /// Sorted by stream. The first is stored inline, which saves a cache miss for each frame.
    subscriptions: SmallVec<[Subscription; 1]>,
    user: UserState,
}

/// Of a user's subscriptions to one stream, returns the index of the one that gets a stamp from the
/// connection `from`. That is None for a reply that names no device.
#[inline]
fn serving(devices: &[Subscription], from: Option<Device>) -> Option<usize> {
    if let [only] = devices {
        return (only.device.is_none() || from.is_none() || only.device == from).then_some(0);
    }
    let fitting =
        devices.iter().enumerate().filter(|(_, it)| it.device.is_none() || it.device == from);
    fitting.max_by_key(|(_, it)| (it.is_active(), it.device.is_some())).map(|(place, _)| place)
}

impl Member {
    pub fn new(auditor: &Auditor, id: u32) -> Self {
        let outage = auditor.audit.settings.outage.map(|_| Box::default());
        let user =
            UserState { id, asking: SmallVec::new(), last_delivery_us: 0, outage, rare: None };
        Self { subscriptions: SmallVec::new(), user }
    }

    /// The positions of a stream's subscriptions in the sorted list.
    #[inline]
    fn on(&self, stream: Stream) -> Range<usize> {
        match &self.subscriptions[..] {
            [only] if only.stream == stream => 0..1,
            all => {
                let start = all.partition_point(|it| it.stream < stream);
                start..start + all[start..].iter().take_while(|it| it.stream == stream).count()
            }
        }
    }

    fn is_in(&self, place: usize, scope: Scope) -> bool {
        let stream = self.subscriptions[place].stream;
        let is_served_by = |device| {
            let devices = self.on(stream);
            serving(&self.subscriptions[devices.clone()], Some(device))
                == Some(place - devices.start)
        };
        match scope {
            Scope::All => true,
            Scope::Streams(streams, device) => {
                streams.contains(&stream) && device.is_none_or(is_served_by)
            }
            Scope::ServedBy(device) => is_served_by(device),
            Scope::OnlyServedBy { closing, others } => {
                is_served_by(closing) && !others.iter().copied().any(is_served_by)
            }
        }
    }

    /// Calls `act` with each subscription in the scope that is `chosen`.
    fn change(
        &mut self,
        scope: Scope,
        chosen: impl Fn(&Subscription) -> bool,
        mut act: impl FnMut(&mut Subscription, &mut UserState),
    ) {
        let places = (0..self.subscriptions.len())
            .filter(|place| chosen(&self.subscriptions[*place]) && self.is_in(*place, scope));
        for place in places.collect::<SmallVec<[usize; 4]>>() {
            act(&mut self.subscriptions[place], &mut self.user);
        }
    }

    /// A flow begins a run of steps that talk to the server. If a `listen` follows, that run counts
    /// as the request to join.
    pub fn begin_asking(&mut self, now_us: u64) -> Asking {
        self.user.asking.push(Asking(now_us));
        Asking(now_us)
    }

    /// Call it when that run of steps can lead to no further `listen`. The faults that were held
    /// back for it are then counted.
    pub fn end_asking(&mut self, auditor: &mut Auditor, asking: Asking) {
        let place = self.user.asking.iter().position(|it| *it == asking);
        place.into_iter().for_each(|place| _ = self.user.asking.swap_remove(place));
        let earlier = self.user.asking_at(asking.0);
        self.user.rare.iter_mut().for_each(|rare| rare.unexcused.end_run(auditor, asking, earlier));
    }

    pub fn reserve(&mut self, auditor: &Auditor, channels: usize) {
        if self.subscriptions.is_empty() {
            self.subscriptions.reserve_exact(channels * auditor.journal.counts.len());
        }
    }

    /// Starts a membership: from now on the device is owed what others send on the channel.
    ///
    /// `filter` returns the id of the filter to use. If the device already listens on the channel,
    /// it is given the id of the current one.
    pub fn listen(
        &mut self,
        auditor: &mut Auditor,
        (channel, device): (&str, Option<Device>),
        (rules, asking): (Rules, Option<Asking>),
        mut filter: impl FnMut(Option<u16>) -> u16,
        now_us: u64,
    ) {
        for local in auditor.local_streams(channel) {
            let devices = self.on(local.stream);
            let known = devices.clone().find(|place| self.subscriptions[*place].device == device);
            if known.is_none() {
                let tag = devices.len() as u8;
                self.subscriptions.insert(devices.end, Subscription::new(local, device, tag));
            }
            let subscription = &mut self.subscriptions[known.unwrap_or(devices.end)];
            subscription.filter = filter(subscription.is_listening.then_some(subscription.filter));
            if subscription.is_listening {
                subscription.receipts.rules = subscription.receipts.rules.and(rules);
                continue;
            }
            subscription.receipts.rules = rules;
            subscription.join(auditor, &mut self.user, now_us);
            self.user.rare.iter_mut().for_each(|rare| rare.unexcused.excuse(local.stream, asking));
            self.user.outage.iter_mut().for_each(|outage| outage.start_over(now_us));
        }
    }

    /// Stops owing the devices new messages. The caller then waits until [`Self::missing`] is zero,
    /// calls [`Self::stop_waiting`], and calls [`Self::server_was_told`] once the server knows.
    pub fn leave(
        &mut self,
        auditor: &mut Auditor,
        scope: Scope,
        is_by_disconnect: bool,
        now_us: u64,
    ) {
        self.change(
            scope,
            |it| it.is_listening,
            |it, user| {
                it.leave(auditor, user, is_by_disconnect, now_us);
                user.outage.iter_mut().for_each(|outage| outage.start_over(now_us));
            },
        );
    }

    /// How many stamps the leaving devices still wait for. None while that depends on news from
    /// other machines.
    pub fn missing(&self, scope: Scope) -> Option<u64> {
        let leaving = (0..self.subscriptions.len()).filter(|place| {
            let it = &self.subscriptions[*place];
            !it.is_listening && it.is_active() && self.is_in(*place, scope)
        });
        let leaving = leaving.map(|place| &self.subscriptions[place]);
        leaving.map(|it| (!it.is_waiting_for_news()).then(|| it.receipts.missing())).sum()
    }

    /// Ends the wait of the devices that are leaving. Whatever they have not received by now is
    /// lost.
    pub fn stop_waiting(&mut self, auditor: &mut Auditor, scope: Scope) {
        self.change(
            scope,
            |it| !it.is_listening && it.is_active(),
            |it, user| {
                it.close(auditor, user);
                expect_no_echo(it, user);
            },
        );
    }

    /// The server knows that the devices have left. A message sent over a second later must not
    /// reach them.
    pub fn server_was_told(&mut self, scope: Scope, now_us: u64) {
        self.change(scope, |it| !it.is_listening, |it, _| it.server_was_told(now_us));
    }

    /// The devices cannot receive for now, but are still owed what is sent meanwhile.
    pub fn interrupt(
        &mut self,
        auditor: &mut Auditor,
        scope: Scope,
        by: Interruption,
        now_us: u64,
    ) {
        if by == Interruption::Offline {
            let catch_up =
                CatchUp { offline_since_us: now_us, returned_us: None, last_arrival_us: None };
            self.user.rare().catch_ups.push(catch_up);
        }
        self.change(
            scope,
            |it| it.is_active() && !it.is(by),
            |it, user| {
                it.interrupt(auditor, user, by, now_us);
                expect_no_echo(it, user);
            },
        );
    }

    /// The devices that went offline at `offline_since_us` begin to come back. The `catch_up`
    /// latency counts from here.
    pub fn begin_return(&mut self, offline_since_us: u64, now_us: u64) {
        let catch_ups = self
            .user
            .rare()
            .catch_ups
            .iter_mut()
            .filter(|it| it.offline_since_us == offline_since_us);
        catch_ups.for_each(|it| it.returned_us = Some(now_us));
    }

    pub fn resume(&mut self, auditor: &mut Auditor, scope: Scope, from: Interruption, now_us: u64) {
        self.change(scope, |it| it.is(from), |it, user| it.resume(auditor, user, from, now_us));
    }

    /// Whether the device is listening on a channel, is leaving it or has left it. None if it has
    /// never listened there.
    pub fn standing(
        &self,
        auditor: &mut Auditor,
        (channel, device): (&str, Option<Device>),
    ) -> Option<Standing> {
        let devices = &self.subscriptions[self.on(auditor.streams(channel).next()?)];
        devices.iter().find(|it| it.device == device).map(|it| match it.is_active() {
            true if it.is_listening => Standing::Listening,
            true => Standing::Leaving,
            false => Standing::Left,
        })
    }

    pub fn is_listening(&self) -> bool {
        self.subscriptions.iter().any(|it| it.is_listening)
    }

    pub fn last_delivery_us(&self) -> u64 {
        self.user.last_delivery_us
    }

    /// The latest run of steps that may end in `listen`, among all the user's flows.
    pub fn latest_asking(&self) -> Option<Asking> {
        self.user.asking_at(u64::MAX)
    }

    pub fn is_waiting_for_news(&self) -> bool {
        self.subscriptions.iter().any(Subscription::is_waiting_for_news)
    }

    /// Whether a message was delivered by history while its live copy has yet to come.
    pub fn awaits_live_copies(&self) -> bool {
        self.subscriptions.iter().any(|it| it.receipts.backfills() > 0)
    }

    /// Judges the events that were waiting for news. Call it for each user that
    /// [`Auditor::read_news`] returns.
    pub fn catch_up(&mut self, auditor: &mut Auditor) {
        self.subscriptions.iter_mut().for_each(|it| it.catch_up(auditor, &mut self.user));
    }

    /// Numbers a stamp that is about to be sent on the connection `via`. Pass the result to
    /// [`Self::sent`] without awaiting anything in between.
    pub fn stamp(
        &mut self,
        auditor: &mut Auditor,
        (channel, kind): (&str, usize),
        via: Option<Device>,
        due_us: u64,
        now_us: u64,
    ) -> Outgoing {
        let local = auditor.local_streams(channel).nth(kind).expect("one of the run's kinds");
        let (stream, index) = (local.stream, local.index);
        let ((number, listeners), weight) = {
            // The number is taken under the outbox's lock, so that the news has them in order.
            let outbox = auditor.audit.outbox();
            let numbered = auditor.audit.channels.publish(index);
            (numbered, outbox.map_or(1, |mut outbox| outbox.sent(stream, numbered.0, now_us)))
        };

        let places = self.on(stream);
        let devices = &mut self.subscriptions[places];
        let listening = devices.iter().filter(|it| it.is_listening).count() as u32;
        // A stamp sent on a connection that does not listen on this channel counts as sent by the
        // user's first listening device.
        let sender =
            serving(devices, via).or_else(|| devices.iter().position(|it| it.is_listening));
        let (mut audience, mut tag) = (listeners, 0);
        if let Some(sender) = sender.map(|place| &mut devices[place]) {
            tag = sender.tag;
            if !sender.receipts.rules.own {
                audience -= u32::from(sender.is_listening);
                sender.pass_over(auditor, &mut self.user, number);
            }
        }
        let rare = self.user.rare();
        rare.own_accepted += i64::from(listening);
        // Messages sent on different connections may reach the server in any order, so each
        // connection has its own sequence.
        let device = via.map_or(0, |via| 1 + via % (Stamp::DEVICES - 1));
        let sending = rare.sending.entry((stream, device)).or_default();
        let previous = sending.latest.replace(number);
        sending.tag = tag;
        let back = (number - previous.unwrap_or(number)).min(Stamp::FAR_BACK.into()) as u16;

        let stamp = Stamp { stream, number, sender: self.user.id, device, back, due_us };
        let (id, is_followed) = (auditor.audit.id(&stamp), weight > 0);
        auditor.journal.owed.push(Owed { id, audience, sent_us: now_us, is_followed });
        Outgoing { stamp, index, sent_us: now_us, weight }
    }

    /// Records that a stamp has been sent. `text` is the [`digest`](super::digest) of the text
    /// around the stamp, if listeners may check that. `frame` gives the frame to show in an
    /// example.
    pub fn sent(
        &mut self,
        auditor: &mut Auditor,
        Outgoing { stamp, sent_us, weight, .. }: Outgoing,
        unacknowledged_on: Option<u64>,
        text: Option<u32>,
        frame: impl FnOnce() -> Option<Box<str>>,
    ) {
        if let Some(text) = text {
            let id = auditor.audit.id(&stamp);
            auditor.audit.outbox().into_iter().for_each(|mut outbox| outbox.digest(id, text));
            auditor.journal.sent_texts.push((id, text));
        }
        let frame = auditor.keep_frame(frame);
        auditor.journal.sent.push(Sent { stamp, sent_us, weight, unacknowledged_on, frame });
    }

    /// The step that sent this stamp failed. `went_offline` says that the user itself cut it off.
    pub fn fail(&mut self, auditor: &mut Auditor, outgoing: &Outgoing, went_offline: bool) {
        let stream = outgoing.stamp.stream;
        auditor.audit.channels.fail(outgoing.index);
        auditor.audit.outbox().into_iter().for_each(|mut outbox| outbox.failed(stream));
        auditor.journal.failed.push((outgoing.stamp, went_offline));
        let listening = self.subscriptions[self.on(stream)].iter().filter(|it| it.is_listening);
        self.user.rare.get_or_insert_default().own_accepted -= listening.count() as i64;
    }

    /// Records whether the server accepted a step that sent a stamp, for measuring the user's
    /// outage.
    pub fn note_send(&mut self, was_accepted: bool, due_us: u64, now_us: u64) {
        if let Some(outage) = &mut self.user.outage {
            if was_accepted { outage.accepted(now_us) } else { outage.refused(due_us) }
        }
    }

    pub fn stop_sending(&mut self, now_us: u64) {
        self.user.outage.iter_mut().for_each(|outage| outage.stop_sending(now_us));
    }

    /// The id of the filter to use for this stream's stamps when they arrive on the connection
    /// `from`. None if the user has no subscription to the stream.
    #[inline]
    pub fn filter(&self, stream: Stream, from: Option<Device>) -> Option<u16> {
        let devices = &self.subscriptions[self.on(stream)];
        devices.get(serving(devices, from).unwrap_or(0)).map(|it| it.filter)
    }

    /// Judges one arrival. This runs for every delivery, so it must be fast. The arrivals of a
    /// batch must be given in the batch's order.
    #[inline]
    pub fn receive(&mut self, auditor: &mut Auditor, arrival: &Arrival) {
        let stamp = &arrival.stamp;
        auditor.last_arrival_us = auditor.last_arrival_us.max(arrival.at_us);
        let places = self.on(stamp.stream);
        let devices = &mut self.subscriptions[places];
        match serving(devices, arrival.from).map(|place| &mut devices[place]) {
            Some(device) if device.is_listening && stamp.sender != self.user.id => {
                device.receive(auditor, &mut self.user, arrival, false);
            }
            _ => self.receive_unusual(auditor, arrival),
        }
    }

    /// Handles a stamp that the user sent itself, or one for which it has no listening device.
    fn receive_unusual(&mut self, auditor: &mut Auditor, arrival: &Arrival) {
        let (places, user) = (self.on(arrival.stamp.stream), &mut self.user);
        let (stamp, devices) = (&arrival.stamp, &mut self.subscriptions[places]);
        let (id, place) = (auditor.audit.id(stamp), serving(devices, arrival.from));
        let (is_own, counts) = (stamp.sender == user.id, arrival.source != Source::Unmatched);
        let sending = user.rare.as_mut().filter(|_| is_own);
        let sending = sending
            .and_then(|rare| rare.sending.get_mut(&(stamp.stream, stamp.device)))
            .filter(|it| place.is_none_or(|place| devices[place].tag == it.tag));
        let is_sender = sending.is_some();
        if arrival.source == Source::Live && sending.is_some_and(|it| it.echo(stamp.number)) {
            auditor.sample(auditor.audit.settings.echo, stamp.due_us, arrival.at_us);
        }

        let due_us = auditor.audit.our_time(id.origin, stamp.due_us);
        let receivers = place.map_or(&devices[..], |place| &devices[place..=place]);
        let is_leak = !is_own && !receivers.iter().any(|it| it.may_get(due_us));
        if let Some(place) = place.filter(|_| !is_leak) {
            let may_repeat = is_sender && !devices[place].receipts.rules.own;
            return devices[place].receive(auditor, user, arrival, may_repeat);
        }
        if !counts {
            return;
        }
        auditor.sight(id);
        if !is_leak {
            auditor.clues().came_by_another_connection |= !is_own;
            return;
        }
        // Many servers remember a user's rooms, and resume sending their messages when it connects
        // again. So after a `disconnect`, any later `listen` excuses the arrival.
        let has_disconnected =
            receivers.iter().filter_map(Subscription::departure).any(|it| it.is_by_disconnect);
        let during =
            if has_disconnected { Some(Asking::EVER) } else { user.asking_at(arrival.at_us) };
        let circumstance =
            if devices.is_empty() { Circumstance::Plain } else { Circumstance::AfterLeaving };
        let example = arrival.example(Fault::Misdelivered, user.id, circumstance);
        user.fault_unless_asking(auditor, (Fault::Misdelivered, stamp), during, |keeps_frame| {
            Example { frame: keeps_frame.then(arrival.frame).flatten(), ..example }
        });
    }

    /// Call it a few times a second in runs where users drop or go offline. It notices waits for
    /// messages that never come, and offline periods that the user has caught up on.
    pub fn look(&mut self, auditor: &mut Auditor, now_us: u64) {
        if let Some(outage) = &mut self.user.outage {
            let listening = || self.subscriptions.iter().filter(|it| it.is_listening);
            let own = self.user.rare.as_ref().map_or(0, |rare| rare.own_accepted);
            match listening().any(|it| it.is(Interruption::Offline) || it.is(Interruption::Paused))
            {
                true => outage.excuse_until(now_us),
                false => outage
                    .look(listening().map(|it| it.accepted(auditor)).sum::<i64>() - own, now_us),
            }
        }
        self.time_catch_ups(auditor);
    }

    fn time_catch_ups(&mut self, auditor: &mut Auditor) {
        let Some(rare) = &mut self.user.rare else { return };
        let is_over = |it: &mut CatchUp| {
            let is_under_way = |device: &Subscription| {
                device.is_waiting_for_news()
                    || device.receipts.is_catching_up_on(it.offline_since_us)
            };
            !self.subscriptions.iter().any(is_under_way)
        };
        for CatchUp { returned_us, last_arrival_us, .. } in rare.catch_ups.extract_if(.., is_over) {
            if let Some((returned_us, last_us)) = returned_us.zip(last_arrival_us) {
                auditor.sample(auditor.audit.settings.catch_up, returned_us, last_us);
            }
        }
    }

    /// Records the figures that are known only once the user is done. In a run that was cut short,
    /// messages due from `in_flight_from_us` on had no time to arrive. Other runs pass `u64::MAX`.
    pub fn finish(&mut self, auditor: &mut Auditor, in_flight_from_us: u64, now_us: u64) {
        for devices in self.subscriptions.chunk_by_mut(|a, b| a.stream == b.stream) {
            let has_any_had_any = devices.iter().any(|it| it.receipts.has_had_any);
            for it in devices {
                let is_missing = it.finish(auditor, &mut self.user, in_flight_from_us);
                if is_missing && has_any_had_any && !it.receipts.has_had_any {
                    let silent = &mut auditor.clues().silent_device;
                    *silent = silent.or(it.device.map(|device| (self.user.id, device)));
                }
            }
        }
        self.time_catch_ups(auditor);
        // If the run ended while the user was asking to join, it might have gone on to listen. So
        // its held faults are not counted.
        if let Some(rare) = self.user.rare.as_mut().filter(|_| self.user.asking.is_empty()) {
            std::mem::take(&mut rare.unexcused).count_all(auditor);
        }
        let longest_us = self.user.outage.take().and_then(|outage| outage.finish(now_us));
        if let Some((latency, longest_us)) = auditor.audit.settings.outage.zip(longest_us) {
            auditor.latencies.record(latency, longest_us);
        }
    }
}

/// Stops timing echoes of what the device has sent so far. Those could now come only as a replay,
/// or late because of the device's own absence.
fn expect_no_echo(device: &Subscription, user: &mut UserState) {
    let Some(rare) = &mut user.rare else { return };
    for via in 0..Stamp::DEVICES {
        let sending = rare.sending.get_mut(&(device.stream, via)).filter(|it| it.tag == device.tag);
        sending.into_iter().for_each(|sending| sending.expect_no_echo());
    }
}
