//! An SVG chart of redlatch's ratio to the best peer, for the first target of each row.

use crate::{figures::Outcome, placement::Runtime, targets::verdicts};

/// The mean of a wide sans-serif font, with room to spare.
const LETTER_WIDTH: f64 = 7.0;
const MARGIN: f64 = 16.0;
const PLOT_WIDTH: f64 = 400.0;
const TOP: f64 = 84.0;
const BAR: f64 = 12.0;
const GAP: f64 = 9.0;
/// The axis is logarithmic, so that twice as good and half as good are equally long.
const TICKS: [f64; 7] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0];

fn x(ratio: f64) -> f64 {
    let (least, most) = (TICKS[0], TICKS[TICKS.len() - 1]);
    PLOT_WIDTH * (ratio.clamp(least, most) / least).log(most / least)
}

fn colour(runtime: Runtime) -> &'static str {
    match runtime {
        Runtime::Multi => "#b3261e",
        Runtime::Single => "#f0a058",
    }
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' {attributes}>{content}</text>\n")
}

fn rect(x: f64, y: f64, width: f64, height: f64, fill: &str) -> String {
    format!("<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' fill='{fill}'/>\n")
}

pub fn svg(outcomes: &[Outcome]) -> String {
    let (bars, longest_label, bottom) = bars(outcomes);
    let plot_left = 2.0 * MARGIN + LETTER_WIDTH * longest_label as f64;
    let (width, height) = (plot_left + PLOT_WIDTH + 70.0, bottom + 12.0);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='12' fill='#222'>\n"
    );
    svg += &rect(0.0, 0.0, width, height, "#fff");
    svg += &text(
        MARGIN,
        26.0,
        "font-size='16'",
        "How many times better than the best peer redlatch is",
    );
    for (left, runtime) in [(MARGIN, Runtime::Multi), (136.0, Runtime::Single)] {
        svg += &rect(left, 39.0, BAR, BAR, colour(runtime));
        svg += &text(left + 18.0, 49.0, "", &runtime.to_string());
    }
    svg += &(rect(270.0, 39.0, 2.0, BAR, "#222") + &text(278.0, 49.0, "", "target"));
    svg += &format!("<g transform='translate({plot_left})'>\n");
    for tick in TICKS {
        let fill = if tick == 1.0 { "#777" } else { "#e4e4e4" };
        svg += &rect(x(tick) - 0.5, TOP - 6.0, 1.0, bottom - TOP + 6.0, fill);
        svg += &text(x(tick), TOP - 12.0, "text-anchor='middle'", &format!("{tick}x"));
    }
    svg + &bars + "</g>\n</svg>\n"
}

/// The labelled bars, the letters in the longest label, and where the bars end.
fn bars(outcomes: &[Outcome]) -> (String, usize, f64) {
    let (mut svg, mut longest, mut y) = (String::new(), 0, TOP);
    for group in outcomes.chunk_by(|a, b| a.row.name == b.row.name) {
        let top = y;
        let mut label = None;
        for outcome in group {
            let first = verdicts(outcome, outcomes).into_iter().next();
            let Some((metric, (ratio, target))) = first.and_then(|v| Some((v.metric, v.ratio?)))
            else {
                continue;
            };
            let ratio = ratio.median;
            let (from, to) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
            svg += &rect(from, y, to - from, BAR - 1.0, colour(outcome.runtime));
            svg += &rect(x(target) - 1.0, y, 2.0, BAR, "#222");
            svg +=
                &text(to.max(x(target)) + 5.0, y + 9.5, "font-size='10'", &format!("{ratio:.2}x"));
            label = Some(format!("{} ({})", outcome.row.title(), metric.name()));
            y += BAR;
        }
        if let Some(label) = label {
            svg += &text(-10.0, top.midpoint(y) + 4.0, "text-anchor='end'", &label);
            longest = longest.max(label.chars().count());
            y += GAP;
        }
    }
    (svg, longest, y)
}
