//! The text of one input, and the way from a byte of it to a line and a column.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, anyhow, ensure};

use crate::text::one_line;

/// Characters are counted ahead for each block of this many bytes, so that finding a column costs no more on one long
/// line of JSON than on a short one.
const BLOCK: usize = 256;

/// One input, decoded, with `\n` for every line end.
#[derive(Debug)]
pub struct Source {
    /// Fit to print: the path as given, or `<stdin>`.
    pub name: String,
    pub origin: Origin,
    pub text: String,
    line_starts: Vec<usize>,
    characters_before_block: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// The text is that of this file, line for line.
    File(PathBuf),
    /// The text was made from this file, such as a `Chart.yaml`, and has other lines.
    Rendered(PathBuf),
    Stdin,
}

impl Source {
    pub fn new(origin: Origin, bytes: &[u8]) -> Rc<Self> {
        let name = match &origin {
            Origin::File(path) => path.display().to_string(),
            Origin::Rendered(path) => format!("{} (rendered)", path.display()),
            Origin::Stdin => "<stdin>".to_owned(),
        };
        let text = hypervisor_panel::text::decode(bytes);
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut characters_before_block = vec![0];
        let mut total = 0;
        for block in text.as_bytes().chunks(BLOCK) {
            total += characters(block);
            characters_before_block.push(total);
        }
        Rc::new(Self { name: one_line(&name, 4096), origin, text, line_starts, characters_before_block })
    }

    pub fn read(path: &Path) -> anyhow::Result<Rc<Self>> {
        let bytes = fs::read(path).map_err(|cause| {
            anyhow!("cannot read {}: {cause}; give a manifest, a folder, or - for standard input", path.display())
        })?;
        Ok(Self::new(Origin::File(path.to_owned()), &bytes))
    }

    /// `filename` is the file that the text is to be taken for.
    pub fn read_stdin(filename: Option<&Path>) -> anyhow::Result<Rc<Self>> {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
        // Otherwise a `helm template` that fails at the head of a pipe would pass the check.
        ensure!(!bytes.is_empty(), "standard input is empty; see whether the command that feeds it failed");
        Ok(Self::new(filename.map_or(Origin::Stdin, |path| Origin::File(path.to_owned())), &bytes))
    }

    /// The file that the text came from.
    pub fn path(&self) -> &Path {
        match &self.origin {
            Origin::File(path) | Origin::Rendered(path) => path,
            Origin::Stdin => Path::new("<stdin>"),
        }
    }

    /// The number, counted from 1, of the line that holds a byte.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// The first byte of a line, or the end of the text for one that does not exist.
    pub fn line_start(&self, number: usize) -> usize {
        number.checked_sub(1).and_then(|index| self.line_starts.get(index)).copied().unwrap_or(self.text.len())
    }

    /// Empty for a line that does not exist.
    pub fn line(&self, number: usize) -> &str {
        let line = self.text.get(self.line_start(number)..self.line_start(number + 1)).unwrap_or_default();
        line.strip_suffix('\n').unwrap_or(line)
    }

    /// The column, in characters counted from 1, of a byte of a line.
    pub fn column(&self, line: usize, byte: usize) -> usize {
        let before = |offset: usize| {
            let block = offset / BLOCK;
            self.characters_before_block[block] + characters(&self.text.as_bytes()[block * BLOCK..offset])
        };
        let start = self.line_start(line);
        before(start + byte) - before(start) + 1
    }

    /// The path in the `# Source:` comment that Helm put above the document that starts at `offset`.
    pub fn helm_template(&self, offset: usize) -> Option<&str> {
        let above = (1..self.line_at(offset)).rev().map(|number| self.line(number).trim());
        let comments = above.take_while(|line| line.is_empty() || line.starts_with('#'));
        // The template's own comments follow Helm's.
        comments.filter_map(|comment| comment.strip_prefix("# Source: ")).last()
    }
}

/// In UTF-8, each character has exactly one byte that does not start with the bits 10.
fn characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_column_counts_the_characters_before_it(lines in prop::collection::vec("[aé語😀]{0,200}", 1..4)) {
            let source = Source::new(Origin::Stdin, lines.join("\n").as_bytes());
            for (line, number) in lines.iter().zip(1..) {
                prop_assert_eq!(source.line(number), line);
                prop_assert_eq!(source.column(number, line.len()), line.chars().count() + 1);
            }
        }
    }
}
