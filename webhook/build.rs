//! Embeds the sources that `policy new` writes out: the SDK, the built-ins and the examples.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../policies");
    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.sort();
    let mut rows = Vec::new();
    for file in &files {
        rows.push(format!(
            "({:?}, include_str!({:?}))",
            file.strip_prefix(&root)?.to_string_lossy(),
            file.to_string_lossy()
        ));
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("sources.rs"), format!("&[{}]", rows.join(",\n")))?;
    println!("cargo::rerun-if-changed={}", root.display());
    Ok(())
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && !path.ends_with("target") && !path.ends_with("tests") {
            collect(&path, files)?;
        } else if path
            .extension()
            .is_some_and(|extension| ["rs", "toml", "wit", "yaml"].iter().any(|own| extension == *own))
        {
            files.push(path);
        }
    }
    Ok(())
}
