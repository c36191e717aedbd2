//! What a server's INFO says about the ways it could forget a write.

use std::time::Duration;

/// A healthy replica acknowledges every second.
const LONGEST_LIVE_LAG: u64 = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Facts {
    /// Proxies may leave it out.
    pub(crate) run: Option<Run>,
    /// The replicas that are in sync and acknowledging.
    pub(crate) live_replicas: usize,
    pub(crate) eviction: Eviction,
}

/// One life of a server process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) id: String,
    /// A difference of whole seconds, so up to a second too long.
    pub(crate) uptime: Duration,
    /// It read data at start, so it had an earlier life.
    pub(crate) loaded_data: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Eviction {
    #[default]
    Unknown,
    Never,
    /// With the name of the policy.
    Possible(String),
}

impl Facts {
    pub(crate) fn parse(info: &str) -> Self {
        let fields = || info.lines().filter_map(|line| line.split_once(':'));
        let text = |name: &str| fields().find(|(key, _)| *key == name).map(|(_, value)| value);
        let number = |name: &str| text(name)?.parse::<u64>().ok();
        let numbered = |prefix: &'static str| {
            fields()
                .filter(move |(key, _)| {
                    key.strip_prefix(prefix).is_some_and(|index| index.parse::<u32>().is_ok())
                })
                .map(|(_, record)| record)
        };

        let from_snapshot = match number("rdb_last_load_keys_loaded")
            .zip(number("rdb_last_load_keys_expired"))
        {
            Some(counts) => counts != (0, 0),
            // Redis 6.2 does not say, but a key that no change accounts for was loaded.
            None => {
                let keys =
                    numbered("db").filter_map(|db| part(db, "keys")).fold(0, u64::saturating_add);
                number("rdb_changes_since_last_save").is_some_and(|changes| keys > changes)
            }
        };
        // The size of the AOF is reported only once it has been loaded.
        let loaded_data = from_snapshot
            || ["aof_base_size", "loading"].into_iter().any(|name| number(name) > Some(0));
        let is_live = |replica: &&str| {
            replica.contains("state=online")
                && part(replica, "lag").is_none_or(|lag| lag <= LONGEST_LIVE_LAG)
        };
        Self {
            run: text("run_id").zip(number("uptime_in_seconds")).map(|(id, uptime)| Run {
                id: id.to_owned(),
                uptime: Duration::from_secs(uptime),
                loaded_data,
            }),
            live_replicas: numbered("slave").filter(is_live).count(),
            eviction: match (number("maxmemory"), text("maxmemory_policy")) {
                (Some(0), _) | (_, Some("noeviction")) => Eviction::Never,
                (_, Some(policy)) => Eviction::Possible(policy.to_owned()),
                (_, None) => Eviction::Unknown,
            },
        }
    }
}

/// A number in a record like `ip=::1,state=online,lag=0`.
fn part(record: &str, name: &str) -> Option<u64> {
    record.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loaded_data(fields: &str) -> bool {
        Facts::parse(&format!("run_id:a\r\nuptime_in_seconds:1\r\n{fields}"))
            .run
            .unwrap()
            .loaded_data
    }

    #[test]
    fn loaded_data_is_told_from_data_written_since_the_start() {
        let counted =
            |keys| format!("rdb_last_load_keys_expired:0\r\nrdb_last_load_keys_loaded:{keys}\r\n");
        assert!(loaded_data(&counted(1)));
        assert!(!loaded_data(&(counted(0) + "aof_base_size:0\r\ndb0:keys=5,expires=0\r\n")));
        assert!(loaded_data(&(counted(0) + "aof_base_size:89\r\n")));
        assert!(loaded_data(
            "rdb_changes_since_last_save:2\r\ndb0:keys=2,expires=0\r\ndb3:keys=1,expires=0\r\n"
        ));
        assert!(!loaded_data(
            "rdb_changes_since_last_save:3\r\ndb0:keys=2,expires=0\r\ndb3:keys=1,expires=0\r\n"
        ));
    }

    #[test]
    fn only_replicas_that_acknowledge_are_live() {
        let facts = Facts::parse(
            "role:master\r\nconnected_slaves:3\r\nslave0:ip=::1,port=1,state=online,offset=9,lag=1\r\n\
             slave1:ip=::1,port=2,state=wait_bgsave,offset=0,lag=0\r\n\
             slave2:ip=::1,port=3,state=online,offset=9,lag=20\r\nslave_expires_tracked_keys:0\r\n",
        );
        assert_eq!(facts.live_replicas, 1);
    }

    #[test]
    fn eviction_needs_both_a_limit_and_a_policy() {
        let eviction = |info| Facts::parse(info).eviction;
        assert_eq!(eviction("maxmemory:0\r\nmaxmemory_policy:allkeys-lru"), Eviction::Never);
        assert_eq!(eviction("maxmemory:9\r\nmaxmemory_policy:noeviction"), Eviction::Never);
        assert_eq!(
            eviction("maxmemory:9\r\nmaxmemory_policy:volatile-ttl"),
            Eviction::Possible("volatile-ttl".into())
        );
        assert_eq!(
            eviction("maxmemory_policy:volatile-lru"),
            Eviction::Possible("volatile-lru".into())
        );
        assert_eq!(Facts::parse(""), Facts::default());
    }
}
