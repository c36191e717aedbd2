//! The Markdown report.

use crate::{
    figures::{Metric, Outcome, Spread},
    rows::Row,
    targets::verdicts,
};

const READING: &str = "A ratio above 1 is in redlatch's favour. It is the median of the rounds' \
    own ratios, with their range in brackets.";

/// Every client's figures for one row.
pub fn row(row: &Row, outcomes: &[Outcome]) -> String {
    let mut metrics = vec![Metric::Throughput, Metric::Cpu, Metric::P50, Metric::P99];
    if row.is_contended() {
        metrics.extend([Metric::Worst, Metric::Share, Metric::Commands]);
    }
    let entries = || outcomes.iter().flat_map(|o| o.entries.iter().map(|entry| (o.runtime, entry)));
    metrics.retain(|&metric| entries().any(|(_, entry)| entry.median(metric).is_some()));

    let header =
        ["Runtime", "Client"].into_iter().chain(metrics.iter().map(|metric| metric.name()));
    let lines = entries().map(|(runtime, entry)| {
        let cells =
            metrics.iter().map(|&m| entry.median(m).map_or_else(String::new, |v| m.format(v)));
        [runtime.to_string(), entry.client.to_string()].into_iter().chain(cells).collect()
    });
    format!("### {}: {}\n\n{}\n", row.name, row.title(), table(header, lines))
}

/// Each target beside what was measured.
pub fn targets(outcomes: &[Outcome]) -> String {
    let mut lines = Vec::new();
    let mut met = 0;
    for outcome in outcomes {
        for verdict in verdicts(outcome, outcomes) {
            let metric = verdict.metric;
            let rival =
                verdict.rival.map(|(name, value)| format!("{} ({name})", metric.format(value)));
            met += usize::from(verdict.met);
            lines.push(vec![
                outcome.row.name.clone(),
                outcome.runtime.to_string(),
                metric.name().into(),
                metric.format(verdict.ours),
                rival.unwrap_or_default(),
                verdict.ratio.map(|(ratio, _)| times(ratio)).unwrap_or_default(),
                verdict.goal,
                if verdict.met { "met" } else { "**missed**" }.into(),
            ]);
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    let header =
        ["Row", "Runtime", "Measure", "redlatch", "Best peer", "Ratio", "Target", "Result"];
    let summary = format!("{met} of {} met. {READING}", lines.len());
    format!("## Targets\n\n{}\n{summary}\n", table(header, lines))
}

fn times(Spread { least, median, most }: Spread) -> String {
    format!("{median:.2}x ({least:.1} to {most:.1})")
}

/// Pads the cells, so that the table also reads well in a terminal.
fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    body: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let header: Vec<_> = header.into_iter().map(String::from).collect();
    let mut lines: Vec<_> = [header].into_iter().chain(body).collect();
    let widest = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..lines[0].len()).filter_map(widest).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let render = |line: &Vec<String>| {
        let cells = line.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    lines.iter().map(render).collect()
}
