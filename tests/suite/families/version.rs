//! Which server a test talks to.

use redlatch::{Client, Value};

/// The first versions that have a command or option.
#[derive(Clone, Copy, Debug)]
pub struct Since {
    redis: Option<(u32, u32)>,
    valkey: Option<(u32, u32)>,
}

impl Since {
    pub const ALWAYS: Since = Since::redis(6, 2);

    /// Valkey has what Redis had in 7.2.
    pub const fn redis(major: u32, minor: u32) -> Since {
        let is_shared = major < 7 || (major == 7 && minor <= 2);
        Since { redis: Some((major, minor)), valkey: if is_shared { Some((0, 0)) } else { None } }
    }

    pub const fn valkey(major: u32, minor: u32) -> Since {
        Since { redis: None, valkey: Some((major, minor)) }
    }

    pub const fn or_valkey(self, major: u32, minor: u32) -> Since {
        Since { valkey: Some((major, minor)), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Version {
    is_valkey: bool,
    number: (u32, u32),
}

impl Version {
    pub async fn of(db: &Client) -> Version {
        let info = db.info("server").await.unwrap();
        let valkey = info.get::<String>("valkey_version");
        let text = valkey.clone().or(info.get("redis_version")).unwrap();
        let mut numbers = text.split('.').map(|number| number.parse().unwrap());
        Version {
            is_valkey: valkey.is_some(),
            number: (numbers.next().unwrap(), numbers.next().unwrap()),
        }
    }

    pub fn has(self, since: Since) -> bool {
        let first = if self.is_valkey { since.valkey } else { since.redis };
        first.is_some_and(|first| first <= self.number)
    }
}

pub async fn knows_command(db: &Client, name: &[u8]) -> bool {
    db.cmd::<Vec<Value>>("COMMAND INFO").arg(name).await.unwrap() != [Value::Nil]
}
