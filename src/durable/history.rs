//! What this client remembers of one node, and what follows from it: how many replicas a write
//! waits for, and from when a lock may be granted. No I/O.

use std::time::Duration;

use super::{Time, facts::Facts};

/// How long a replica that no Sentinel or Cluster vouches for is waited for after it has gone.
const REPLICA_GRACE: Duration = Duration::from_secs(30);
const LONGEST_DEFAULT_RESTART_DELAY: Duration = Duration::from_secs(30);
const FRESH_UPTIME: Duration = Duration::from_secs(2);
/// Long enough for a holder that can reach a restarted server to learn of its loss.
const FRESH_DELAY: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(crate) struct History {
    run_id: Option<String>,
    start: Start,
    live_replicas: usize,
    most_live: usize,
    most_promotable: usize,
    short_since: Option<Time>,
    was_blind: bool,
}

#[derive(Debug, Default)]
enum Start {
    #[default]
    LongAgo,
    /// Empty and just started when first met: most likely a development server.
    Fresh {
        met: Time,
    },
    Restarted {
        met: Time,
        least_uptime: Duration,
    },
}

/// A time before which a holder that the server has forgotten may still think it has the lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Embargo {
    pub(crate) until: Time,
    /// A restart is certain, rather than merely possible.
    pub(crate) restarted: bool,
}

impl History {
    pub(crate) fn observe(&mut self, facts: &Facts, now: Time) {
        if let Some(run) = facts.run.as_ref().filter(|run| self.run_id.as_ref() != Some(&run.id)) {
            let start = if self.run_id.is_some() || run.loaded_data {
                Start::Restarted {
                    met: now,
                    least_uptime: run.uptime.saturating_sub(Duration::from_secs(1)),
                }
            } else if run.uptime < FRESH_UPTIME {
                Start::Fresh { met: now }
            } else {
                Start::LongAgo
            };
            *self = Self { run_id: Some(run.id.clone()), start, ..Self::default() };
        }
        self.count_replicas(facts.live_replicas, now);
    }

    /// Notes that INFO is not to be had, and says whether that is news.
    pub(crate) fn first_time_blind(&mut self) -> bool {
        !std::mem::replace(&mut self.was_blind, true)
    }

    pub(crate) fn count_replicas(&mut self, live: usize, now: Time) {
        self.live_replicas = live;
        if live >= self.most_live || now >= *self.short_since.get_or_insert(now) + REPLICA_GRACE {
            self.most_live = live;
            self.short_since = None;
        }
    }

    /// How many replicas must confirm a write. `promotable` is the count of Sentinel or Cluster.
    ///
    /// The primary's own word never lowers it at once: one that has been deposed reports no replicas.
    pub(crate) fn required_replicas(&mut self, promotable: Option<usize>) -> usize {
        let promotable = promotable.unwrap_or(0);
        self.most_promotable = self.most_promotable.max(promotable);
        let never_vouched_for = self.most_live.saturating_sub(self.most_promotable);
        self.live_replicas.max(promotable + never_vouched_for)
    }

    /// `delay` is the configured restart delay, if any.
    pub(crate) fn embargo(
        &self,
        ttl: Duration,
        delay: Option<Duration>,
        now: Time,
    ) -> Option<Embargo> {
        let embargo = match self.start {
            Start::LongAgo => return None,
            Start::Fresh { met } => Embargo {
                until: met + delay.map_or(FRESH_DELAY, |delay| delay.min(FRESH_DELAY)),
                restarted: false,
            },
            Start::Restarted { met, least_uptime } => {
                let delay = delay.unwrap_or(ttl.min(LONGEST_DEFAULT_RESTART_DELAY));
                Embargo {
                    until: met.saturating_add(delay.saturating_sub(least_uptime)),
                    restarted: true,
                }
            }
        };
        (now < embargo.until).then_some(embargo)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::facts::Run, *};

    const fn s(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn facts(id: &str, uptime: u64, loaded_data: bool, live_replicas: usize) -> Facts {
        Facts {
            run: Some(Run { id: id.into(), uptime: s(uptime), loaded_data }),
            live_replicas,
            ..Facts::default()
        }
    }

    fn met(facts: &Facts) -> History {
        let mut history = History::default();
        history.observe(facts, s(100));
        history
    }

    #[test]
    fn a_fresh_server_is_usable_after_half_a_second() {
        let history = met(&facts("a", 0, false, 0));
        assert_eq!(
            history.embargo(s(10), None, s(100)),
            Some(Embargo { until: s(100) + FRESH_DELAY, restarted: false })
        );
        assert_eq!(history.embargo(s(10), Some(s(0)), s(100)), None);
        assert_eq!(met(&facts("a", 2, false, 0)).embargo(s(10), None, s(100)), None);
    }

    #[test]
    fn a_restarted_server_grants_nothing_for_one_lease() {
        let mut history = met(&facts("a", 999, false, 0));
        history.observe(&facts("b", 3, false, 0), s(200));
        history.observe(&facts("b", 4, false, 0), s(201));
        let until = |ttl, delay| history.embargo(ttl, delay, s(201)).map(|embargo| embargo.until);
        assert_eq!(until(s(10), None), Some(s(208)));
        assert_eq!(until(s(3600), None), Some(s(228)));
        assert_eq!(until(s(10), Some(s(60))), Some(s(258)));
        assert_eq!(until(s(10), Some(s(0))), None);
        assert_eq!(until(s(3), None), None);
    }

    #[test]
    fn loaded_data_shows_a_restart_to_a_new_client() {
        let embargo = met(&facts("a", 0, true, 0)).embargo(s(10), None, s(100));
        assert_eq!(embargo, Some(Embargo { until: s(110), restarted: true }));
        assert_eq!(met(&facts("a", 11, true, 0)).embargo(s(10), None, s(100)), None);
    }

    #[test]
    fn a_vanished_replica_is_required_for_thirty_seconds_or_until_the_primary_changes() {
        let mut history = met(&facts("a", 99, false, 2));
        for (time, required) in [(101, 2), (130, 2), (131, 1)] {
            history.observe(&facts("a", 99, false, 1), s(time));
            assert_eq!(history.required_replicas(None), required);
        }
        history.observe(&facts("b", 99, false, 0), s(132));
        assert_eq!(history.required_replicas(None), 0);
    }

    #[test]
    fn only_an_authority_lowers_the_count_of_replicas_that_it_knows() {
        let mut history = met(&facts("a", 99, false, 2));
        assert_eq!(history.required_replicas(Some(2)), 2);
        history.count_replicas(0, s(101));
        assert_eq!(history.required_replicas(Some(1)), 1);
        history.count_replicas(0, s(999));
        assert_eq!(history.required_replicas(Some(1)), 1);
    }

    #[test]
    fn a_replica_that_the_authority_has_not_found_yet_is_required_too() {
        let mut history = met(&facts("a", 99, false, 1));
        history.count_replicas(0, s(101));
        assert_eq!(history.required_replicas(Some(0)), 1);
    }
}
