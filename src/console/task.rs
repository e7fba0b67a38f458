//! Work that may block, kept off the thread that draws.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use tokio::sync::Notify;

/// Tells the event loop that there is something new.
pub type Waker = Arc<Notify>;

/// Dropping it drops whatever it has yet to say, so a closed page never hears from its old work.
pub struct Task<T>(Receiver<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(waker: &Waker, work: impl FnOnce(&dyn Fn(T)) + Send + 'static) -> Self {
        let (waker, (sender, receiver)) = (waker.clone(), channel());
        std::thread::spawn(move || {
            work(&|message| {
                if sender.send(message).is_ok() {
                    waker.notify_one();
                }
            });
        });
        Self(receiver)
    }

    pub fn next(&self) -> Option<T> {
        self.0.try_recv().ok()
    }
}
