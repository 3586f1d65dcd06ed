//! Takes lists and watch events apart into objects that are decoded one at a time, so that no object can spoil another.
//!
//! serde's messages quote the value that they could not read, which may be part of a Secret. None leaves this file.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::{Error, Name, Version};
use crate::text::printable;

/// A field's path can hold the key of an annotation, which its author chose.
const PATH_BYTES: usize = 200;

/// One page of a list, apart from its objects.
#[derive(Deserialize)]
pub struct Page {
    metadata: Metadata,
    /// A reply with no `items` is no list, and must not pass for an empty one.
    #[serde(rename = "items")]
    _items: Vec<IgnoredAny>,
}

/// The fields of an object's or a list's metadata that the API server itself sets or validates.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    r#continue: Option<String>,
}

impl Page {
    pub fn parse(text: &str) -> Result<Self, Error> {
        parse(text)
    }

    pub fn version(&self) -> Version {
        Version(self.metadata.resource_version.clone())
    }

    /// `None` on the last page.
    pub fn continue_token(&self) -> Option<String> {
        self.metadata.r#continue.clone().filter(|token| !token.is_empty())
    }
}

/// One line of a watch.
pub enum WatchLine<'a> {
    Applied(Item<'a>),
    Deleted(Item<'a>),
    Bookmark,
}

impl<'a> WatchLine<'a> {
    /// Also returns the version to resume from.
    pub fn parse(text: &'a str) -> Result<(Version, Self), Error> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            r#type: String,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let Envelope { r#type, object } = parse(text)?;
        if r#type == "ERROR" {
            return Err(kube::Error::Api(parse(object.get())?).into());
        }
        let metadata = Metadata::of(object)?;
        let version = Version(metadata.resource_version.clone());
        let line = match r#type.as_str() {
            "ADDED" | "MODIFIED" => Self::Applied(Item::new(object, metadata)?),
            "DELETED" => Self::Deleted(Item::new(object, metadata)?),
            "BOOKMARK" => Self::Bookmark,
            _ => return Err(Error::Malformed),
        };
        Ok((version, line))
    }
}

/// An object of which only the identity has been read.
pub struct Item<'a> {
    pub name: Name,
    pub uid: String,
    json: &'a str,
}

impl<'a> Item<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let object = parse(text)?;
        Self::new(object, Metadata::of(object)?)
    }

    /// An object with no name did not come from an API server. It fails the list, since it could be any object, and
    /// so none may be taken as gone.
    fn new(object: &'a RawValue, Metadata { namespace, name, uid, .. }: Metadata) -> Result<Self, Error> {
        if name.is_empty() {
            return Err(Error::Malformed);
        }
        Ok(Self { name: Name { namespace, name }, uid, json: object.get() })
    }

    /// The error names the field, and no value.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        if let Ok(object) = serde_json::from_str(self.json) {
            return Ok(object);
        }
        // Keeping track of the path costs time, so only a second attempt does it.
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(self.json)).map_err(|error| {
            if error.path().iter().next().is_none() {
                return "the object has an unexpected shape".into();
            }
            format!("the field {} has an unexpected shape", printable(&error.path().to_string(), PATH_BYTES))
        })
    }
}

impl Metadata {
    fn of(object: &RawValue) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        parse(object.get()).map(|Object { metadata }| metadata)
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|_| Error::Malformed)
}
