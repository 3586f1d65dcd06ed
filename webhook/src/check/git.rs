//! What `check` needs of git. It changes nothing in the repository.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};

use super::layout::{Root, folder_of};

/// The top of the work tree that holds `path`, which must be absolute.
pub fn work_tree(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// Writes all of a revision into `scratch`, since an overlay may use any part of it. Returns the revision's version of
/// each of `paths` that it has.
pub fn check_out(revision: &str, paths: &[PathBuf], scratch: &Path) -> anyhow::Result<Vec<Root>> {
    let resolved = paths.iter().map(|path| resolve(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let first = resolved.first().context("name the files to compare, or the piped one with --stdin-filename")?;
    let top = work_tree(first).with_context(|| format!("{} is not in a git repository", first.display()))?;
    let git = || {
        let mut git = Command::new("git");
        git.arg("-C").arg(top).args(["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"]);
        git.env("GIT_INDEX_FILE", scratch.join("index")).env("GIT_LFS_SKIP_SMUDGE", "1");
        git
    };
    let tree = run(git().args(["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{tree}}")]))
        .context("git cannot find it; a shallow clone, as in CI, must fetch it first")?;
    let copy = scratch.join("tree");
    let mut prefix = OsString::from("--prefix=");
    prefix.push(copy.join(""));
    run(git().args(["read-tree", tree.trim()]))?;
    run(git().args(["checkout-index", "--all"]).arg(prefix))?;

    let mut roots = Vec::new();
    for (named, resolved) in paths.iter().zip(&resolved) {
        let inside =
            resolved.strip_prefix(top).with_context(|| format!("{} is outside {}", named.display(), top.display()))?;
        roots.push(Root { path: copy.join(inside), named: named.clone() });
    }
    roots.retain(|root| root.path.exists());
    Ok(roots)
}

/// The real path of a folder, or of a file that need not exist.
fn resolve(path: &Path) -> anyhow::Result<PathBuf> {
    let by_folder = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(by_folder).with_context(|| format!("cannot find {}", path.display()))
}

fn run(command: &mut Command) -> anyhow::Result<String> {
    let output = command.stdin(Stdio::null()).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
