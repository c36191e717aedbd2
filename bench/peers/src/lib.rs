//! The other Rust clients, each set up for the best speed that its documentation offers. That
//! includes running without a timeout on each call, which redlatch keeps.

mod deadpool;
mod fred;
mod redis_rs;
mod rslock;
mod rustis;
mod tls;

use workloads::{
    Contender, commands, features, lock,
    memory::{self, Scale},
    stock, subscriber, watch,
};

pub fn contenders() -> Vec<Contender> {
    vec![
        commands::contender::<redis_rs::RedisRs>("redis-rs"),
        commands::contender::<fred::Fred>("fred"),
        commands::contender::<rustis::Rustis>("rustis"),
        commands::contender::<deadpool::Deadpool>("deadpool-redis"),
        features::contender::<redis_rs::RedisRs>("redis-rs"),
        features::contender::<fred::Fred>("fred"),
        features::contender::<rustis::Rustis>("rustis"),
        subscriber::contender::<redis_rs::Messages>("redis-rs"),
        subscriber::contender::<fred::Messages>("fred"),
        subscriber::contender::<rustis::Messages>("rustis"),
        watch::contender::<deadpool::Deadpool>("deadpool-redis"),
        stock::contender::<redis_rs::RedisRs, 1>("redis-rs"),
        // Its default pause between tries gives the most sections, a short one the shortest waits.
        lock::contender::<rslock::Rslock<200>>("rslock"),
        lock::contender::<rslock::Rslock<10>>("rslock-10ms"),
    ]
}

pub fn scales() -> Vec<Scale> {
    vec![
        memory::scale::<redis_rs::RedisRs, redis_rs::Messages>("redis-rs"),
        memory::scale::<fred::Fred, fred::Messages>("fred"),
        memory::scale::<rustis::Rustis, rustis::Messages>("rustis"),
    ]
}
