//! What the generator does for each message, without the network.

use std::hint::black_box;

use chatstorm_audit::{Arrival, Audit, Auditor, Member, Rules, Settings, Source, Stamp, Stamper};
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Frame, Pattern};
use chatstorm_transport::websocket::Decoder;
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use serde_json::json;

/// The lengths of a message's text: a short line, and a long paste.
const TEXT_BYTES: [usize; 2] = [20, 4000];

/// A chat message whose text ends in a stamp, and whose `type` comes last.
fn message(stamper: &Stamper, text_bytes: usize) -> String {
    let text = "hi all, ".repeat(text_bytes / 8) + &stamper.write(&Stamp::default());
    format!(r#"{{"room":"lobby","from":{{"id":7}},"text":"{text}","type":"message"}}"#)
}

fn stamps(criterion: &mut Criterion) {
    let (stamper, mut group) = (Stamper::new(1), criterion.benchmark_group("stamp"));
    let mut stamp = Stamp::default();
    group.bench_function("write", |bench| {
        bench.iter(|| {
            stamp.number = stamp.number.wrapping_add(1);
            stamper.write(&stamp)
        })
    });
    for size in TEXT_BYTES {
        let message = message(&stamper, size);
        group.bench_function(BenchmarkId::new("find", size), |bench| {
            bench.iter(|| stamper.find(black_box(message.as_bytes()), |it| _ = black_box(it)))
        });
    }
}

/// One message is stamped, and then reaches every listener of a room.
fn audit(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("audit");
    for room in [10, 10_000] {
        let settings = Settings {
            machines: 1,
            threads: 1,
            latencies: 3,
            deliveries: vec![0],
            ..Settings::default()
        };
        let auditor = &mut Auditor::new(Audit::new(settings), 0);
        let mut sender = Member::new(auditor, room);
        let mut listeners = Vec::from_iter((0..room).map(|id| Member::new(auditor, id)));
        for listener in &mut listeners {
            listener.listen(auditor, ("lobby", None), (Rules::default(), None), |_| 0, 0);
        }
        group.throughput(Throughput::Elements(room.into()));
        group.bench_function(BenchmarkId::new("deliver", room), |bench| {
            bench.iter(|| {
                let arrival = Arrival {
                    stamp: sender.stamp(auditor, ("lobby", 0), None, 0, 0).stamp,
                    from: Some(0),
                    source: Source::Live,
                    at_us: 500,
                    is_in_batch: false,
                    text: None,
                    frame: &|| None,
                };
                listeners.iter_mut().for_each(|listener| listener.receive(auditor, &arrival));
                auditor.take_journal(0)
            })
        });
    }
}

fn websocket_frames(criterion: &mut Criterion) {
    const FRAMES: usize = 16;
    let mut group = criterion.benchmark_group("websocket");
    group.throughput(Throughput::Elements(FRAMES as u64));
    for size in TEXT_BYTES {
        let message = message(&Stamper::new(1), size);
        let head = match u16::try_from(message.len()).expect("a small message") {
            length @ ..126 => vec![0x81, length as u8],
            length => [[0x81, 126], length.to_be_bytes()].concat(),
        };
        let read = [&head[..], message.as_bytes()].concat().repeat(FRAMES);
        let mut decoder = Decoder::new(1 << 20, None);
        group.bench_function(BenchmarkId::new("decode", size), |bench| {
            bench.iter(|| {
                let outcome = decoder.feed(black_box(&read), |message| {
                    black_box(message);
                    Ok::<_, Failure>(())
                });
                assert!(outcome.is_ok());
            })
        });
    }
}

fn json_matching(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("json");
    let fields = json!({ "type": "message", "from": { "id": 7 } });
    let pattern = Pattern::new(fields).expect("a pattern");
    for size in TEXT_BYTES {
        let message = message(&Stamper::new(1), size);
        group.bench_function(BenchmarkId::new("match", size), |bench| {
            bench.iter(|| assert!(pattern.matches(&Frame::bare(black_box(message.as_bytes())))))
        });
    }
}

criterion_group!(benches, stamps, audit, websocket_frames, json_matching);
criterion_main!(benches);
