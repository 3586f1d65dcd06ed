//! Sorts the lines of a cloud config into their sections, and warns of what it does not know.

use std::collections::BTreeMap;

use super::global::KEYS;
use super::ini::{self, Line};
use super::{CloudConfig, ConfigError, DEFAULT_ANNOTATION_PREFIX};

const SECTIONS: [&str; 3] = ["Global", "LoadBalancer", "LoadBalancerClass"];

/// No key or section has a longer name, while a token that was pasted on a line of its own does.
const LONGEST_NAME: usize = 40;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    #[default]
    Global,
    Defaults,
    Class(String),
    Unknown,
}

#[derive(Default)]
struct Reader {
    config: CloudConfig,
    section: Section,
    seen: BTreeMap<(Section, String), String>,
    /// The file and line being read.
    place: String,
}

/// Adds one file to `config`, overriding what earlier files set.
pub(super) fn read(config: CloudConfig, name: &str, text: &str) -> Result<CloudConfig, ConfigError> {
    let mut reader = Reader { config, ..Reader::default() };
    for (line, number) in text.lines().zip(1..) {
        reader.place = format!("{name}:{number}");
        reader.line(line).map_err(|problem| ConfigError::Invalid { place: reader.place.clone(), problem })?;
    }
    Ok(reader.config)
}

impl Reader {
    fn line(&mut self, line: &str) -> Result<(), String> {
        match ini::parse(line).map_err(|problem| format!("cannot read this line: {problem}"))? {
            None => Ok(()),
            Some(Line::Section { name, label }) => self.open(&name, label),
            Some(Line::Entry { key, value }) => self.entry(&key, value),
        }
    }

    fn open(&mut self, name: &str, label: Option<String>) -> Result<(), String> {
        self.section = match (SECTIONS.into_iter().find(|known| same_name(known, name)), label) {
            (Some("Global"), None) => Section::Global,
            (Some("LoadBalancer"), None) => Section::Defaults,
            (Some("LoadBalancerClass"), Some(class)) => {
                self.config.classes.entry(class.clone()).or_default();
                Section::Class(class)
            }
            (Some("LoadBalancerClass"), None) => {
                return Err(r#"the class has no name; write [LoadBalancerClass "NAME"]"#.into());
            }
            (Some(known), _) => {
                return Err(format!(r#"[{known}] takes no name; a class is written [LoadBalancerClass "NAME"]"#));
            }
            (None, _) => {
                self.warn_unknown("section", name, &SECTIONS);
                Section::Unknown
            }
        };
        Ok(())
    }

    fn entry(&mut self, key: &str, value: Option<String>) -> Result<(), String> {
        let global = KEYS.into_iter().find(|(known, _)| same_name(known, key));
        match (self.section.clone(), global) {
            (Section::Unknown, _) => {}
            (Section::Global, Some((key, set))) => {
                // Go's reader takes a switch that stands alone as true.
                let value = value.or_else(|| (key == "ssl-no-verify").then(|| "true".into()));
                let value = value.ok_or_else(|| format!("{key} has no value; write {key} = VALUE"))?;
                if !value.trim().is_empty() {
                    self.note(key, &value);
                    set(&mut self.config, value.trim())?;
                }
            }
            (Section::Global, None) => self.warn_unknown("key", key, &KEYS.map(|(known, _)| known)),
            (_, Some((key, _))) => self.warn(&format!("{key} is ignored here; move it to [Global]")),
            (section, None) => {
                let value = value.ok_or("this line has no value; write key = value")?;
                let key = self.bare(key);
                self.note(&key, &value);
                match section {
                    Section::Class(class) => self.config.classes.entry(class).or_default().insert(key, value),
                    _ => self.config.defaults.insert(key, value),
                };
            }
        }
        Ok(())
    }

    /// Keys are often pasted from a manifest, prefix and all.
    fn bare(&self, key: &str) -> String {
        let key = key.to_ascii_lowercase();
        let prefixes = ["lb.hypervisor.io/", &self.config.annotation_prefix, DEFAULT_ANNOTATION_PREFIX];
        prefixes.iter().find_map(|prefix| key.strip_prefix(prefix)).unwrap_or(&key).replace('_', "-")
    }

    fn note(&mut self, key: &str, value: &str) {
        let earlier = self.seen.insert((self.section.clone(), key.into()), value.into());
        if earlier.is_some_and(|earlier| earlier != value) {
            self.warn(&format!("{key} is set twice, and this later value counts; remove one"));
        }
    }

    fn warn_unknown(&mut self, what: &str, name: &str, known: &[&str]) {
        let distance = |known: &str| strsim::osa_distance(&known.to_ascii_lowercase(), &name.to_ascii_lowercase());
        let hint = match known.iter().min_by_key(|known| distance(known)).filter(|known| distance(known) <= 2) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => format!("the known ones are {}", known.join(", ")),
        };
        let name = if name.len() <= LONGEST_NAME { name } else { "on this line" };
        self.warn(&format!("the unknown {what} {name} is ignored; {hint}"));
    }

    fn warn(&mut self, warning: &str) {
        self.config.warnings.push(format!("{}: {warning}", self.place));
    }
}

/// `api-url`, `API_URL` and `apiUrl` are one name.
fn same_name(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
    letters(one) == letters(other)
}
