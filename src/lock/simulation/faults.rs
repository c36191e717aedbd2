//! What goes wrong, and when.

use super::{SECOND, World, network::Server};

pub(super) struct Plot {
    pub(super) faulty: bool,
    pub(super) restarts: bool,
    fails_over: bool,
}

impl World<'_> {
    /// Chooses the kind of run and starts its servers.
    pub(super) fn plot(&mut self) -> Plot {
        let kind = self.rng.u8(0..10);
        let plot =
            Plot { faulty: kind >= 2, restarts: matches!(kind, 5 | 6), fails_over: kind >= 7 };
        let skew = self.ttl.min(3 * SECOND) / 25;
        let replica = (plot.fails_over || kind == 1).then_some(1);
        self.servers.push(Server { skew: self.rng.u64(0..skew), replica, ..Server::default() });
        self.servers.push(Server { skew: self.rng.u64(0..skew), ..Server::default() });
        plot
    }

    pub(super) fn schedule_faults(&mut self, plot: &Plot) {
        let moment = |world: &mut Self| world.rng.u64(0..3 * world.ttl) >> world.rng.u32(0..5);
        for _ in 0..if plot.faulty { self.rng.u8(1..=6) } else { 0 } {
            let at = moment(self);
            self.after(at, None, Self::mishap);
        }
        if plot.restarts {
            let at = moment(self);
            self.after(at, None, |world| {
                let snapshot = if world.chance(50) {
                    world.servers[0].data.clone()
                } else {
                    Default::default()
                };
                let age = world.some_time(world.ttl);
                world.after(age, None, |world| world.restart(snapshot));
            });
        }
        if plot.fails_over {
            let (at, lag) = (moment(self), self.some_time(2 * self.ttl));
            self.after(at, None, move |world| {
                world.servers[0].replicated_at = world.now + lag + world.latency
            });
            let failover = at + self.rng.u64(0..=2 * lag);
            self.after(failover, None, Self::fail_over);
        }
    }

    fn mishap(&mut self) {
        let (process, length) =
            (self.rng.usize(0..self.processes.len()), self.rng.u64(0..2 * self.ttl));
        let until = self.now + (length >> self.rng.u32(0..4));
        let Some(link) = self.processes[process].link else { return };
        match self.rng.u8(0..6) {
            0 => self.processes[process].paused_until = until,
            1 => self.links[link].broken = true,
            2 => self.give_up_link(link),
            3 => {
                self.processes[process].offline_until = until;
                self.give_up_link(link);
            }
            direction => {
                let arrival = &mut self.links[link].arrivals[usize::from(direction - 4)];
                *arrival = until.max(*arrival);
                // What is held up on its way may arrive long after its sender has given up.
                if self.chance(50) {
                    let patience = self.rng.u64(0..=until - self.now);
                    self.after(patience, Some(process), move |world| world.give_up_link(link));
                }
            }
        }
    }

    fn restart(&mut self, data: super::store::Data) {
        let up = self.now + self.some_time(self.ttl);
        self.servers[0] = Server {
            data,
            runs: 1,
            started: up,
            down_until: up,
            ..std::mem::take(&mut self.servers[0])
        };
        // Grants that are still on their way count as from before.
        self.last_fence_before_restart = (self.servers[0].clock(self.now) + 1000) * 64;
        for link in 0..self.links.len() {
            if self.chance(80) {
                let (delay, process) = (self.some_time(self.ttl), self.links[link].process);
                self.after(delay, Some(process), move |world| world.give_up_link(link));
            }
        }
    }

    /// The old primary goes on serving whoever has not heard of the new one.
    fn fail_over(&mut self) {
        self.servers[0].replica = None;
        self.primary = 1;
        for process in 0..self.processes.len() {
            let delay = self.rng.u64(0..2 * self.ttl) >> self.rng.u32(0..6);
            self.after(delay, Some(process), move |world| {
                world.processes[process].server = 1;
                if let Some(link) = world.processes[process].link {
                    world.give_up_link(link);
                }
            });
        }
    }
}
