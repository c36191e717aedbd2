//! The Markdown report.

use crate::{
    figures::{Metric, Outcome, Spread},
    rows::Row,
    targets::{Verdict, verdicts},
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
            met += usize::from(verdict.met);
            let mut cells = verdict_cells(outcome, &verdict);
            cells.extend([verdict.goal, if verdict.met { "met" } else { "**missed**" }.into()]);
            lines.push(cells);
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    let header = VERDICT.into_iter().chain(["Target", "Result"]);
    let summary = format!("{met} of {} met. {READING}", lines.len());
    format!("## Targets\n\n{}\n{summary}\n", table(header, lines))
}

/// One line for each row, then the measures at which redlatch is behind, worst first.
pub fn survey(outcomes: &[Outcome]) -> String {
    let by_row = || outcomes.chunk_by(|a, b| a.row.name == b.row.name);
    let Some(first) = by_row().next() else { return String::new() };
    let mut header = vec!["Work".to_string(), "redlatch".into(), "Best peer".into()];
    for Outcome { runtime, .. } in first {
        header.extend([format!("Cost, {runtime}"), "ops/s".into()]);
    }
    let (mut lines, mut behind) = (Vec::new(), Vec::new());
    for group in by_row() {
        let mut line = vec![group[0].row.title(), String::new(), String::new()];
        for outcome in group {
            let verdicts = verdicts(outcome, outcomes);
            line.extend([0, 1].map(|nth| verdicts.get(nth).map(ratio_cell).unwrap_or_default()));
            if let Some(cost) = verdicts.first() {
                (line[1], line[2]) = (cost.metric.format(cost.ours), rival_cell(cost));
            }
            behind.extend(verdicts.into_iter().filter(|it| !it.met).map(|it| (outcome, it)));
        }
        lines.push(line);
    }
    let ratio = |verdict: &Verdict| verdict.ratio.map_or(0.0, |(ratio, _)| ratio.median);
    behind.sort_by(|a, b| ratio(&a.1).total_cmp(&ratio(&b.1)));
    format!(
        "## Survey\n\n{}\nCost is CPU for one operation, or the p99 of small calls beside bulk. The two \
         figures are from the {} runtime. A ratio above 1 is in redlatch's favour, and bold is \
         behind: a higher cost, or over 5% less throughput.\n\n## Behind\n\n{}",
        table(header.iter().map(String::as_str), lines),
        first[first.len() - 1].runtime,
        table(VERDICT, behind.iter().map(|(outcome, verdict)| verdict_cells(outcome, verdict))),
    )
}

fn ratio_cell(verdict: &Verdict) -> String {
    let bold = if verdict.met { "" } else { "**" };
    verdict.ratio.map(|(ratio, _)| format!("{bold}{:.2}x{bold}", ratio.median)).unwrap_or_default()
}

fn rival_cell(verdict: &Verdict) -> String {
    let cell = |(name, value)| format!("{} ({name})", verdict.metric.format(value));
    verdict.rival.map(cell).unwrap_or_default()
}

const VERDICT: [&str; 6] = ["Row", "Runtime", "Measure", "redlatch", "Best peer", "Ratio"];

fn verdict_cells(outcome: &Outcome, verdict: &Verdict) -> Vec<String> {
    vec![
        outcome.row.name.clone(),
        outcome.runtime.to_string(),
        verdict.metric.name().into(),
        verdict.metric.format(verdict.ours),
        rival_cell(verdict),
        verdict.ratio.map(|(ratio, _)| times(ratio)).unwrap_or_default(),
    ]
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
