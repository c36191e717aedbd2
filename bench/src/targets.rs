//! What redlatch aims for in a row, and whether it got there.

use crate::{
    figures::{Entry, Figures, Metric, Outcome, Spread},
    rows::Target,
};

/// How much more CPU an item may cost in a larger reply, for growth to count as linear.
const LINEAR_SLACK: f64 = 1.5;

pub struct Verdict {
    pub metric: Metric,
    pub ours: f64,
    /// Who or what redlatch is compared with, and that figure.
    pub rival: Option<(&'static str, f64)>,
    /// How many times better than the best peer redlatch is, and should be.
    pub ratio: Option<(Spread, f64)>,
    pub goal: String,
    pub met: bool,
}

/// Leaves out the targets whose clients or rows were not run.
pub fn verdicts(outcome: &Outcome, all: &[Outcome]) -> Vec<Verdict> {
    outcome.row.targets.iter().filter_map(|&target| judge(target, outcome, all)).collect()
}

fn our_entry<'a>(outcome: &'a Outcome) -> Option<&'a Entry> {
    outcome.entries.iter().find(|entry| entry.client == ours::NAME)
}

fn our(outcome: &Outcome, metric: Metric) -> Option<f64> {
    our_entry(outcome)?.median(metric)
}

/// How many times better `ours` is than `theirs`.
fn advantage(metric: Metric, ours: f64, theirs: f64) -> f64 {
    if metric.more_is_better() { ours / theirs } else { theirs / ours }
}

/// Compares within each round, which cancels changes in the machine's speed between rounds.
fn advantages(metric: Metric, ours: &Entry, theirs: &Entry) -> Option<Spread> {
    let compare =
        |(a, b): (&Figures, &Figures)| Some(advantage(metric, a.get(metric)?, b.get(metric)?));
    Spread::of(ours.rounds.iter().zip(&theirs.rounds).filter_map(compare))
}

fn judge(target: Target, outcome: &Outcome, all: &[Outcome]) -> Option<Verdict> {
    match target {
        Target::Times(metric, factor) => {
            let entry = our_entry(outcome)?;
            let peers = outcome.entries.iter().filter(|peer| peer.client != ours::NAME);
            let (best, ratio) = peers
                .filter_map(|peer| Some((peer, advantages(metric, entry, peer)?)))
                .min_by(|a, b| a.1.median.total_cmp(&b.1.median))?;
            Some(Verdict {
                metric,
                ours: entry.median(metric)?,
                rival: Some((best.client, best.median(metric)?)),
                ratio: Some((ratio, factor)),
                goal: format!("{factor}x"),
                met: ratio.median >= factor,
            })
        }
        Target::Beyond(metric, bound) => {
            let ours = our(outcome, metric)?;
            let side = if metric.more_is_better() { "over" } else { "under" };
            let goal = format!("{side} {}", metric.format(bound));
            let met = advantage(metric, ours, bound) > 1.0;
            Some(Verdict { metric, ours, rival: None, ratio: None, goal, met })
        }
        Target::LinearFrom(name) => {
            let metric = Metric::Cpu;
            let base =
                all.iter().find(|base| base.row.name == name && base.runtime == outcome.runtime)?;
            let growth = outcome.row.shape.size as f64 / base.row.shape.size as f64;
            let (ours, scaled) = (our(outcome, metric)?, our(base, metric)? * growth);
            let goal = format!("linear, within {LINEAR_SLACK}x");
            let (rival, met) =
                (Some(("the smaller row, scaled", scaled)), ours <= scaled * LINEAR_SLACK);
            Some(Verdict { metric, ours, rival, ratio: None, goal, met })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{placement::Runtime, rows};
    use std::time::Duration;

    #[test]
    fn each_metric_is_judged_against_the_peer_that_is_best_at_it() {
        let run = |client, operations, cpu_ms| {
            let cpu = Duration::from_millis(cpu_ms);
            let figures =
                Figures::new(Duration::from_secs(1), cpu, &[operations], Vec::new(), None);
            Entry { client, rounds: vec![figures] }
        };
        let targets = &[Target::Times(Metric::Cpu, 2.0), Target::Times(Metric::Throughput, 1.6)];
        let row = rows::Row { targets, ..rows::all().remove(0) };
        let entries = vec![run("fast", 200, 800), run(ours::NAME, 300, 300), run("lean", 100, 250)];
        let outcome = Outcome { row: &row, runtime: Runtime::Multi, entries };
        let judged: Vec<_> = verdicts(&outcome, &[])
            .iter()
            .map(|v| format!("{} {:.1} {}", v.rival.unwrap().0, v.ratio.unwrap().0.median, v.met))
            .collect();
        assert_eq!(judged, ["lean 2.5 true", "fast 1.5 false"]);
    }
}
