//! Where a program should show a finding: in a file that the repository has, also when Helm made the text.

use std::{
    cell::OnceCell,
    collections::HashMap,
    fs,
    path::{Component, Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::Diagnostic;
use crate::{
    check::{
        diagnostic::Location,
        git,
        layout::{CHART, chart_name, folder_of},
        source::Origin,
    },
    text::one_line,
};

/// The search for a piped chart's folder gives up after this many entries, as it may have started in a home folder.
const MAX_SEARCHED: usize = 50_000;

pub struct Place {
    pub file: PathBuf,
    pub line: usize,
    /// The first column and the one after the last, unless the file is not the text that was checked.
    pub columns: Option<(usize, usize)>,
}

#[derive(Default)]
pub struct Places {
    /// The folders of the charts below the working folder, by name.
    charts: OnceCell<HashMap<String, PathBuf>>,
}

impl Places {
    /// For a file on disk, this is the place that was checked.
    pub fn as_given(&self, diagnostic: &Diagnostic) -> Option<Place> {
        let at = diagnostic.location.as_ref()?;
        if matches!(at.source.origin, Origin::File(_)) { Some(exact(at)) } else { self.in_source(diagnostic) }
    }

    /// The place to edit, with a path from the top of the repository, as a code host needs it.
    pub fn in_repository(&self, diagnostic: &Diagnostic) -> Option<Place> {
        let place = self.in_source(diagnostic)?;
        Some(Place { file: from_top(&place.file), ..place })
    }

    fn in_source(&self, diagnostic: &Diagnostic) -> Option<Place> {
        let at = diagnostic.location.as_ref()?;
        let template = at.template.as_deref().map(|template| self.template_file(template, &at.source.origin));
        let file = match (template, &at.source.origin) {
            (Some(template), _) if template.is_file() => template,
            (Some(template), Origin::Stdin) => template,
            (_, Origin::Rendered(file)) => file.clone(),
            (_, Origin::File(_) | Origin::Stdin) => return Some(exact(at)),
        };
        Some(Place { line: line_with(&file, diagnostic).unwrap_or(1), file, columns: None })
    }

    /// Helm starts a template's path with the chart's name, which need not be that of its folder.
    fn template_file(&self, template: &str, origin: &Origin) -> PathBuf {
        let Some((chart, inside)) = template.split_once('/') else { return template.into() };
        match origin {
            Origin::Rendered(file) => folder_of(file).join(inside),
            _ if Path::new(template).is_file() => template.into(),
            _ => self.charts.get_or_init(find_charts).get(chart).map_or(template.into(), |folder| folder.join(inside)),
        }
    }
}

impl Place {
    pub fn name(&self) -> String {
        one_line(&self.file.display().to_string(), 4096)
    }
}

fn exact(at: &Location) -> Place {
    Place { file: at.source.path().to_owned(), line: at.line, columns: Some(at.columns()) }
}

fn find_charts() -> HashMap<String, PathBuf> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = WalkDir::new(".").sort_by_file_name().into_iter().filter_entry(is_visible).take(MAX_SEARCHED);
    let mut charts = HashMap::new();
    for file in entries.flatten().map(DirEntry::into_path).filter(|path| path.ends_with(CHART)) {
        if let Some(name) = chart_name(&file) {
            charts.entry(name).or_insert_with(|| folder_of(file.strip_prefix(".").unwrap_or(&file)));
        }
    }
    charts
}

/// The first line of a template that spells out the key that a finding is about.
fn line_with(file: &Path, diagnostic: &Diagnostic) -> Option<usize> {
    let key = diagnostic.annotation().or_else(|| diagnostic.field()?.rsplit('.').next())?;
    // A comment in piped text can name any path, such as a device.
    let text = file.is_file().then(|| fs::read_to_string(file).ok())??;
    Some(text.lines().position(|line| line.contains(key))? + 1)
}

/// A path outside the repository, or outside the working folder if there is none, stays as it is.
fn from_top(file: &Path) -> PathBuf {
    let inside = || {
        let (here, real) = (std::env::current_dir().ok()?, file.canonicalize().ok()?);
        Some(real.strip_prefix(git::work_tree(&here).unwrap_or(&here)).ok()?.to_owned())
    };
    inside().unwrap_or_else(|| file.components().filter(|part| *part != Component::CurDir).collect())
}
