//! Runs redlatch and its peers side by side, and prints a Markdown report.
//!
//! To add a row, add a line to `rows.rs` or `survey.rs`; a deployment, a variant in `deployment.rs`.
//! A new kind of work is a module of the `workloads` crate, implemented in `ours` and `peers`.

mod chart;
mod deployment;
mod figures;
mod measure;
mod monitor;
mod placement;
mod report;
mod rows;
mod survey;
mod targets;
mod titles;

use anyhow::{Context, Result, ensure};
use clap::{Parser, builder::RangedU64ValueParser};
use deployment::{Deployment, Site};
use figures::{Entry, Outcome};
use placement::{Placement, Runtime};
use rows::Row;
use std::{path::PathBuf, time::Duration};
use workloads::Contender;

/// Runs redlatch and its peers side by side on a throw-away server.
#[derive(Parser)]
struct Options {
    /// The rows to run, by name or by a prefix that ends in `*`. All of them by default.
    rows: Vec<String>,
    /// Takes the rows from the survey: every feature, at sizes that nothing was tuned to.
    #[arg(long)]
    survey: bool,
    /// Lists the rows, and runs nothing.
    #[arg(long)]
    list: bool,
    /// The clients to run, such as `redlatch,rustis`.
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    #[arg(long, value_delimiter = ',', default_value = "multi,single")]
    runtime: Vec<Runtime>,
    /// How many times each client runs each row. Half as many for the slow rows.
    #[arg(long, default_value_t = 7, value_parser = at_least_one())]
    rounds: usize,
    /// Milliseconds that are timed in each round, and 30 in the survey. Slow rows take longer.
    #[arg(long, default_value_t = 100, default_value_if("survey", "true", "30"), value_parser = at_least_one())]
    millis: usize,
    /// Overrides the number of clients.
    #[arg(long, value_parser = at_least_one())]
    clients: Option<usize>,
    /// Overrides the number of tasks on each client.
    #[arg(long, value_parser = at_least_one())]
    tasks: Option<usize>,
    /// Overrides the bytes in a value, or the items in a pipeline, list or hash.
    #[arg(long, value_parser = at_least_one())]
    size: Option<usize>,
    /// Writes a chart of the ratios to this SVG file. The survey has none.
    #[arg(long)]
    chart: Option<PathBuf>,
}

fn at_least_one() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

impl Options {
    fn selected_rows(&self) -> Result<Vec<Row>> {
        let matches = |pattern: &str, row: &Row| match pattern.strip_suffix('*') {
            Some(prefix) => row.name.starts_with(prefix),
            None => row.name == pattern,
        };
        let mut rows = if self.survey { survey::all() } else { rows::all() };
        for pattern in &self.rows {
            ensure!(rows.iter().any(|row| matches(pattern, row)), "no row {pattern}: see --list");
        }
        rows.retain(|row| self.rows.is_empty() || self.rows.iter().any(|p| matches(p, row)));
        for Row { shape, .. } in &mut rows {
            shape.clients = self.clients.unwrap_or(shape.clients);
            shape.tasks = self.tasks.unwrap_or(shape.tasks);
            shape.size = self.size.unwrap_or(shape.size);
        }
        Ok(rows)
    }

    fn selected_contenders(&self) -> Result<Vec<Contender>> {
        let mut all: Vec<_> = ours::contenders().into_iter().chain(peers::contenders()).collect();
        for name in &self.only {
            ensure!(all.iter().any(|contender| contender.name == name), "no client named {name}");
        }
        all.retain(|contender| {
            self.only.is_empty() || self.only.iter().any(|n| n == contender.name)
        });
        Ok(all)
    }
}

/// This thread is the harness: it keeps time, relays and publishes. Clients run on other threads.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let rows = options.selected_rows()?;
    if options.list {
        rows.iter().for_each(|row| println!("{:26}{}", row.name, row.title()));
        return Ok(());
    }
    let contenders = options.selected_contenders()?;
    let mut faults = Vec::new();
    let outcomes = run(&options, &rows, &contenders, &mut faults).await?;
    publish(&options, &outcomes)?;
    ensure!(faults.is_empty(), "these peers missed rounds of the report:\n{}", faults.join("\n"));
    Ok(())
}

fn publish(options: &Options, outcomes: &[Outcome]) -> Result<()> {
    if options.survey {
        print!("{}", report::survey(outcomes));
        return Ok(());
    }
    print!("{}", report::targets(outcomes));
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::svg(outcomes))
            .with_context(|| format!("writing {}", path.display()))?;
        eprintln!("The chart is in {}", path.display());
    }
    Ok(())
}

async fn run<'a>(
    options: &Options,
    rows: &'a [Row],
    contenders: &[Contender],
    faults: &mut Vec<String>,
) -> Result<Vec<Outcome<'a>>> {
    let placement = Placement::new()?;
    let mut outcomes = Vec::new();
    let mut sites: Vec<(Deployment, Site)> = Vec::new();
    println!("# Benchmarks\n\nCores: {}. Figures are medians.\n", placement.cores());
    for row in rows {
        let entrants: Vec<_> =
            contenders.iter().filter(|contender| row.admits(contender)).collect();
        if entrants.is_empty() {
            continue;
        }
        sites.retain(|(deployment, _)| *deployment == row.deployment);
        let mut by_runtime = Vec::new();
        for (index, &runtime) in options.runtime.iter().enumerate() {
            // A server inherits this thread's cores, so each runtime has its own.
            placement.place_harness(runtime)?;
            if index == sites.len() {
                let site = Site::start(row.deployment).await?;
                if index == 0 {
                    println!("## {}{}\n", site.describe().await?, row.deployment.suffixes().1);
                }
                sites.push((row.deployment, site));
            }
            let (_, site) = &sites[index];
            let entries =
                rounds(options, row, &entrants, site, &placement, runtime, faults).await?;
            site.clear().await?;
            by_runtime.push(Outcome { row, runtime, entries });
        }
        print!("{}", report::row(row, &by_runtime));
        outcomes.extend(by_runtime);
    }
    Ok(outcomes)
}

/// Clients take turns within each round, so that a drift of the machine touches them all alike.
async fn rounds(
    options: &Options,
    row: &Row,
    entrants: &[&Contender],
    site: &Site,
    placement: &Placement,
    runtime: Runtime,
    faults: &mut Vec<String>,
) -> Result<Vec<Entry>> {
    let fixture = row.workload.fixture(row.shape);
    let (rounds, timed) =
        row.schedule(options.rounds, Duration::from_millis(options.millis as u64));
    let trial = measure::Trial { row, fixture: &fixture, site, placement, runtime, timed };
    let mut entries: Vec<_> =
        entrants.iter().map(|entrant| Entry { client: entrant.name, rounds: Vec::new() }).collect();
    site.send(&fixture.setup).await?;
    for round in 0..rounds {
        for turn in 0..entrants.len() {
            let index = (round + turn) % entrants.len();
            let contender = entrants[index];
            if entries[index].rounds.len() < round {
                continue;
            }
            let whose = format!("{} in {}", contender.name, row.name);
            match trial.run(contender).await.context(whose) {
                Ok(figures) => entries[index].rounds.push(figures),
                Err(error) if contender.name.starts_with(ours::NAME) => return Err(error),
                // A peer's fault should not cost the rest of the run.
                Err(error) => {
                    faults.push(format!("from round {} on, {error:#}", round + 1));
                    trial.reset().await?;
                }
            }
        }
    }
    entries.retain(|entry| !entry.rounds.is_empty());
    Ok(entries)
}
