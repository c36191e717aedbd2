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

    fn score(&self, lua: &Lua, member: &str) -> mlua::Result<Value> {
        let score = self.rank(member).map(|rank| self.companion[rank].0.to_string());
        score.map_or(Ok(Value::Boolean(false)), |score| score.into_lua(lua))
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
            ["PTTL", _] => return (data.lock.as_ref().unwrap().1 - millis).into_lua(lua),
            ["SET", _, token, "NX", "PX", ttl] => {
                assert_eq!(data.lock.replace((token.into(), millis + number(ttl))), None);
            }
            ["SET", _, token, "PXAT", time] => data.lock = Some((token.into(), number(time))),
            ["PEXPIRE", "lock", ttl] => data.lock.as_mut().unwrap().1 = millis + number(ttl),
            ["DEL", _] => data.lock = None,
            ["PEXPIRE", _, ttl] => data.companion_expiry = Some(millis + number(ttl)),
            ["ZSCORE", _, member] => return data.score(lua, member),
            ["ZMSCORE", _, first, second] => {
                return [data.score(lua, first)?, data.score(lua, second)?].into_lua(lua);
            }
            ["ZRANK", _, member] => {
                return data.rank(member).map_or(nil, |rank| rank.into_lua(lua));
            }
            ["ZRANGE", _, "0", "0", ref with_scores @ ..] => {
                let first = data
                    .companion
                    .first()
                    .map(|(score, member)| [member.clone(), score.to_string()]);
                return first
                    .into_iter()
                    .flatten()
                    .take(1 + with_scores.len())
                    .collect::<Vec<_>>()
                    .into_lua(lua);
            }
            ["ZREM", _, ref members @ ..] => {
                data.companion.retain(|(_, member)| !members.contains(&member.as_str()));
                data.expire(self.micros);
            }
            ["ZADD", _, ref pairs @ ..] => {
                for pair in pairs.chunks(2) {
                    data.companion.retain(|(_, member)| member != pair[1]);
                    data.companion.push((pair[0].parse().unwrap(), pair[1].into()));
                }
                data.companion.sort_by(|a, b| a.partial_cmp(b).unwrap());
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
        let call = lua.create_function(move |lua, words: Variadic<String>| {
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
