//! Turns the paths on the command line into text.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, anyhow, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::text::one_line;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One file, decoded, with `\n` for every line end.
#[derive(Debug)]
pub struct Source {
    /// The path as given, or `<stdin>`.
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(name: &str, bytes: &[u8]) -> Rc<Self> {
        let text = hypervisor_panel::text::decode(bytes);
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Rc::new(Self { name: one_line(name, 4096), text, line_starts })
    }

    /// The number, counted from 1, and the first byte of the line that holds a byte.
    pub fn line_at(&self, offset: usize) -> (usize, usize) {
        let number = self.line_starts.partition_point(|start| *start <= offset);
        (number, self.line_starts[number - 1])
    }

    /// Empty for a line that does not exist.
    pub fn line(&self, number: usize) -> &str {
        let start = number.checked_sub(1).and_then(|index| self.line_starts.get(index));
        start.and_then(|start| self.text[*start..].lines().next()).unwrap_or_default()
    }
}

/// A file that is named twice is read once.
pub fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Rc<Source>>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            files.extend(manifests_in(path)?);
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    files.iter().map(|file| if file.as_os_str() == "-" { standard_input() } else { read(file) }).collect()
}

fn read(path: &Path) -> anyhow::Result<Rc<Source>> {
    let name = path.display().to_string();
    let bytes = fs::read(path)
        .map_err(|cause| anyhow!("cannot read {name}: {cause}; give a manifest, a folder, or - for standard input"))?;
    Ok(Source::new(&name, &bytes))
}

fn standard_input() -> anyhow::Result<Rc<Source>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    // Otherwise a `helm template` that fails at the head of a pipe would pass the check.
    ensure!(!bytes.is_empty(), "standard input is empty; see whether the command that feeds it failed");
    Ok(Source::new("<stdin>", &bytes))
}

fn manifests_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_hidden = |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_manifest = |path: &Path| {
        path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(|e| !is_hidden(e))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // A link back to a folder that is being read, or to nowhere, hides no manifest.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) if error.path().is_some_and(|path| !path.exists() && !is_manifest(path)) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot read all of {}", folder.display())),
        }
    }
    ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file; name the files to check", folder.display());
    Ok(files)
}
