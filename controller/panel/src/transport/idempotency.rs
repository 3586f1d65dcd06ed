//! When an `Idempotency-Key` is used again. The panel answers a repeated key with its first reply, and does nothing.
//!
//! A write that sets state, such as a split, never repeats a key. Its resend is meant to overwrite whatever landed
//! late, and that may be a write by an earlier process, of which this one knows nothing. A replay would report success
//! and leave the other write in force.
//!
//! Only a write that makes something, and so could make it twice, comes here. It repeats its key only while it has had
//! no answer and no other write to that object can land after it.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

/// Longer than the longest wait between retries.
const KEPT_FOR: Duration = Duration::from_mins(15);

/// The writes that have had no answer, by the object that they change.
#[derive(Debug, Default)]
pub(super) struct Unanswered(Mutex<HashMap<String, Vec<Write>>>);

#[derive(Debug)]
struct Write {
    fingerprint: u64,
    key: Uuid,
    first_sent: Instant,
    /// How many of its attempts have had no answer.
    attempts: u32,
    may_repeat: bool,
}

impl Unanswered {
    /// The key for a write that is about to be sent.
    pub fn key(&self, object: &str, request: impl Hash, now: Instant) -> Uuid {
        let mut objects = self.0.lock();
        objects.retain(|_, writes| {
            writes.retain(|write| write.attempts > 0 && now.duration_since(write.first_sent) < KEPT_FOR);
            !writes.is_empty()
        });
        let fingerprint = objects.hasher().hash_one(request);
        let writes = objects.entry(object.to_owned()).or_default();
        if let [only] = writes.as_mut_slice()
            && only.may_repeat
            && only.fingerprint == fingerprint
        {
            only.attempts += 1;
            return only.key;
        }
        let (key, may_repeat) = (Uuid::new_v4(), writes.is_empty());
        for earlier in writes.iter_mut() {
            earlier.may_repeat = false;
        }
        writes.push(Write { fingerprint, key, first_sent: now, attempts: 1, may_repeat });
        key
    }

    /// The panel answered one attempt. Earlier attempts with that key may still land.
    pub fn answered(&self, object: &str, key: Uuid) {
        for write in self.0.lock().get_mut(object).into_iter().flatten().filter(|write| write.key == key) {
            write.attempts = write.attempts.saturating_sub(1);
            write.may_repeat = false;
        }
    }

    /// The object has been read or otherwise changed, so the next write to it is a new one.
    pub fn supersede(&self, object: &str) {
        for write in self.0.lock().get_mut(object).into_iter().flatten() {
            write.may_repeat = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unanswered_write_repeats_its_key_for_a_while_whatever_happens_to_other_objects() {
        let (keys, now) = (Unanswered::default(), Instant::now());
        let first = keys.key("web", "a", now);
        assert_ne!(keys.key("other", "a", now), first);
        keys.supersede("other");
        assert_eq!(keys.key("web", "a", now + KEPT_FOR / 2), first);
        assert_ne!(keys.key("web", "a", now + KEPT_FOR), first);
    }

    #[test]
    fn an_answer_or_a_read_ends_the_use_of_a_key() {
        let (keys, now) = (Unanswered::default(), Instant::now());
        let first = keys.key("web", "a", now);
        keys.answered("web", first);
        let second = keys.key("web", "a", now);
        assert_ne!(second, first);
        assert_eq!(keys.key("web", "a", now), second);
        keys.supersede("web");
        assert_ne!(keys.key("web", "a", now), second);
    }

    #[test]
    fn no_key_is_repeated_while_another_write_may_land_after_it() {
        let (keys, now) = (Unanswered::default(), Instant::now());
        let mut seen = vec![keys.key("web", "a", now)];
        for (request, is_answered) in [("b", false), ("b", true), ("a", false), ("a", false), ("c", true), ("c", false)]
        {
            let key = keys.key("web", request, now);
            assert!(!seen.contains(&key), "{request}");
            if is_answered {
                keys.answered("web", key);
            }
            seen.push(key);
        }
    }
}
