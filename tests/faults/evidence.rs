//! What went wrong in a round, less what the servers were entitled to lose.

use crate::tally::Tally;
use std::{cell::RefCell, fmt::Write, time::Instant};

const MOST_SHOWN: usize = 25;

/// What no client can prevent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// Two nodes of a Cluster serve one channel, or the link between them breaks.
    Messages,
    /// A key can pass a scan on its way from one node to another.
    KeysInTransit,
    /// Replication is asynchronous, and a deposed primary takes writes. It loses messages too, but
    /// never a confirmed commit or an answer of a stock.
    UnreplicatedWrites,
    /// The server has restarted without its data.
    Everything,
}

impl Loss {
    fn includes(self, other: Loss) -> bool {
        self == other
            || self == Loss::Everything
            || (self, other) == (Loss::UnreplicatedWrites, Loss::Messages)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub from: Instant,
    pub to: Instant,
}

impl Span {
    pub fn since(from: Instant) -> Span {
        Span { from, to: Instant::now() }
    }

    fn overlaps(self, other: Span) -> bool {
        self.from <= other.to && other.from <= self.to
    }
}

pub struct Evidence {
    began: Instant,
    allowed: RefCell<Vec<(Loss, Span)>>,
    findings: RefCell<Vec<Finding>>,
}

struct Finding {
    what: String,
    when: Span,
    /// The loss that would explain it.
    excuse: Option<Loss>,
}

impl Evidence {
    pub fn new(began: Instant) -> Evidence {
        Evidence { began, allowed: RefCell::default(), findings: RefCell::default() }
    }

    /// Notes that the servers may have lost this of the calls that were under way `during` that time.
    pub fn allow(&self, loss: Loss, during: Span) {
        self.allowed.borrow_mut().push((loss, during));
    }

    pub fn allows(&self, loss: Loss, when: Span) -> bool {
        self.allowed.borrow().iter().any(|(it, during)| it.includes(loss) && during.overlaps(when))
    }

    pub fn report(&self, what: String) {
        let when = Span::since(Instant::now());
        self.findings.borrow_mut().push(Finding { what, when, excuse: None });
    }

    pub fn report_unless(&self, excuse: Loss, when: Span, what: String) {
        self.findings.borrow_mut().push(Finding { what, when, excuse: Some(excuse) });
    }

    /// Empty if every finding is excused.
    pub fn breaches(&self, tally: &Tally) -> String {
        let mut breaches = self.findings.take();
        breaches.retain(|finding| {
            let excuse = finding.excuse.filter(|loss| self.allows(*loss, finding.when));
            excuse.inspect(|loss| tally.excused(loss)).is_none()
        });
        let mut text = String::new();
        for Finding { what, when, .. } in breaches.iter().take(MOST_SHOWN) {
            writeln!(text, "  {}: {what}", self.show(*when)).unwrap();
        }
        if !breaches.is_empty() {
            writeln!(text, "  {} in all", breaches.len()).unwrap();
            for (loss, during) in self.allowed.borrow().iter() {
                writeln!(text, "  {}: the servers may lose {loss:?}", self.show(*during)).unwrap();
            }
        }
        text
    }

    fn show(&self, Span { from, to }: Span) -> String {
        format!("{:.3?} to {:.3?}", from - self.began, to - self.began)
    }
}
