//! The ways to sell one unit.

use redlatch::{Client, Confirm, Reserve, Result, Script};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    Naive,
    Watch,
    Script,
    Lock,
    Stock,
}

impl Strategy {
    pub const ALL: [Self; 5] = [Self::Naive, Self::Watch, Self::Script, Self::Lock, Self::Stock];

    pub fn name(self) -> &'static str {
        match self {
            Self::Naive => "read-then-write",
            Self::Watch => "WATCH",
            Self::Script => "script",
            Self::Lock => "lock",
            Self::Stock => "Stock",
        }
    }

    pub fn is_safe(self) -> bool {
        self != Self::Naive
    }
}

static TAKE_ONE: Script = Script::new(
    "if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end
     redis.call('DECR', KEYS[1])
     return 1",
);

/// One client's view of one sale.
#[derive(Clone)]
pub struct Shop {
    db: Client,
    strategy: Strategy,
    key: String,
}

impl Shop {
    pub fn new(db: Client, strategy: Strategy, key: &str) -> Self {
        Self { db, strategy, key: key.into() }
    }

    pub async fn open(&self, units: u64) -> Result<()> {
        match self.strategy {
            Strategy::Stock => self.db.stock(&self.key).add("delivery", units).await.map(drop),
            _ => self.db.set(&self.key, units).await,
        }
    }

    pub async fn left(&self) -> Result<u64> {
        match self.strategy {
            Strategy::Stock => self.db.stock(&self.key).available().await,
            _ => Ok(self.db.get(&self.key).await?.unwrap_or(0)),
        }
    }

    /// Whether the buyer got a unit.
    pub async fn buy(&self, buyer: usize) -> Result<bool> {
        let Self { db, key, .. } = self;
        match self.strategy {
            Strategy::Naive => self.read_then_write().await,
            // The write is applied only if the key is unchanged since the read.
            Strategy::Watch => {
                let take_one = |left: Option<u64>| Some(db.set(key, left?.checked_sub(1)?));
                Ok(db.check_and_set(db.get(key), take_one).await?.is_some())
            }
            // The server runs a script as one step.
            Strategy::Script => db.eval(&TAKE_ONE, key, ()).await,
            // The naive code, one buyer at a time.
            Strategy::Lock => {
                let guard = db.lock(format!("{key}:door")).acquire().await?;
                let bought = guard.run(self.read_then_write()).await??;
                guard.release().await?;
                Ok(bought)
            }
            // It also keeps each order, so a repeat after a lost reply takes no second unit.
            Strategy::Stock => {
                let stock = db.stock(key);
                let state = stock.reserve(buyer, buyer, 1, Duration::from_mins(10)).await?;
                Ok(matches!(state, Reserve::Held { .. })
                    && stock.confirm(buyer).await? == Confirm::Confirmed)
            }
        }
    }

    /// Buyers who read at the same time all see the same unit, and all take it.
    async fn read_then_write(&self) -> Result<bool> {
        let Some(left) = self.left().await?.checked_sub(1) else { return Ok(false) };
        self.db.set(&self.key, left).await?;
        Ok(true)
    }
}
