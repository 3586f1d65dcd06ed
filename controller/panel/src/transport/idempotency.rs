//! Idempotency keys. The panel replays its first reply to a repeated key, so one is reused only when no reply came.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

/// Longer than the longest wait between retries.
const KEPT_FOR: Duration = Duration::from_mins(15);

/// The last write to each object, while it has had no reply.
///
/// Only the last one counts. After writes A and B, A's old key would replay a success and leave B in force.
#[derive(Debug, Default)]
pub(super) struct Unanswered(Mutex<HashMap<String, Write>>);

#[derive(Debug)]
struct Write {
    fingerprint: u64,
    key: Uuid,
    first_sent: Instant,
}

impl Unanswered {
    /// The key for a write that is about to be sent.
    pub fn key(&self, object: &str, request: impl Hash) -> Uuid {
        let mut writes = self.0.lock();
        writes.retain(|_, write| write.first_sent.elapsed() < KEPT_FOR);
        let fingerprint = writes.hasher().hash_one(request);
        if let Some(write) = writes.get(object).filter(|write| write.fingerprint == fingerprint) {
            return write.key;
        }
        let key = Uuid::new_v4();
        writes.insert(object.into(), Write { fingerprint, key, first_sent: Instant::now() });
        key
    }

    pub fn settle(&self, object: &str) {
        self.0.lock().remove(object);
    }
}
