//! Runs jobs on as many threads as a jobserver allows.

use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError, mpsc};
use std::thread;

use jobserver::Client;

use crate::Error;

/// Calls `work` on every item, and starts no more after a failure. Of several failures it returns
/// the earliest item's. The `jobserver` of an enclosing build keeps that build within its limit.
pub(super) fn try_for_each<T: Send + Sync>(
    items: &[T],
    threads: NonZero<usize>,
    jobserver: Option<Client>,
    work: impl Fn(&T) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let next = AtomicUsize::new(0);
    let failures: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let drain = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            if let Err(error) = work(item) {
                next.store(items.len(), Ordering::Relaxed);
                failures[index].get_or_init(|| error);
            }
        }
    };

    // This thread works on the token that the process was started with. Each other thread waits
    // for a token of its own, or for the end of the work, which drops the sender.
    let others = threads.get().min(items.len()).saturating_sub(1);
    let (sender, tokens) = mpsc::channel();
    let tokens = Mutex::new(tokens);
    let requests = jobserver
        .map_or_else(|| Client::new(others), Ok)
        .and_then(|client| client.into_helper_thread(move |token| drop(sender.send(token))))
        .map_err(Error::io("start", Path::new("the compiler threads")))?;
    thread::scope(|scope| {
        for _ in 0..others {
            requests.request_token();
            scope.spawn(|| {
                let token = tokens.lock().unwrap_or_else(PoisonError::into_inner).recv();
                if let Ok(Ok(_held)) = token {
                    drain();
                }
            });
        }
        drain();
        drop(requests);
    });
    failures.into_iter().find_map(OnceLock::into_inner).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    const FOUR: NonZero<usize> = NonZero::new(4).unwrap();

    #[test]
    fn all_threads_work_at_once() {
        let (barrier, done) = (Barrier::new(4), AtomicUsize::new(0));
        let meet = |_: &()| {
            barrier.wait();
            done.fetch_add(1, Ordering::Relaxed);
            Ok(())
        };
        try_for_each(&[(); 8], FOUR, None, meet).unwrap();
        assert_eq!(done.into_inner(), 8);
    }

    #[test]
    fn a_jobserver_without_tokens_leaves_one_thread_which_stops_at_a_failure() {
        let (caller, seen) = (thread::current().id(), Mutex::new(Vec::new()));
        let result = try_for_each(&[1, 2, 3, 4], FOUR, Client::new(0).ok(), |&item| {
            seen.lock().unwrap().push((item, thread::current().id()));
            if item == 2 { Err(Error::NothingToBuild("two".into())) } else { Ok(()) }
        });
        std::assert_matches!(result, Err(Error::NothingToBuild(_)));
        assert_eq!(seen.into_inner().unwrap(), [(1, caller), (2, caller)]);
    }
}
