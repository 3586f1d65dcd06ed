//! What one call into a policy may use, and how it can fail.

use wasmtime::{ResourceLimiter, Trap};

use crate::text::one_line;

const MIB: usize = 1 << 20;
pub(super) const MEMORY: usize = 64 * MIB;
/// The most that a policy can hand to the host at once.
pub(super) const ANSWER: usize = 4 * MIB;
pub(super) const TABLE_ELEMENTS: usize = 20_000;
pub(super) const TABLES: u32 = 4;
pub(super) const CORE_INSTANCES: u32 = 8;

/// How much work one call may do. Work is counted, not timed, so a verdict does not depend on the machine's load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// The limit: a policy that passes it has failed.
    Full,
    /// A few milliseconds' worth, enough for nearly every request. A call that passes it is repeated with
    /// [`Budget::Full`] where it holds no other request up.
    Quick,
}

impl Budget {
    /// Fuel is about one unit per instruction. It grows with the input, so that a policy that loops on an ordinary
    /// Service is stopped early while one that parses 256 KiB of annotations is not.
    pub(super) fn fuel(self, input_bytes: usize) -> u64 {
        let bytes = input_bytes as u64;
        match self {
            Self::Full => 200_000_000 + 4_000 * bytes.min(512 * 1024),
            Self::Quick => 3_000_000 + 1_000 * bytes.min(40 * 1024),
        }
    }
}

/// Why a call gave no answer. Each reads as the rest of a sentence that starts with the policy's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("ran out of fuel: its limit for this input is {} million instructions", .0 / 1_000_000)]
    Fuel(u64),
    #[error("passed its memory limit of {} MiB", MEMORY / MIB)]
    Memory,
    #[error("passed its stack limit")]
    Stack,
    #[error("passed its limit on lookups")]
    Lookups,
    #[error("passed the limit of {} MiB on the size of an answer", ANSWER / MIB)]
    Answer,
    #[error("did not finish within the request's time limit")]
    Deadline,
    #[error("is not loaded on this replica of the webhook yet; its status says why")]
    Unavailable,
    #[error("panicked: {0}")]
    Panic(String),
    #[error("trapped: {0}")]
    Trap(String),
}

impl Fault {
    /// Every word of [`Self::kind`].
    pub const KINDS: [&str; 9] =
        ["fuel", "memory", "stack", "lookups", "answer", "deadline", "unavailable", "panic", "trap"];

    /// A fixed word for metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Fuel(_) => "fuel",
            Self::Memory => "memory",
            Self::Stack => "stack",
            Self::Lookups => "lookups",
            Self::Answer => "answer",
            Self::Deadline => "deadline",
            Self::Unavailable => "unavailable",
            Self::Panic(_) => "panic",
            Self::Trap(_) => "trap",
        }
    }

    /// Whether a larger [`Budget`] could have led to an answer.
    pub fn is_over_budget(&self) -> bool {
        matches!(self, Self::Fuel(_) | Self::Lookups)
    }

    pub(super) fn explain(error: &wasmtime::Error, fuel: u64, panic: Option<String>) -> Self {
        if let Some(fault) = error.downcast_ref::<Self>() {
            return fault.clone();
        }
        let cause = error.root_cause().to_string();
        match (error.downcast_ref::<Trap>(), panic) {
            (Some(Trap::OutOfFuel), _) => Self::Fuel(fuel),
            (_, Some(message)) => Self::Panic(message),
            (Some(Trap::StackOverflow), _) => Self::Stack,
            // Compilers keep a second stack at the bottom of linear memory, and that one often ends first.
            (Some(Trap::MemoryOutOfBounds), _) => {
                Self::Trap("out of bounds memory access, as when recursion passes the stack limit".into())
            }
            // wasmtime does not export this error's type.
            _ if cause.contains("fuel allocated for hostcalls") => Self::Answer,
            _ => Self::Trap(one_line(cause.trim_start_matches("wasm trap: "), 300)),
        }
    }
}

/// Traps at the limit. Left to see a failed `memory.grow`, a policy would abort without saying why.
pub(super) struct Limiter;

impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MEMORY { Err(Fault::Memory.into()) } else { Ok(true) }
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(desired <= TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        TABLES as usize
    }

    fn memories(&self) -> usize {
        1
    }
}
