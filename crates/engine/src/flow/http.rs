//! HTTP steps: `get`, `post` and the other methods.

use std::pin::pin;

use bytes::Bytes;

use super::client::HttpRequest;
use super::{Flow, Outcome, redirect};
use crate::user::Route;
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::Frame;
use chatstorm_scenario::step::{Http, Step};

impl Flow {
    pub(super) async fn http(&mut self, step: &Step, http: &Http) -> Outcome {
        // The body comes first: it may wait for a file, and a stamp in the URL must not.
        let (body, text, content_type) = self.client().body(&http.body).await?;
        let address = self.client().address(&http.url)?;
        let headers = self.client().headers(&http.headers, &address, &address)?;
        self.announce(
            step,
            None,
            if text.is_empty() { address.path_and_query().as_bytes() } else { &text },
        );

        let (user, reply) = (&self.user, &http.reply);
        let thread = &*user.thread;
        let keep_body = http.audit.is_some()
            || reply.check.is_some()
            || !reply.save.is_empty()
            || self.locals.probe_word.is_some();
        let exchange = async {
            let request = HttpRequest { method: http.method.clone(), headers, body, content_type };
            let response = self.client().request(&address, request, keep_body).await?;
            if !redirect::is_to_follow(http, &response) {
                return Ok(response);
            }
            Box::pin(self.client().follow(
                http,
                &address,
                (text, content_type),
                response,
                keep_body,
            ))
            .await
        };
        // Pinned here, so that this large future is not copied about.
        let response =
            thread.timer().within(self.outgoing_us.1 + http.timeout_us, pin!(exchange)).await;
        let what = || format!("{} {}", http.method, address.url.path());
        let Some(response) = response else {
            let latency = reply.latency.map(|latency| (latency, self.outgoing_us.0));
            return Err(self.time_out(
                latency,
                format!("{}: no whole reply", what()),
                http.timeout_us,
            ));
        };
        let (response, at_us) = (response?, thread.clock.now_us());

        let status = response.status;
        if if http.statuses.is_empty() { status >= 400 } else { !http.statuses.contains(&status) } {
            let body = excerpt(&response.body().unwrap_or_default());
            let words = format!("{} was answered with {status} {body}", what());
            return Err(Failure::new(ErrorKind::Status, words.trim_end()).with_code(status).into());
        }
        let body = if keep_body { response.body()? } else { Bytes::new() };
        let frame = Frame::bare(&body);
        if let Some(source) = http.audit {
            user.receive(&frame, Route { from: http.on, is_reply: true, source, at_us });
        }
        if user.group.connections == user.group.polling_devices.len() as u64 {
            self.connect_permit = None;
        }
        self.accept(
            reply,
            &frame,
            Some((&response.headers, &address.url)),
            self.outgoing_us.0,
            at_us,
        )
    }
}
