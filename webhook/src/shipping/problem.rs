//! Why a generation is not in force. The reasons are those of the `Ready` condition.

use std::fmt::Display;

use crate::{
    crd::Problem,
    engine::PolicyError,
    host::LoadError,
    store::{SignatureError, StoreError, registry::RegistryError},
};

pub(super) const UNAVAILABLE: &str = "ModuleUnavailable";
pub(super) const NOT_STORED: &str = "CopyNotStored";
/// The copy could not be read or compiled. It may still be good.
pub(super) const NOT_RESTORED: &str = "CopyNotRestored";
pub(super) const COMPILER_FAILED: &str = "CompilerFailed";
pub(super) const INVALID_SPEC: &str = "InvalidSpec";
pub(super) const INVALID_MODULE: &str = "InvalidModule";
const INVALID_SETTINGS: &str = "InvalidSettings";
const INVALID_RULES: &str = "InvalidRules";
const INVALID_EXCEPTIONS: &str = "InvalidExceptions";
const INVALID_SELECTOR: &str = "InvalidSelector";

impl Problem {
    pub(super) fn new(reason: &str, cause: impl Display) -> Self {
        Self { reason: reason.into(), message: cause.to_string() }
    }

    /// Whether trying the same generation again could end differently, as when its module is signed a moment later.
    pub(super) fn may_pass(&self) -> bool {
        ![INVALID_SPEC, INVALID_MODULE, INVALID_SETTINGS, INVALID_SELECTOR, INVALID_RULES, INVALID_EXCEPTIONS]
            .contains(&self.reason.as_str())
    }
}

impl From<PolicyError> for Problem {
    fn from(error: PolicyError) -> Self {
        let reason = match error {
            PolicyError::Load(LoadError::Settings(_)) => INVALID_SETTINGS,
            PolicyError::Load(LoadError::Compiler(_)) => COMPILER_FAILED,
            PolicyError::Load(_) | PolicyError::NoModule(_) => INVALID_MODULE,
            PolicyError::Selector(_) => INVALID_SELECTOR,
            PolicyError::Rules(_) => INVALID_RULES,
            PolicyError::Exceptions(_) => INVALID_EXCEPTIONS,
        };
        Self::new(reason, error)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let reason = match error {
            StoreError::Registry(RegistryError::NotAllowed(_)) => "RegistryNotAllowed",
            StoreError::Unavailable(_) | StoreError::Registry(_) => UNAVAILABLE,
            StoreError::DigestMismatch(_) => "DigestMismatch",
            StoreError::Signature(SignatureError::Unsigned) => "Unsigned",
            StoreError::Signature(SignatureError::Malformed | SignatureError::Untrusted) => "UntrustedSignature",
            StoreError::Signature(SignatureError::OtherModule(_)) => "SignatureMismatch",
        };
        Self::new(reason, error)
    }
}
