//! The workflow commands that GitHub Actions shows beside the lines of a pull request.

use std::fmt::Write;

use super::{Places, Report, full_message, rule, severity, text};

pub fn render(report: &Report) -> String {
    let (places, mut lines) = (Places::default(), String::new());
    // GitHub shows only the first few of each severity, which should be those that this change brings.
    for diagnostic in report.most_pressing_first() {
        let mut properties = Vec::new();
        if let Some(place) = places.in_repository(diagnostic) {
            properties.push(format!("file={},line={}", property(&place.name()), place.line));
            properties.extend(place.columns.map(|(start, end)| format!("col={start},endColumn={end}")));
        }
        properties.push(format!("title={}", property(&rule(diagnostic))));
        let _ =
            writeln!(lines, "::{} {}::{}", severity(diagnostic), properties.join(","), data(&full_message(diagnostic)));
    }
    lines + &text::summary(report)
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
