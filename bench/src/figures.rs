//! What a run measured.

use crate::{placement::Runtime, rows::Row};
use std::{collections::BTreeMap, time::Duration};
use workloads::Latencies;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    Throughput,
    /// User and system time of the client's threads, for one operation.
    Cpu,
    P50,
    P99,
    Worst,
    /// Commands sent for one operation.
    Commands,
    /// The operations of the least served task over those of the most served.
    Share,
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Throughput => "ops/s",
            Self::Cpu => "CPU/op",
            Self::P50 => "p50",
            Self::P99 => "p99",
            Self::Worst => "worst",
            Self::Commands => "commands/op",
            Self::Share => "least/most served",
        }
    }

    pub fn more_is_better(self) -> bool {
        matches!(self, Self::Throughput | Self::Share)
    }

    pub fn format(self, value: f64) -> String {
        let scaled = |units: &[(f64, &str)]| {
            let (scale, unit) =
                units.iter().rfind(|(scale, _)| value >= *scale).unwrap_or(&units[0]);
            let value = value / scale;
            let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
            format!("{value:.decimals$}{unit}")
        };
        match self {
            Self::Throughput => scaled(&[(1.0, ""), (1e3, " k"), (1e6, " M")]),
            Self::Commands | Self::Share => format!("{value:.2}"),
            _ => scaled(&[(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s")]),
        }
    }
}

/// Times are in seconds. A workload need not have every metric.
#[derive(Clone)]
pub struct Figures(BTreeMap<Metric, f64>);

impl Figures {
    pub fn new(
        elapsed: Duration,
        cpu: Duration,
        counts: &[u64],
        mut latencies: Latencies,
        commands: Option<f64>,
    ) -> Self {
        latencies.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (latencies.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(latencies[rank].as_secs_f64())
        };
        let operations = counts.iter().sum::<u64>() as f64;
        let extremes = counts.iter().min().zip(counts.iter().max());
        let values = [
            (Metric::Throughput, Some(operations / elapsed.as_secs_f64())),
            (Metric::Cpu, Some(cpu.as_secs_f64() / operations)),
            (Metric::P50, percentile(50)),
            (Metric::P99, percentile(99)),
            (Metric::Worst, percentile(100)),
            (Metric::Commands, commands),
            (Metric::Share, extremes.map(|(&least, &most)| least as f64 / most as f64)),
        ];
        Self(values.into_iter().filter_map(|(metric, value)| Some((metric, value?))).collect())
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.0.get(&metric).copied()
    }
}

/// One client's runs of one row, a round each.
pub struct Entry {
    pub client: &'static str,
    pub rounds: Vec<Figures>,
}

impl Entry {
    pub fn median(&self, metric: Metric) -> Option<f64> {
        Spread::of(self.rounds.iter().filter_map(|round| round.get(metric))).map(|all| all.median)
    }
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let (least, most) = (*values.first()?, *values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { least, median, most })
    }
}

/// One row on one runtime.
pub struct Outcome<'a> {
    pub row: &'a Row,
    pub runtime: Runtime,
    pub entries: Vec<Entry>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(operations: u64) -> Figures {
        let latencies = (1..=200).rev().map(Duration::from_millis).collect();
        let second = Duration::from_secs(1);
        Figures::new(2 * second, second, &[operations / 4, operations / 4 * 3], latencies, None)
    }

    #[test]
    fn figures_are_medians_of_rates_and_percentiles() {
        let entry = Entry { client: "", rounds: vec![run(40_000), run(400), run(4000)] };
        let shown = |metric: Metric| entry.median(metric).map(|value| metric.format(value));
        assert_eq!(shown(Metric::Throughput).unwrap(), "2.00 k");
        assert_eq!(shown(Metric::Cpu).unwrap(), "250 µs");
        assert_eq!(shown(Metric::P50).unwrap(), "100 ms");
        assert_eq!(shown(Metric::P99).unwrap(), "198 ms");
        assert_eq!(shown(Metric::Worst).unwrap(), "200 ms");
        assert_eq!(shown(Metric::Share).unwrap(), "0.33");
        assert_eq!(shown(Metric::Commands), None);
    }
}
