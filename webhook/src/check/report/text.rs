//! Diagnostics in the manner of a compiler.

use std::collections::HashMap;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Diagnostic, Report, Status, rule, whereabouts};
use crate::text::count;

/// Of each severity, so that many warnings never hide an error.
const MAX_PER_OBJECT: usize = 20;

pub fn render(report: &Report) -> String {
    let (mut text, mut left_out) = (String::new(), 0);
    let mut shown = HashMap::<_, usize>::new();
    for diagnostic in &report.diagnostics {
        let file = diagnostic.location.as_ref().map(|at| &at.source.name);
        let shown = shown.entry((file, &diagnostic.object, diagnostic.is_error())).or_default();
        *shown += 1;
        if *shown > MAX_PER_OBJECT {
            left_out += 1;
        } else {
            text += &Renderer::styled().render(&[group(diagnostic)]);
            text += "\n\n";
        }
    }
    if left_out > 0 {
        text += &count(left_out, "more finding");
        text += " left out; --output json has them all\n";
    }
    text + &summary(report)
}

fn group(diagnostic: &Diagnostic) -> Group<'_> {
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(&diagnostic.message).id(rule(diagnostic)));
    let mut notes = Vec::new();
    match diagnostic.location.as_ref().map(|at| (at, at.printable_line())) {
        Some((at, Some(line))) => {
            let label = diagnostic.object.as_ref().map(ToString::to_string);
            let marker = AnnotationKind::Primary.span(at.piece.clone()).label(label);
            group = group.element(Snippet::source(line).path(&at.source.name).line_start(at.line).annotation(marker));
        }
        Some((at, None)) => {
            group = group.element(Origin::path(&at.source.name).line(at.line).char_column(at.columns().0));
            notes.extend(whereabouts(diagnostic));
            notes.push("the line is not shown, as it may hold a secret".into());
        }
        None => notes.extend(whereabouts(diagnostic)),
    }
    notes.extend(diagnostic.note.map(str::to_owned));
    let notes = notes.into_iter().map(|note| Level::NOTE.message(note));
    group.elements(notes.chain(diagnostic.help.iter().map(|help| Level::HELP.message(help))))
}

fn summary(report: &Report) -> String {
    let errors = report.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let found = match (errors, report.diagnostics.len() - errors) {
        (0, 0) => "no findings".to_owned(),
        (errors, warnings) => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    };
    let rest = if report.status() == Status::Incomplete { "; not everything could be checked" } else { "" };
    format!("{} checked: {found}{rest}\n", count(report.checked, "load balancer Service"))
}
