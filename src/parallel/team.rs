//! Threads that stay awake between the short stages of a tree.
//!
//! A tree has some thirty stages, and waking a pool's threads for each can take as long as the work. A
//! team's threads wait for the next stage by spinning, for a moment. Each also takes the same part of
//! every stage first, so a page stays in one core's cache.

use std::any::Any;
use std::cell::Cell;
use std::mem::{ManuallyDrop, transmute};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::Yield;

/// A thread that has had no work for this long goes back to its pool.
const PATIENCE: Duration = Duration::from_micros(500);

/// So does one that has helped for this long, since other work in the pool may be waiting for it.
const LONGEST_STAY: Duration = Duration::from_millis(100);

/// After so many spins, a thread looks for the pool's own work, and lets other threads run.
const SPINS: usize = 32;

thread_local! {
    /// The team that this thread leads, while it is outside any stage.
    static LED: Cell<Option<Arc<Shared>>> = const { Cell::new(None) };
    /// The address of the team that this thread leads or helps.
    static TEAM: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The threads of the pool in which it was made, for work that has that pool to itself.
pub(crate) struct Team(Arc<Shared>);

struct Shared {
    stage: RwLock<Option<Arc<Stage>>>,
    /// The number of stages so far.
    stages: OwnLine<AtomicUsize>,
    /// By thread, whether it helps or has been asked to.
    is_called: Vec<AtomicBool>,
    has_ended: AtomicBool,
}

/// Numbered tasks, in a consecutive share for each thread.
struct Stage {
    /// It is only called for a task that has been claimed, and the leader waits for all of those.
    task: &'static (dyn Fn(usize) + Sync),
    /// The next task of each share, and the share's end.
    shares: Vec<OwnLine<(AtomicUsize, usize)>>,
    unfinished: OwnLine<AtomicUsize>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A value that shares its cache line with no other.
#[repr(align(128))]
struct OwnLine<T>(T);

impl Team {
    pub fn new() -> Self {
        Self(Arc::new(Shared {
            stage: RwLock::default(),
            stages: OwnLine(AtomicUsize::new(0)),
            is_called: (0..super::threads()).map(|_| AtomicBool::new(false)).collect(),
            has_ended: AtomicBool::new(false),
        }))
    }

    /// Runs `work`, in which this thread's calls of [`map`](super::map) are stages of the team.
    pub fn lead<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_its_pool = rayon::current_thread_index().is_some()
            && rayon::current_num_threads() == self.0.is_called.len();
        let _before = Role::take(&self.0, is_its_pool.then(|| self.0.clone()));
        work()
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.0.has_ended.store(true, Relaxed);
    }
}

/// What a thread was before it took another role, which it is again once this is dropped.
struct Role(Option<Arc<Shared>>, Option<usize>);

impl Role {
    fn take(team: &Shared, led: Option<Arc<Shared>>) -> Self {
        Self(LED.replace(led), TEAM.replace(Some(team.address())))
    }
}

impl Drop for Role {
    fn drop(&mut self) {
        LED.set(self.0.take());
        TEAM.set(self.1);
    }
}

/// Whether this thread leads a team, and is outside any stage.
pub(super) fn is_led() -> bool {
    let led = LED.take();
    let is_led = led.is_some();
    LED.set(led);
    is_led
}

/// `f` of each item as a stage of the team that this thread leads, or else the items.
pub(super) fn map<T: Send, U: Send>(
    items: Vec<T>,
    f: &(impl Fn(T) -> U + Sync),
) -> Result<Vec<U>, Vec<T>> {
    let Some(team) = LED.take() else { return Err(items) };
    let _before = Role(Some(team.clone()), TEAM.get());
    let (count, mut items) = (items.len(), ManuallyDrop::new(items));
    let mut results = Vec::<U>::with_capacity(count);
    let (from, to) = (AtomicPtr::new(items.as_mut_ptr()), AtomicPtr::new(results.as_mut_ptr()));
    // SAFETY: each number below `count` is given once, so each item is moved out once and each place is
    // written once. After a panic, the vectors are left as if they were empty.
    team.run(count, &|at| unsafe {
        to.load(Relaxed).add(at).write(f(from.load(Relaxed).add(at).read()))
    });
    // SAFETY: every item has been moved out, and every result written.
    unsafe {
        items.set_len(0);
        results.set_len(count);
    }
    drop(ManuallyDrop::into_inner(items));
    Ok(results)
}

impl Shared {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Calls `task` with each number below `count`, on this thread and on those that help.
    fn run(self: &Arc<Self>, count: usize, task: &(dyn Fn(usize) + Sync)) {
        let (threads, own) = (self.is_called.len(), rayon::current_thread_index().unwrap_or(0));
        let start = |share: usize| share * count / threads;
        let stage = Arc::new(Stage {
            // SAFETY: this returns only after every task has, and no task can be claimed after that.
            task: unsafe {
                transmute::<&(dyn Fn(usize) + Sync), &'static (dyn Fn(usize) + Sync)>(task)
            },
            shares: (0..threads).map(|it| OwnLine((start(it).into(), start(it + 1)))).collect(),
            unfinished: OwnLine(count.into()),
            panic: Mutex::default(),
        });
        *self.stage.write().unwrap_or_else(PoisonError::into_inner) = Some(stage.clone());
        self.stages.0.fetch_add(1, Release);
        self.call_the_absent(own);
        stage.work(own);
        while stage.unfinished.0.load(Acquire) > 0 {
            wait(|| stage.unfinished.0.load(Relaxed) == 0);
        }
        if let Some(panic) = stage.panic.lock().unwrap_or_else(PoisonError::into_inner).take() {
            resume_unwind(panic);
        }
    }

    fn call_the_absent(self: &Arc<Self>, leader: usize) {
        self.is_called[leader].store(false, Relaxed);
        let others = self.is_called.iter().enumerate().filter(|&(thread, _)| thread != leader);
        if others.filter(|(_, it)| !it.load(Relaxed) && !it.swap(true, Relaxed)).count() > 0 {
            let team = self.clone();
            rayon::spawn_broadcast(move |thread| team.help(thread.index()));
        }
    }

    /// Works on each stage, until none has come for a while.
    fn help(&self, thread: usize) {
        match TEAM.get() {
            Some(team) if team == self.address() => return,
            Some(_) => {}
            None => {
                let (_before, came) = (Role::take(self, None), Instant::now());
                let (mut seen, mut busy) = (0, came);
                while !self.has_ended.load(Relaxed)
                    && busy.elapsed() < PATIENCE
                    && busy - came < LONGEST_STAY
                {
                    let stages = self.stages.0.load(Acquire);
                    if stages != seen {
                        let stage =
                            self.stage.read().unwrap_or_else(PoisonError::into_inner).clone();
                        stage.inspect(|stage| stage.work(thread));
                        (seen, busy) = (stages, Instant::now());
                    } else if wait(|| self.stages.0.load(Relaxed) != seen) {
                        busy = Instant::now();
                    }
                }
            }
        }
        self.is_called[thread].store(false, Relaxed);
    }
}

impl Stage {
    /// Takes the tasks of the share of `thread`, and then any that the others have left.
    fn work(&self, thread: usize) {
        let (earlier, later) = self.shares.split_at(thread);
        let mut finished = 0;
        for OwnLine((next, end)) in later.iter().chain(earlier) {
            let claim = || (next.load(Relaxed) < *end).then(|| next.fetch_add(1, Relaxed));
            while let Some(task) = claim().filter(|task| task < end) {
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.task)(task))) {
                    *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
                }
                finished += 1;
            }
        }
        if finished > 0 {
            self.unfinished.0.fetch_sub(finished, Release);
        }
    }
}

/// Spins for a moment, unless `is_over`. It says whether it then did some of the pool's own work, such as
/// half of a large task.
fn wait(is_over: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS {
        if is_over() {
            return false;
        }
        std::hint::spin_loop();
    }
    let has_worked = rayon::yield_now() == Some(Yield::Executed);
    if !has_worked {
        std::thread::yield_now();
    }
    has_worked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::{self, Pool};

    fn led<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        Pool::new(4).unwrap().install(|| Ok(Team::new().lead(work))).unwrap()
    }

    #[test]
    fn stages_give_each_result_in_order_with_pauses_and_nested_work() {
        led(|| {
            for count in (0..300).map(|stage| stage % 40) {
                let items = (0..count).map(|item| item.to_string());
                let found = parallel::map(items, usize::MAX, |item| {
                    std::thread::sleep(PATIENCE * u32::from(item == "38") * 2);
                    parallel::map([item.clone(), item], usize::MAX, |half| half).concat()
                });
                assert_eq!(found, Vec::from_iter((0..count).map(|item| format!("{item}{item}"))));
            }
        });
    }

    #[test]
    fn other_threads_take_part_however_busy_the_machine_is() {
        let (by_others, start) = (AtomicUsize::new(0), Instant::now());
        led(|| {
            let leader = std::thread::current().id();
            while by_others.load(Relaxed) == 0 {
                assert!(start.elapsed() < Duration::from_secs(60), "the leader works alone");
                parallel::map(0..8, usize::MAX, |_| {
                    by_others.fetch_add((std::thread::current().id() != leader).into(), Relaxed);
                    std::thread::sleep(PATIENCE);
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_leader_and_the_team_goes_on() {
        led(|| {
            let panics = || parallel::map(0..9, usize::MAX, |item| assert_ne!(item, 7));
            assert!(catch_unwind(panics).is_err());
            assert_eq!(parallel::map(0..3, usize::MAX, |item| item), [0, 1, 2]);
        });
    }
}
