//! Bounds the bytes of the reviews that are being read and judged, in all and for each namespace.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::MAX_BYTES;
use crate::keyed::Keyed;

/// Twice the largest review, so that no one namespace can take it all.
const TOTAL_BYTES: usize = 2 * MAX_BYTES;
/// A review that is larger than this takes its namespace's whole share, and so is judged alone.
const NAMESPACE_BYTES: usize = 2 << 20;
/// Any review counts as at least this, which bounds their number too.
const LEAST_BYTES: usize = 32 << 10;
/// Of one namespace, waiting or being judged. One that waits holds only its connection's buffers.
const MAX_REVIEWS: usize = 256;

pub(super) struct Capacity {
    total: Arc<Semaphore>,
    namespaces: Keyed<Semaphore>,
}

/// Dropping it gives the bytes back.
pub(super) struct Reservation {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Default for Capacity {
    fn default() -> Self {
        Self { total: Arc::new(Semaphore::new(TOTAL_BYTES)), namespaces: Keyed::default() }
    }
}

impl Capacity {
    /// Waits for room. Absent if the namespace has too many reviews waiting already.
    pub async fn reserve(&self, namespace: &str, bytes: usize) -> Option<Reservation> {
        let share = self.namespaces.get(namespace, || Semaphore::new(NAMESPACE_BYTES));
        if Arc::strong_count(&share) > MAX_REVIEWS {
            return None;
        }
        let permits = |most| u32::try_from(bytes.clamp(LEAST_BYTES, most)).ok();
        // The share is taken first, so that a flood waits in its own queue and not in everybody's.
        let own = share.acquire_many_owned(permits(NAMESPACE_BYTES)?).await.ok()?;
        let common = self.total.clone().acquire_many_owned(permits(MAX_BYTES)?).await.ok()?;
        Some(Reservation { _permits: [own, common] })
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_flood_waits_and_then_is_shed_while_another_namespace_gets_room_at_once() {
        let capacity = Capacity::default();
        let first = capacity.reserve("flood", MAX_BYTES).await.unwrap();
        let mut waiting: Vec<_> = (1..MAX_REVIEWS).map(|_| Box::pin(capacity.reserve("flood", MAX_BYTES))).collect();
        for review in &mut waiting {
            assert!(poll!(review).is_pending());
        }
        assert!(matches!(capacity.reserve("flood", 1).now_or_never(), Some(None)));
        assert!(matches!(capacity.reserve("other", MAX_BYTES).now_or_never(), Some(Some(_))));

        drop(first);
        assert!(waiting.remove(0).await.is_some());
    }

    #[tokio::test]
    async fn all_namespaces_together_stay_within_the_total() {
        let capacity = Capacity::default();
        let held: Vec<_> =
            (0..100).filter_map(|namespace| capacity.reserve(&namespace.to_string(), 1 << 20).now_or_never()).collect();
        assert_eq!(held.len(), TOTAL_BYTES >> 20);
    }
}
