//! The threads of one machine: starting them, receiving their slices, and waiting for them to end.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::ending::Ending;
use super::shared::Shared;
use super::slice::Slice;
use super::thread::Thread;

pub(crate) struct Threads {
    handles: Vec<JoinHandle<io::Result<()>>>,
    slices: UnboundedReceiver<Slice>,
}

impl Threads {
    pub(crate) fn start(shared: &Arc<Shared>) -> io::Result<Self> {
        let (sender, slices) = unbounded_channel();
        let handles =
            (0..shared.config.threads).map(|index| spawn(index, shared.clone(), sender.clone()));
        let handles = handles.collect::<io::Result<_>>();
        Ok(Self { handles: handles.inspect_err(|_| shared.stop(Ending::Interrupted))?, slices })
    }

    /// None once all have ended.
    pub(crate) async fn next_slice(&mut self) -> Option<Slice> {
        self.slices.recv().await
    }

    pub(crate) fn join(self) -> io::Result<()> {
        self.handles.into_iter().try_for_each(|handle| {
            handle.join().map_err(|_| io::Error::other("an engine thread panicked"))?
        })
    }
}

fn spawn(
    index: usize,
    shared: Arc<Shared>,
    slices: UnboundedSender<Slice>,
) -> io::Result<JoinHandle<io::Result<()>>> {
    /// However one thread ends, the others must not wait for it.
    struct StopOthers(Arc<Shared>);

    impl Drop for StopOthers {
        fn drop(&mut self) {
            self.0.stop(Ending::Interrupted);
        }
    }

    std::thread::Builder::new().name(format!("engine-{index}")).spawn(move || {
        let _guard = StopOthers(shared.clone());
        let mut builder = Builder::new_current_thread();
        if cfg!(not(target_os = "linux")) {
            builder.enable_time();
        }
        let runtime = builder.enable_io().build_local(LocalOptions::default())?;
        let outcome = runtime.block_on(async {
            Rc::new(Thread::new(index, shared)?).run(&slices).await;
            Ok(())
        });
        // A name lookup that hangs must not hold the result back.
        runtime.shutdown_background();
        outcome
    })
}
