//! Keeping a query's threads out of the way of a fork.
//!
//! Idle threads of tokio wait in a table of the whole process, whose entries lie on their stacks. A
//! forked child reuses those stacks, and then crashes in that table. So for the moment of a fork, the
//! workers are held in a sleep of our own, and the child checks that no thread was anywhere else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

const POLL: Duration = Duration::from_millis(1);

/// How long an idle thread for blocking work lasts, and how long a fork waits for all of those to end.
const KEEP_ALIVE: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(1);

/// Where a runtime's threads are. It has no lock, so a child reads it as it was at the fork.
#[derive(Default)]
pub struct Census {
    /// The runtime's own threads, and callers that wait for it.
    threads: AtomicUsize,
    held: AtomicUsize,
    is_holding: AtomicBool,
}

impl Census {
    /// A runtime whose threads this counts.
    pub fn runtime(self: &Arc<Self>) -> std::io::Result<Runtime> {
        let (starting, stopping) = (self.clone(), self.clone());
        Builder::new_multi_thread()
            .enable_all()
            .thread_keep_alive(KEEP_ALIVE)
            .on_thread_start(move || _ = starting.threads.fetch_add(1, SeqCst))
            .on_thread_stop(move || _ = stopping.threads.fetch_sub(1, SeqCst))
            .build()
    }

    /// Counts this thread while it runs `work`.
    pub fn counting<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Counted<'a>(&'a AtomicUsize);
        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }
        self.threads.fetch_add(1, SeqCst);
        let _counted = Counted(&self.threads);
        work()
    }

    /// Holds the workers of `runtime` until [`Self::release`], and waits a while for its other threads.
    pub fn hold(self: &Arc<Self>, runtime: &Runtime) {
        self.is_holding.store(true, SeqCst);
        for _ in 0..runtime.metrics().num_workers() {
            let census = self.clone();
            runtime.spawn(async move {
                census.held.fetch_add(1, SeqCst);
                while census.is_holding.load(SeqCst) {
                    sleep(POLL);
                }
                census.held.fetch_sub(1, SeqCst);
            });
        }
        let start = Instant::now();
        while !self.are_all_held() && start.elapsed() < PATIENCE {
            sleep(POLL);
        }
    }

    pub fn release(&self) {
        self.is_holding.store(false, SeqCst);
    }

    pub fn are_all_held(&self) -> bool {
        self.held.load(SeqCst) == self.threads.load(SeqCst)
    }
}
