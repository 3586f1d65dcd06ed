//! What newcomers are told to type: the demo, the authors' tutorial, and the soak.

use std::fs;

use anyhow::{Result, ensure};
use testbed::{Bed, Shell, manual};

#[tokio::test]
async fn the_demo_tells_its_story_and_the_readme_shows_its_refusal() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let shell = Shell::new(&folder.path().join("none"), folder.path())?.env("KEEP", "").env("TMPDIR", folder.path());
    let told = shell.run(env!("CARGO_BIN_EXE_demo"), &[], "").await?.success()?;
    assert!(told.replace(" \n", "\n").contains(&manual::block("README.md", "is invalid")?), "{told}");
    assert!(told.ends_with("Cleaned up.\n"));
    assert!(
        !fs::read_dir(folder.path())?.flatten().any(|left| left.file_name().to_string_lossy().starts_with("testbed"))
    );
    Ok(())
}

/// Runs each `sh` block in turn. A `text` block is what the one before it prints, with `...` for what is left out.
#[tokio::test]
async fn the_tutorial_works_word_for_word() -> Result<()> {
    let bed = Bed::start().await?;
    let (_webhook, registry) = tokio::try_join!(bed.webhook().start(), bed.registry())?;
    let empty = tempfile::tempdir()?;
    let shell = e2e::authors_shell(&bed.shell)?.cd(empty.path()).env("REGISTRY", registry.address().to_string());
    let blocks = manual::blocks("docs/policy-tutorial.md")?;
    assert!(blocks.len() > 8);
    for (index, (_, script)) in blocks.iter().enumerate().filter(|(_, (language, _))| language == "sh") {
        let output = shell.sh(script).await?;
        let shown = blocks.get(index + 1).filter(|(language, _)| language == "text").map_or("", |(_, text)| text);
        ensure!((output.code == Some(0)) != shown.contains("is invalid"), "{script}\n{output}");
        for piece in shown.split("...").map(str::trim) {
            ensure!(output.to_string().contains(piece), "{script}\ndid not print {piece:?}:\n{output}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_short_soak_passes() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let shell = Shell::new(&folder.path().join("none"), folder.path())?;
    let told = shell.run(env!("CARGO_BIN_EXE_soak"), &["1", "40s"], "").await?.success()?;
    assert!(told.contains("passed: "), "{told}");
    Ok(())
}
