//! Reads a request's body in two steps: enough to know whose it is, and the rest once there is room for it.

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use futures::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::{
    review::{Problem, Unjudged},
    scanner::Scanner,
};

/// The API server takes 3 MiB in a request, and the review of an update holds two objects.
pub(super) const MAX_BYTES: usize = 8 << 20;
/// A body that is refused is read on but not kept, since a sender that is cut off in mid-request never sees the answer.
const MAX_DISCARDED_BYTES: usize = 64 << 20;
/// The API server writes the uid and the namespace before the objects, well within this.
const HEAD_BYTES: usize = 4 << 10;

pub(super) struct Incoming {
    chunks: BodyDataStream,
    deadline: Instant,
    /// Absent if the sender has not said.
    length: Option<usize>,
    /// What has arrived, of which `scanner` has seen the first `scanned`.
    bytes: Vec<u8>,
    scanner: Scanner,
    scanned: usize,
    is_broken: bool,
}

impl Incoming {
    pub async fn open(body: Body, deadline: Instant) -> Self {
        let length = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
        let (chunks, scanner) = (body.into_data_stream(), Scanner::default());
        let mut own = Self { chunks, deadline, length, bytes: Vec::new(), scanner, scanned: 0, is_broken: false };
        while !own.scanner.is_done() && own.scanned < HEAD_BYTES {
            let Some(chunk) = own.next_chunk().await else {
                own.length = Some(own.bytes.len());
                break;
            };
            own.bytes.extend_from_slice(&chunk);
            let head = own.bytes.len().min(HEAD_BYTES);
            own.scanner.feed(&own.bytes[own.scanned..head]);
            own.scanned = head;
        }
        own
    }

    pub fn uid(&self) -> Option<String> {
        self.scanner.uid.clone()
    }

    /// Empty if the start of the body names none.
    pub fn namespace(&self) -> String {
        self.scanner.namespace.clone().unwrap_or_default()
    }

    /// The most that [`Self::read`] will hold.
    pub fn size(&self) -> usize {
        self.length.unwrap_or(MAX_BYTES).min(MAX_BYTES)
    }

    pub async fn read(mut self) -> Result<Vec<u8>, Unjudged> {
        if self.length.is_some_and(|length| length > MAX_BYTES) {
            return Err(self.refuse(Problem::TooLarge).await);
        }
        self.bytes.reserve_exact(self.length.unwrap_or(0).saturating_sub(self.bytes.len()));
        while let Some(chunk) = self.next_chunk().await {
            self.bytes.extend_from_slice(&chunk);
            if self.bytes.len() > MAX_BYTES {
                return Err(self.refuse(Problem::TooLarge).await);
            }
        }
        if self.is_broken { Err(self.refuse(Problem::Incomplete).await) } else { Ok(self.bytes) }
    }

    /// Discards the rest of the body, and finds the uid on the way if it is still to come.
    pub async fn refuse(mut self, problem: Problem) -> Unjudged {
        self.scanner.feed(&std::mem::take(&mut self.bytes)[self.scanned..]);
        let mut discarded = 0;
        while discarded < MAX_DISCARDED_BYTES
            && let Some(chunk) = self.next_chunk().await
        {
            discarded += chunk.len();
            if self.scanner.uid.is_none() {
                self.scanner.feed(&chunk);
            }
        }
        Unjudged { uid: self.scanner.uid, problem }
    }

    /// Absent at the end of the body, and once it has failed or is late.
    async fn next_chunk(&mut self) -> Option<Bytes> {
        if self.is_broken {
            return None;
        }
        match timeout_at(self.deadline, self.chunks.next()).await {
            Ok(Some(Ok(chunk))) => Some(chunk),
            Ok(None) => None,
            Ok(Some(Err(_))) | Err(_) => {
                self.is_broken = true;
                None
            }
        }
    }
}
