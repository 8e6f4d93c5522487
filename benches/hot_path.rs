//! What each frame and each send costs, without the kernel.

use std::cell::RefMut;
use std::hint::black_box;

use chatstorm::frame::{Frame, JsonPath, json};
use chatstorm::measure::{Ledger, Member, Stamp, Stamper};
use chatstorm::scenario::template::{Input, Names, Rendered, Scope};
use chatstorm::scenario::yaml;
use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use minijinja::Value;
use rand::rngs::Xoshiro256PlusPlus;

const STAMP: Stamp<u64> = Stamp { stream: 0, number: 7, sender: 3, back: 1, due_us: 1_234_567 };
const MESSAGES: usize = 10_000;

fn stamp_search(c: &mut Criterion) {
    let stamper = Stamper::new(1);
    let mut group = c.benchmark_group("stamp search");
    for size in [100, 1000, 1_000_000] {
        let words = "the lazy dog dozes ".chars().cycle().take(size - 59).collect::<String>();
        let frame = format!(r#"{{"text":"{words}{}"}}"#, stamper.write(&STAMP));
        group.throughput(Throughput::Bytes(frame.len() as u64));
        group.bench_with_input(BenchmarkId::from_parameter(size), frame.as_bytes(), |b, frame| {
            b.iter(|| stamper.find(black_box(frame), |stamp| _ = black_box(stamp)));
        });
    }
}

/// A listener, and the stamps of 100 senders in the order in which they were sent.
fn room() -> (Member, Vec<Stamp>) {
    let (ledger, mut listener) = (Ledger::new(1), Member::new(1000));
    let stream = ledger.streams("lobby").start;
    listener.listen(&ledger, stream, 0);
    let mut senders: Vec<Member> = (0..100).map(Member::new).collect();
    (listener, (0..MESSAGES).map(|n| senders[n % 100].publish(&ledger, stream, 0).0).collect())
}

fn audit(c: &mut Criterion) {
    type Mistreat = fn(&mut Vec<Stamp>);
    let servers: [(&str, Mistreat); 3] = [
        ("in order", |_| {}),
        ("1% lost", |stamps| stamps.retain(|stamp| stamp.number % 101 != 0)),
        ("senders interleaved", |stamps| stamps.chunks_mut(8).for_each(<[Stamp]>::reverse)),
    ];
    let mut group = c.benchmark_group("audit");
    group.throughput(Throughput::Elements(MESSAGES as u64));
    for (name, mistreat) in servers {
        let arrange = || {
            let (listener, mut stamps) = room();
            mistreat(&mut stamps);
            (listener, stamps)
        };
        let receive = |(listener, stamps): &mut (Member, Vec<Stamp>)| {
            stamps.iter().for_each(|stamp| _ = black_box(listener.receive(stamp)));
        };
        group.bench_function(name, |b| b.iter_batched_ref(arrange, receive, BatchSize::LargeInput));
    }
}

struct Sender(Stamper);

impl Scope for Sender {
    fn input(&self, _: &Input) -> Option<Value> {
        Some("room-12".into())
    }

    fn stamp(&self, _: &str, _: &str) -> Rendered<Value> {
        Ok(self.0.write(&STAMP).into())
    }

    fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>> {
        None
    }
}

fn templates(c: &mut Criterion) {
    let (mut names, sender) = (Names::default(), Sender(Stamper::new(1)));
    names.define("room", Input::Saved(0));
    let mut group = c.benchmark_group("template");
    for (name, source) in [
        ("constant", "{ type: say, text: hello }"),
        ("stamp", r#"{ type: say, text: "hello {{ stamp('lobby') }}" }"#),
        (
            "saved values",
            r#"{ type: say, room: "{{ room }}", text: "{{ room | upper }} {{ stamp(room) }}" }"#,
        ),
    ] {
        let template = names.template(&yaml::parse(source).unwrap()).unwrap();
        group.bench_function(name, |b| b.iter(|| template.text(black_box(&sender)).unwrap()));
    }
}

fn counter(c: &mut Criterion) {
    let path = JsonPath::parse("$.total").unwrap();
    let frame = br#"{"type":"poll","poll":1,"room":0,"counts":[251,249,260,240],"total":1000}"#;
    c.bench_function("counter in a frame", |b| {
        b.iter(|| json::count(&path.select(Frame::bare(black_box(frame)).json().unwrap())[0]));
    });
}

criterion_group!(benches, stamp_search, audit, templates, counter);
criterion_main!(benches);
