//! WebSocket frames, the terms of compression, and HTTP heads and bodies.

use std::io::{Read, Write};
use std::net::TcpListener;

use chatstorm_core::failure::Failure;
use chatstorm_transport::events::{self, BodyDecoder};
use chatstorm_transport::websocket::{self, Decoder, Deflate};
use chatstorm_transport::{Address, Dialer};
use hyper::HeaderMap;

use crate::mutate::{Cost, fuzz};

const MAX_BYTES: u64 = 4096;

#[test]
fn websocket_frames() {
    let terms = ["permessage-deflate", "permessage-deflate; server_no_context_takeover"];
    let terms = terms.map(|answer| Deflate::agreed(answer).unwrap());
    let zeros = terms[0].compress(&[0; MAX_BYTES as usize]).unwrap();
    let good = [
        b"\x01\x02a\xc3\x89\x01p\x80\x02\xa9b\x82\x00\x8a\x00\x88\x04\x03\xf3no".to_vec(),
        [&b"\x81\x7e\x00\x7e"[..], &[b'x'; 126], b"\x82\x7f\0\0\0\0\0\0\0\x01y"].concat(),
        b"\x41\x03\xf2\x48\xcd\x80\x04\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00".to_vec(),
        b"\xc1\x08\xf3\x48\xcd\xc9\xc9\x07\x00\x00\xc1\x0b\x00\x05\x00\xfa\xffHello\x00".to_vec(),
        [&[0xc2, zeros.len() as u8][..], &zeros].concat(),
    ];
    fuzz(Cost::Small, &good, |input| {
        for deflate in [None, Some(terms[0]), Some(terms[1])] {
            input.in_any_pieces(|pieces| {
                let (mut decoder, mut messages) = (Decoder::new(MAX_BYTES, deflate), Vec::new());
                let outcome = pieces.iter().try_for_each(|piece| {
                    decoder.feed(piece, |message| {
                        messages.push(format!("{message:?}"));
                        Ok::<_, Failure>(())
                    })
                });
                (messages, outcome)
            });
        }
    });
}

#[test]
fn terms_of_compression() {
    let good = [
        "permessage-deflate; server_no_context_takeover; client_no_context_takeover",
        "permessage-deflate; server_max_window_bits=10; client_max_window_bits=\"9\"",
    ];
    fuzz(Cost::Small, &good, |input| {
        let Some(payload) = Deflate::agreed(&input.text()).and_then(|it| it.compress(&input.bytes))
        else {
            return;
        };
        let mut inflated = Vec::with_capacity(input.bytes.len() + 1);
        let whole = [&payload[..], b"\0\0\xff\xff"].concat();
        let flush = flate2::FlushDecompress::Sync;
        flate2::Decompress::new(false).decompress_vec(&whole, &mut inflated, flush).unwrap();
        assert_eq!(inflated, input.bytes);
    });
}

#[test]
fn chunked_bodies() {
    fuzz(Cost::Small, &["2;ext=ab\r\nhi\r\n0B\r\n\r\n0\r\n there\r\n0\r\n\r\n"], |input| {
        input.in_any_pieces(|pieces| {
            let mut decoder = BodyDecoder::ChunkSize { size: None, is_past_digits: false };
            let mut body = Vec::new();
            let mut keep = |part: &[u8]| {
                body.extend_from_slice(part);
                Ok(())
            };
            let outcome = pieces.iter().try_for_each(|piece| decoder.feed(piece, &mut keep));
            (body, outcome)
        });
    });
}

#[test]
fn http_heads() {
    let good = [
        "HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: x\r\nSet-Cookie: a=b\r\n\r\n",
        "HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 4\r\n\r\nwhy?",
        "HTTP/1.1 302 Found\r\nLocation: /x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n",
    ];
    let (listener, dialer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Dialer::default());
    let address = Address::resolve(None, &format!("http://{}", listener.local_addr().unwrap()));
    let (address, runtime) = (address.unwrap(), tokio::runtime::LocalRuntime::new().unwrap());
    fuzz(Cost::Large, &good, |input| {
        runtime.block_on(async {
            let (mut stream, _) = dialer.dial(&address).await.unwrap();
            let (mut server, _) = listener.accept().unwrap();
            server.write_all(&input.bytes).unwrap();
            server.shutdown(std::net::Shutdown::Write).unwrap();
            if input.origin == 3 {
                let _ =
                    events::open(&mut stream, &address, HeaderMap::new(), std::future::pending())
                        .await;
            } else {
                let upgrade =
                    websocket::upgrade(&mut stream, &address, HeaderMap::new(), vec![], true);
                assert!(upgrade.await.is_err(), "nothing here answers our key");
            }
            // Closing with the request unread resets the connection, which frees its port at once.
            server.read_exact(&mut [0]).unwrap();
        });
    });
}
