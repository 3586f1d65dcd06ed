//! What a [`Watcher`](super::Watcher) tells its listener.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use crate::kubernetes::explain;

#[derive(Debug)]
pub enum Event<T> {
    /// A list begins.
    Init,
    /// An object of that list.
    InitApply(T),
    /// The list is complete. Only now may an object that it lacks be taken as gone.
    InitDone(Listing),
    /// An object was added or changed.
    Apply(T),
    /// An object was deleted. This is told even if the object could not be decoded.
    Delete { name: Name, uid: String },
    /// An object, in a list or a watch, could not be decoded. It still exists, so keep its last good version.
    Unreadable(Unreadable),
    /// A list or a watch failed, and a new list will follow. Keep what is known.
    Failed(Error),
}

/// The name of an object. The namespace is empty for a kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub namespace: String,
    pub name: String,
}

impl Name {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// What a complete list held.
#[derive(Debug, Default)]
pub struct Listing {
    pub(super) names: HashSet<Name>,
    /// The list's resource version is lower than one seen before, as after a restore of etcd.
    pub rewound: bool,
}

impl Listing {
    /// Whether the object exists, readable or not.
    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        self.names.contains(&Name::new(namespace, name))
    }
}

/// An object that could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub name: Name,
    pub uid: String,
    /// Names the field and never a value, because the object may be a Secret.
    pub cause: String,
}

/// Why a list or a watch failed. `Display` quotes nothing of any object.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", explain(.0))]
    Call(Box<kube::Error>),
    #[error("the API server did not answer within {0:?}")]
    Timeout(Duration),
    #[error("the reply is not a list or an event of Kubernetes objects")]
    Malformed,
}

impl Error {
    /// The HTTP status, if the API server refused: 403 for a missing right, and 404 for a missing CRD.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Call(error) => match &**error {
                kube::Error::Api(status) => Some(status.code),
                _ => None,
            },
            Self::Timeout(_) | Self::Malformed => None,
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Call(Box::new(error))
    }
}
