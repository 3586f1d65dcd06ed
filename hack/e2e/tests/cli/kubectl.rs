//! Our YAML reader against the real kubectl, on generated documents. `PROPTEST_RNG_SEED` picks other ones.

use std::{collections::BTreeMap, env};

use anyhow::{Context, Result};
use fastrand::Rng;
use hypervisor_webhook::yaml;
use serde_json::Value;

use crate::Desk;

const DOCUMENTS: usize = 2000;

/// Spellings that YAML 1.1, YAML 1.2 and kubectl disagree about, among ordinary ones.
#[rustfmt::skip]
const SCALARS: &[&str] = &[
    "web", "a b", "é", "", "~", "null", "Null", "nUll", "y", "N", "no", "On", "oFF", "true", "TRUE",
    "80", "-1", "+1", "010", "08", "0o17", "0O17", "0x1F", "0B11", "1_000", "80.0", "8e1", ".5", "5.", "._5", "1.50",
    "1e400", "inf", "1:30", "2026-01-02", "2026-01-02T03:04:05Z", "10.0.0.1", "1.2.3",
    "-", "--", "-f", "a-", "=", "<<", "a:b", "a:", "a#b", "a?b", "a!", "a*", "a%", "http://a/b", "%a", "@a", "`a`", "{{ a }}",
    "''", "'it''s'", "'a\n  b'", r"'a\'", "'80'", r#""""#, r#""a\tb""#, r#""\u00e9\x41""#, r#""it\'s""#, r#""\\'""#, r#""\/""#,
    r#""\q""#, r#""\ud83d\ude00""#, "\"a\\\n  b\"", "\"a\nb\"", "\"a\n\tb\"", "a\tb",
    "!!str 80", "!!int '80'", "!!int a", "!!float 1", "!!bool yes", "!!null ''", "!!binary aGk=", "!local 5", "! 5",
    "&s text", "*s", "*m", "*absent",
];
const KEYS: &[&str] = &["a", "b", "c", "a b", "'a'", "\"b\"", "y", "80", "0x10", "1.0", "example.com/key"];
const BLOCK_HEADERS: &[&str] = &["|", "|-", "|+", ">", ">-", ">+", "|2", "| # note", "|# note"];
const LINE_ENDS: &[&str] =
    &["\n", "\n", "\n", "\n", "\n", " \n", "\t\n", " # note\n", "# note\n", "\n\n", "\n# note\n"];
const COMMAS: &[&str] = &[", ", ", ", ",", " , ", ",\n      ", ",\n", ",\n\t", ",# note\n  "];

struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    fn flow(&mut self, depth: usize) -> String {
        let is_map = match self.0.usize(..6) {
            kind @ (0 | 1) if depth < 3 => kind == 0,
            _ => return self.pick(SCALARS).to_owned(),
        };
        let mut items = Vec::new();
        for _ in 0..self.0.usize(..3) {
            let key = if is_map {
                format!("{}{}", self.pick(KEYS), self.pick(&[": ", ": ", " : ", ":"]))
            } else {
                String::new()
            };
            items.push(key + &self.flow(depth + 1));
        }
        let inside = items.join(self.pick(COMMAS)) + self.pick(&["", "", "", ",", " "]);
        if is_map { format!("{{{inside}}}") } else { format!("[{inside}]") }
    }

    /// What follows the `key:` or the `-` of a line that is indented by `indent`.
    fn block(&mut self, indent: usize) -> String {
        let inner = indent + self.0.usize(1..4);
        let margin = " ".repeat(inner);
        match self.0.usize(..8) {
            0 => format!(
                " {}\n{margin}one\n\n{margin} two\n{margin}three{}",
                self.pick(BLOCK_HEADERS),
                self.pick(&["\n", "\n\n"])
            ),
            kind @ 1..=3 if indent < 6 => {
                let mut text = self.pick(LINE_ENDS).to_owned();
                let mut keys = KEYS.to_vec();
                self.0.shuffle(&mut keys);
                for key in &keys[..self.0.usize(1..4)] {
                    let entry = match kind {
                        1 => format!("{margin}-{}", self.block(inner)),
                        _ if self.0.usize(..4) == 0 => {
                            format!("{margin}<<: {}\n", self.pick(&["*m", "[*m, {b: 3, c: 3}]", "*s"]))
                        }
                        _ => format!("{margin}{key}:{}", self.block(inner)),
                    };
                    text += &entry;
                }
                text
            }
            _ => format!("{}{}{}", self.pick(&[" ", " ", " ", "  ", "\t"]), self.flow(0), self.pick(LINE_ENDS)),
        }
    }

    fn document(&mut self, name: usize) -> String {
        let start = self.pick(&["", "", "---\n", "--- # note\n", "# note\n---\n---\n", "\u{feff}"]);
        let head =
            format!("apiVersion: v1\nkind: Sample\nmetadata: {{name: n{name}}}\nanchors: [&s 5, &m {{a: 1, b: 2}}]\n");
        let text = format!("{start}{head}value:{}", self.block(0));
        match self.0.usize(..8) {
            0 => text.replace('\n', "\r\n"),
            1 => text.trim_end_matches('\n').to_owned(),
            2 => text + self.pick(&["...\n", "---\n", "---# note\n"]),
            _ => text,
        }
    }
}

#[tokio::test]
async fn we_take_what_kubectl_takes_and_read_the_same_values() -> Result<()> {
    let seed = env::var("PROPTEST_RNG_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let (desk, mut generator) = (Desk::new()?, Generator(Rng::with_seed(seed)));
    let documents: Vec<String> = (0..DOCUMENTS).map(|name| generator.document(name)).collect();
    for (name, document) in documents.iter().enumerate() {
        desk.write(&format!("files/{name}.yaml"), document)?;
    }
    // kubectl goes on after a file that it cannot read.
    let printed = desk.shell.sh("kubectl label --local --filename files a=b --output json").await?.stdout;
    let mut theirs = BTreeMap::new();
    for object in serde_json::Deserializer::from_str(&printed).into_iter::<Value>() {
        let mut object = object?;
        theirs.insert(object["metadata"]["name"].as_str().context("no name")?.to_owned(), object["value"].take());
    }
    assert!((DOCUMENTS / 2..DOCUMENTS).contains(&theirs.len()), "kubectl took {}", theirs.len());

    let mut differences = Vec::new();
    for (name, document) in documents.iter().enumerate() {
        let read = yaml::documents(&hypervisor_panel::text::decode(document.as_bytes()))
            .into_iter()
            .collect::<Result<Vec<_>, _>>();
        let ours = read.map(|roots| roots.last().map(|root| root.to_json()["value"].take()).unwrap_or_default());
        let theirs = theirs.get(&format!("n{name}"));
        if ours.as_ref().ok() != theirs {
            differences.push(format!("{document:?}\n  ours: {ours:?}\n  kubectl's: {theirs:?}"));
        }
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "seed {seed}, {} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(12)].join("\n")
    );
    Ok(())
}
