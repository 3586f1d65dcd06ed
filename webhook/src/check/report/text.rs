//! Diagnostics in the manner of a compiler.

use std::{collections::HashMap, ops::Range};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use hypervisor_process::text::is_unprintable;

use super::{Diagnostic, Report, Status, rule, whereabouts};
use crate::{
    check::{diagnostic::Location, secrets},
    text::{count, one_line},
};

/// Of each severity, so that many warnings never hide an error.
const MAX_PER_OBJECT: usize = 20;
/// The most bytes of a line that are shown before a finding, of it, and after it.
const CONTEXT: usize = 120;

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
    if let Some(at) = &diagnostic.location {
        let origin = Origin::path(&at.source.name).line(at.line).char_column(at.columns().0);
        if let Some(Excerpt { text, piece, is_verbatim }) = Excerpt::of(at) {
            let label = diagnostic.object.as_ref().map(ToString::to_string);
            let snippet =
                Snippet::source(text).line_start(at.line).annotation(AnnotationKind::Primary.span(piece).label(label));
            // The renderer works the column out from the text that it is given.
            group = if is_verbatim {
                group.element(snippet.path(&at.source.name))
            } else {
                group.element(origin).element(snippet)
            };
        } else {
            group = group.element(origin);
            notes.extend(whereabouts(diagnostic));
            notes.push("the line is not shown, as it may hold a secret".into());
        }
        notes.extend(at.template.iter().map(|template| format!("Helm made this from {}", one_line(template, 500))));
    } else {
        notes.extend(whereabouts(diagnostic));
    }
    notes.extend(diagnostic.note.map(str::to_owned));
    let notes = notes.into_iter().map(|note| Level::NOTE.message(note));
    group.elements(notes.chain(diagnostic.help.iter().map(|help| Level::HELP.message(help))))
}

/// The part of a line around a finding, with hidden characters spelt out.
struct Excerpt {
    text: String,
    piece: Range<usize>,
    /// Whether all that stands before the piece is as in the file.
    is_verbatim: bool,
}

impl Excerpt {
    /// `None` if it may hold part of a private key.
    fn of(at: &Location) -> Option<Self> {
        let line = at.source.line(at.line);
        let back = |offset: usize| line.floor_char_boundary(offset.saturating_sub(CONTEXT));
        let on = |offset: usize| line.floor_char_boundary(offset + CONTEXT);
        let piece = at.piece.start..at.piece.end.min(on(at.piece.start));
        let shown = back(piece.start)..on(piece.end);
        // A key that the excerpt cuts is recognised by what stands beside it.
        let around = &line[back(shown.start)..on(shown.end)];
        let continues_key = shown.start == 0 && secrets::may_continue_key(at.source.line(at.line - 1), around);
        if at.secret || secrets::may_hold_key(around) || continues_key {
            return None;
        }
        let cut = |is_cut: bool| if is_cut { "..." } else { "" };
        let before = format!("{}{}", cut(shown.start > 0), visible(&line[shown.start..piece.start]));
        let (marked, after) = (visible(&line[piece.clone()]), visible(&line[piece.end..shown.end]));
        Some(Self {
            text: format!("{before}{marked}{after}{}", cut(shown.end < line.len())),
            piece: before.len()..before.len() + marked.len(),
            is_verbatim: before == line[..piece.start],
        })
    }
}

fn visible(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if is_unprintable(character) && character != '\t' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn summary(report: &Report) -> String {
    let errors = report.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let found = match (errors, report.diagnostics.len() - errors) {
        (0, 0) => "no findings".to_owned(),
        (errors, warnings) => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    };
    let rest = match report.status() {
        Status::Incomplete => "; not everything could be checked",
        Status::Errors if errors == 0 => "; warnings are denied",
        Status::Errors | Status::Clean => "",
    };
    format!("{} checked: {found}{rest}\n", count(report.checked, "load balancer Service"))
}
