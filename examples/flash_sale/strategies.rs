//! The ways to sell one unit.

use redlatch::{Client, Result, Script};

#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    Naive,
    Watch,
    Script,
    Lock,
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Naive, Self::Watch, Self::Script, Self::Lock];

    pub fn name(self) -> &'static str {
        match self {
            Self::Naive => "read-then-write",
            Self::Watch => "WATCH",
            Self::Script => "script",
            Self::Lock => "lock",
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
        self.db.set(&self.key, units).await
    }

    pub async fn left(&self) -> Result<u64> {
        Ok(self.db.get(&self.key).await?.unwrap_or(0))
    }

    /// Whether the buyer got a unit.
    pub async fn buy(&self) -> Result<bool> {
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
        }
    }

    /// Buyers who read at the same time all see the same unit, and all take it.
    async fn read_then_write(&self) -> Result<bool> {
        let Some(left) = self.left().await?.checked_sub(1) else { return Ok(false) };
        self.db.set(&self.key, left).await?;
        Ok(true)
    }
}
