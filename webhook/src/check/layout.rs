//! Finds what a repository holds: plain manifests, Helm charts and kustomizations.

use std::{
    collections::HashSet,
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use walkdir::{DirEntry, WalkDir};

use crate::{
    text::count,
    yaml::{self, Node},
};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const CHART: &str = "Chart.yaml";
const NAMES_IN_A_NOTE: usize = 5;

/// The patterns of `--exclude`, which match as those of a `.gitignore` do.
#[derive(Debug)]
pub struct Excludes(GlobSet);

impl Excludes {
    pub fn new(patterns: &[String]) -> anyhow::Result<Self> {
        let mut set = GlobSetBuilder::new();
        for written in patterns {
            let pattern = written.trim_end_matches('/');
            let anywhere = if pattern.contains('/') { "" } else { "**/" };
            let pattern = format!("{anywhere}{}", pattern.trim_start_matches("./"));
            let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
            set.add(glob.map_err(|error| anyhow::anyhow!("--exclude {written}: {}", error.kind()))?);
            // A leading slash anchors a pattern at the folder, unless it is the start of an absolute path.
            if let Some(Ok(anchored)) =
                pattern.strip_prefix('/').map(|own| GlobBuilder::new(own).literal_separator(true).build())
            {
                set.add(anchored);
            }
        }
        Ok(Self(set.build()?))
    }

    /// A pattern may be written from the working folder or from the folder that is checked.
    fn matches(&self, root: &Root, path: &Path) -> bool {
        let inside = path.strip_prefix(&root.path).unwrap_or(path);
        let named = root.named.join(inside);
        let named: PathBuf = named.components().filter(|part| *part != Component::CurDir).collect();
        [&named, inside]
            .into_iter()
            .flat_map(Path::ancestors)
            .any(|path| path != Path::new("") && self.0.is_match(path))
    }
}

/// A path from the command line.
#[derive(Clone, Debug)]
pub struct Root {
    /// Where to read.
    pub path: PathBuf,
    /// What the user calls it. This differs for a copy of an earlier commit.
    pub named: PathBuf,
}

impl From<&PathBuf> for Root {
    fn from(path: &PathBuf) -> Self {
        Self { path: path.clone(), named: path.clone() }
    }
}

/// Something that gives manifests only once a tool has rendered it. Holds the file that describes it.
#[derive(Clone, Debug)]
pub enum Package {
    Chart(PathBuf),
    Kustomization(PathBuf),
}

#[derive(Debug, Default)]
pub struct Layout {
    /// The manifests to read as they are, each once.
    pub files: Vec<PathBuf>,
    /// Empty unless rendering was asked for.
    pub packages: Vec<Package>,
    /// What was left alone.
    pub notes: Vec<String>,
}

impl Layout {
    /// A file that is named on the command line is read whatever it is, unless it is excluded.
    pub fn find(roots: &[Root], excludes: &Excludes, render: bool) -> anyhow::Result<Self> {
        let mut found = Found::default();
        for root in roots {
            if excludes.matches(root, &root.path) {
                found.excluded.push(root.path.clone());
            } else if root.path.is_dir() {
                found.walk(root, excludes)?;
            } else {
                found.named.insert(identity(&root.path));
                found.files.push(root.path.clone());
            }
        }
        Ok(found.into_layout(render))
    }
}

#[derive(Default)]
struct Found {
    files: Vec<PathBuf>,
    named: HashSet<PathBuf>,
    charts: Vec<PathBuf>,
    templates: Vec<PathBuf>,
    kustomizations: Vec<Kustomization>,
    excluded: Vec<PathBuf>,
    dangling: Vec<PathBuf>,
}

impl Found {
    fn walk(&mut self, root: &Root, excludes: &Excludes) -> anyhow::Result<()> {
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let mut walk =
            WalkDir::new(&root.path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
        let before = self.total();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                // A link back to a folder that is being read, or to nowhere, hides no manifest.
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => match error.path() {
                    Some(path) if excludes.matches(root, path) => continue,
                    Some(path) if path.is_symlink() && !path.exists() => {
                        self.dangling.extend(is_manifest(path).then(|| path.to_owned()));
                        continue;
                    }
                    _ => return Err(error).with_context(|| format!("cannot read all of {}", root.path.display())),
                },
            };
            let path = entry.path();
            if entry.file_type().is_file() {
                self.add_file(path, excludes.matches(root, path));
            } else if entry.file_type().is_dir() && entry.depth() > 0 {
                if excludes.matches(root, path) {
                    self.excluded.push(path.to_owned());
                    walk.skip_current_dir();
                } else if path.ends_with("templates") && path.with_file_name(CHART).is_file() {
                    self.templates.push(path.to_owned());
                    walk.skip_current_dir();
                }
            }
        }
        let folder = root.path.display();
        let is_copy = root.path != root.named;
        ensure!(
            is_copy || self.total() > before,
            "{folder} holds no .yaml, .yml or .json file; name the files to check"
        );
        Ok(())
    }

    fn add_file(&mut self, path: &Path, is_excluded: bool) {
        let is_kustomization = KUSTOMIZATIONS.iter().any(|name| path.ends_with(name));
        if !is_kustomization && !is_manifest(path) {
            return;
        }
        if is_excluded {
            self.excluded.push(path.to_owned());
            return;
        }
        if is_kustomization {
            self.kustomizations.push(Kustomization::read(path));
        } else if path.ends_with(CHART) {
            self.charts.push(path.to_owned());
        }
        self.files.push(path.to_owned());
    }

    fn total(&self) -> usize {
        self.files.len() + self.excluded.len()
    }

    fn into_layout(self, render: bool) -> Layout {
        let all = |pick: fn(&Kustomization) -> &Vec<PathBuf>| -> HashSet<&PathBuf> {
            self.kustomizations.iter().flat_map(pick).collect()
        };
        let (patches, resources) = (all(|own| &own.patches), all(|own| &own.resources));
        let (mut layout, mut seen, mut left_patches) = (Layout::default(), HashSet::new(), Vec::new());
        for file in &self.files {
            let id = identity(file);
            let is_named = self.named.contains(&id);
            if !seen.insert(id.clone()) {
                continue;
            }
            // A file that one kustomization applies as a patch may be a whole manifest to another.
            if !is_named && patches.contains(&id) && !resources.contains(&id) {
                left_patches.push(file.clone());
            } else if is_named || !render || !resources.contains(&id) {
                layout.files.push(file.clone());
            }
        }

        layout.note("excluded", "path", &self.excluded, "");
        layout.note("skipped", "broken link", &self.dangling, "");
        if !render {
            let hint = "; --render checks what Helm and kustomize make of them";
            layout.note("not rendered: left alone", "template folder", &self.templates, hint);
            layout.note("not rendered: left alone", "patch file", &left_patches, hint);
            return layout;
        }
        // A base may lack what its overlays add, and a subchart what its parent does.
        let mut parts = Vec::new();
        for chart in &self.charts {
            if is_installable(chart) {
                layout.packages.push(Package::Chart(chart.clone()));
            } else {
                parts.push(chart.clone());
            }
        }
        for Kustomization { file, is_component, .. } in &self.kustomizations {
            if *is_component || resources.contains(&identity(&folder_of(file))) {
                parts.push(file.clone());
            } else {
                layout.packages.push(Package::Kustomization(file.clone()));
            }
        }
        layout.note("rendered only where they are used:", "part", &parts, "");
        layout
    }
}

impl Layout {
    fn note(&mut self, what: &str, noun: &str, paths: &[PathBuf], hint: &str) {
        if !paths.is_empty() {
            let names = paths.iter().map(|path| path.display().to_string());
            self.notes.push(format!("{what} {} ({}){hint}", count(paths.len(), noun), some_of(names)));
        }
    }
}

/// The first few names, and how many more there are.
pub fn some_of(mut names: impl Iterator<Item = String>) -> String {
    let first = names.by_ref().take(NAMES_IN_A_NOTE).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

struct Kustomization {
    file: PathBuf,
    is_component: bool,
    /// The [`identity`] of each file and folder that it takes in.
    resources: Vec<PathBuf>,
    patches: Vec<PathBuf>,
}

impl Kustomization {
    /// One that cannot be read names nothing here, and kustomize says what is wrong with it.
    fn read(file: &Path) -> Self {
        let root = first_document(file);
        let paths = |fields: &[&str]| -> Vec<PathBuf> {
            let items = fields.iter().filter_map(|field| root.as_ref()?.get(&[field])).flat_map(Node::items);
            let names = items.filter_map(|item| item.get(&["path"]).unwrap_or(item).text());
            names.map(|name| identity(&folder_of(file).join(name))).collect()
        };
        Self {
            file: file.to_owned(),
            is_component: field(root.as_ref(), "kind") == Some("Component"),
            resources: paths(&["resources", "bases", "components"]),
            patches: paths(&["patches", "patchesStrategicMerge", "patchesJson6902"]),
        }
    }
}

fn is_installable(chart: &Path) -> bool {
    let is_subchart =
        chart.ancestors().nth(2).is_some_and(|up| up.ends_with("charts") && up.with_file_name(CHART).is_file());
    !is_subchart && field(first_document(chart).as_ref(), "type") != Some("library")
}

/// The `name` in a `Chart.yaml`.
pub fn chart_name(chart: &Path) -> Option<String> {
    field(first_document(chart).as_ref(), "name").map(str::to_owned)
}

fn first_document(file: &Path) -> Option<Node> {
    yaml::documents(&hypervisor_panel::text::decode(&fs::read(file).ok()?)).into_iter().next()?.ok()
}

fn field<'a>(root: Option<&'a Node>, name: &str) -> Option<&'a str> {
    root?.get(&[name])?.text()
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub fn folder_of(file: &Path) -> PathBuf {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")).to_owned()
}

/// The same for every path to one file.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_a_gitignore() {
        for (pattern, root, path, is_excluded) in [
            ("vendor", ".", "./apps/vendor/a.yaml", true),
            ("vendor/", ".", "./vendor/a.yaml", true),
            ("*.tpl.yaml", ".", "./apps/web.tpl.yaml", true),
            ("./apps/old", ".", "./apps/old/a.yaml", true),
            ("apps/*.yaml", ".", "./apps/deep/a.yaml", false),
            ("apps/**", ".", "./apps/deep/a.yaml", true),
            ("**/old/**", "/repo", "/repo/apps/old/a.yaml", true),
            ("deploy/old", "deploy", "deploy/old/a.yaml", true),
            ("old/*", "deploy", "deploy/old/a.yaml", true),
            ("/vendor", ".", "./vendor/a.yaml", true),
            ("/vendor", ".", "./apps/vendor/a.yaml", false),
            ("vendor", ".", "./vendors/a.yaml", false),
        ] {
            let excludes = Excludes::new(&[pattern.to_owned()]).unwrap();
            assert_eq!(excludes.matches(&Root::from(&root.into()), Path::new(path)), is_excluded, "{pattern} {path}");
        }
    }
}
