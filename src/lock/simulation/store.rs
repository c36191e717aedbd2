//! The few commands that the lock's scripts use, in memory, and the real scripts on top of them.

use std::{cell::RefCell, rc::Rc};

use mlua::{Function, IntoLua, Lua, Value, Variadic};

use crate::lock::{
    names::Arguments,
    protocol::{SOLO, STEP},
};

/// The lock key and its companion. Expiry times are in ms.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Data {
    pub(super) lock: Option<(String, u64)>,
    pub(super) companion: Vec<(f64, String)>,
    companion_expiry: Option<u64>,
}

impl Data {
    pub(super) fn expire(&mut self, micros: u64) {
        self.lock.take_if(|(_, expiry)| *expiry < micros / 1000);
        if self.companion.is_empty()
            || self.companion_expiry.is_some_and(|expiry| expiry < micros / 1000)
        {
            self.companion.clear();
            self.companion_expiry = None;
        }
    }

    fn score(&self, member: &str) -> Option<f64> {
        self.rank(member).map(|rank| self.companion[rank].0)
    }

    fn add(&mut self, score: f64, member: &str) {
        self.companion.retain(|(_, name)| name != member);
        self.companion.push((score, member.into()));
        self.companion.sort_by(|a, b| a.partial_cmp(b).unwrap());
    }

    fn rank(&self, member: &str) -> Option<usize> {
        self.companion.iter().position(|(_, name)| name == member)
    }
}

/// What a script sees of the server, and what it leaves there.
#[derive(Default)]
pub(super) struct Scene {
    pub(super) data: Data,
    pub(super) micros: u64,
    pub(super) channels: Vec<String>,
    pub(super) published: Vec<(String, String)>,
}

impl Scene {
    fn command(&mut self, lua: &Lua, words: &[&str]) -> mlua::Result<Value> {
        let (data, millis) = (&mut self.data, self.micros / 1000);
        let number = |word: &str| word.parse::<u64>().unwrap();
        let nil = Ok(Value::Boolean(false));
        match *words {
            ["TIME"] => return [self.micros / 1_000_000, self.micros % 1_000_000].into_lua(lua),
            ["GET", _] => {
                return data.lock.as_ref().map_or(nil, |(token, _)| token.as_str().into_lua(lua));
            }
            ["PTTL", "lock"] => return (data.lock.as_ref().unwrap().1 - millis).into_lua(lua),
            ["PTTL", _] => {
                return data.companion_expiry.map_or(-1, |at| (at - millis) as i64).into_lua(lua);
            }
            ["SET", _, token, "NX", "PX", ttl] => {
                assert_eq!(data.lock.replace((token.into(), millis + number(ttl))), None);
            }
            ["SET", _, token, "PXAT", time] => data.lock = Some((token.into(), number(time))),
            ["PEXPIRE", "lock", ttl] => data.lock.as_mut().unwrap().1 = millis + number(ttl),
            ["DEL", _] => data.lock = None,
            ["PEXPIRE", _, ttl] => data.companion_expiry = Some(millis + number(ttl)),
            ["ZSCORE", _, member] => {
                return data.score(member).map_or(nil, |score| score.to_string().into_lua(lua));
            }
            ["ZCARD", _] => return data.companion.len().into_lua(lua),
            ["ZRANK", _, member] => {
                return data.rank(member).map_or(nil, |rank| rank.into_lua(lua));
            }
            ["ZRANGE", _, "0", "0"] => return [data.companion[0].1.as_str()].into_lua(lua),
            ["ZREM", _, ref members @ ..] => {
                let before = data.companion.len();
                data.companion.retain(|(_, member)| !members.contains(&member.as_str()));
                data.expire(self.micros);
                return (before - data.companion.len()).into_lua(lua);
            }
            ["ZADD", _, "GT", "CH", score, member] => {
                let score = score.parse().unwrap();
                let rises = data.score(member).is_none_or(|old| old < score);
                if rises {
                    data.add(score, member);
                }
                return u8::from(rises).into_lua(lua);
            }
            ["ZADD", _, ref pairs @ ..] => {
                pairs.chunks(2).for_each(|pair| data.add(pair[0].parse().unwrap(), pair[1]));
            }
            ["ZINCRBY", _, "1", member] => {
                let score = data.score(member).unwrap() + 1.0;
                data.add(score, member);
                return score.to_string().into_lua(lua);
            }
            ["PUBSUB", "NUMSUB", channel] => {
                return [0, self.channels.iter().filter(|name| *name == channel).count()]
                    .into_lua(lua);
            }
            ["PUBLISH", channel, message] => self.published.push((channel.into(), message.into())),
            _ => panic!("the simulated server lacks {words:?}"),
        }
        Ok(Value::Boolean(true))
    }
}

pub(super) struct Scripts {
    lua: Lua,
    step: Function,
    solo: Function,
    scene: Rc<RefCell<Scene>>,
}

impl Scripts {
    pub(super) fn new() -> Self {
        let (lua, scene) = (Lua::new(), Rc::new(RefCell::new(Scene::default())));
        let shared = Rc::clone(&scene);
        let call = lua.create_function(move |lua, words: Variadic<Value>| {
            // Like a server, and unlike Lua, this keeps every digit of a number.
            let text = |word: &Value| match word {
                Value::Number(number) => number.to_string(),
                other => other.to_string().unwrap(),
            };
            let words: Vec<_> = words.iter().map(text).collect();
            shared.borrow_mut().command(lua, &words.iter().map(String::as_str).collect::<Vec<_>>())
        });
        let call = call.unwrap();
        lua.globals()
            .set("redis", lua.create_table_from([("call", &call), ("pcall", &call)]).unwrap())
            .unwrap();
        let load =
            |source| lua.load(format!("local KEYS, ARGV = ... {source}")).into_function().unwrap();
        Self { step: load(STEP), solo: load(SOLO), scene, lua }
    }

    pub(super) fn run(
        &self,
        solo: bool,
        keys: [&str; 2],
        (op, token, ttl, life): Arguments,
        scene: &mut Scene,
    ) -> Vec<i64> {
        let args = [op.into(), token, ttl.to_string(), life.to_string()];
        scene.data.expire(scene.micros);
        std::mem::swap(scene, &mut self.scene.borrow_mut());
        let reply = match if solo { &self.solo } else { &self.step }.call((keys, args)).unwrap() {
            Value::Table(list) => list.sequence_values().map(Result::unwrap).collect(),
            number => vec![self.lua.unpack(number).unwrap()],
        };
        std::mem::swap(scene, &mut self.scene.borrow_mut());
        reply
    }
}
