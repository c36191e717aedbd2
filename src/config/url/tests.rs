use super::*;
use crate::{config::Protocol, error::ErrorKind};
use std::time::Duration;

fn credentials(url: &str) -> (Option<String>, Option<String>) {
    let config: Config = url.parse().unwrap();
    (config.username, config.password.map(|secret| String::from_utf8(secret.0).unwrap()))
}

#[test]
fn hosts_ports_and_databases() {
    for (url, address, database) in [
        ("redis://localhost", "localhost:6379", 0),
        (" VALKEY://cache_1.internal:7000/ \n", "cache_1.internal:7000", 0),
        ("redis://[::1]:6380/3", "[::1]:6380", 3),
        ("redis://10.0.0.1/?db=4", "10.0.0.1:6379", 4),
    ] {
        let config: Config = url.parse().unwrap();
        assert_eq!((config.address.to_string().as_str(), config.database), (address, database));
    }
}

#[test]
fn users_and_passwords() {
    let some = |text: &str| Some(text.to_owned());
    assert_eq!(credentials("redis://:p%40ss@h"), (None, some("p@ss")));
    assert_eq!(credentials("redis://secret@h"), (None, some("secret")));
    assert_eq!(credentials("redis://app:@h"), (some("app"), None));
    assert_eq!(credentials("redis://app:p@s:s+w=%@h"), (some("app"), some("p@s:s+w=%")));
    assert_eq!(
        credentials("redis://h?username=app&password=a+b@c=="),
        (some("app"), some("a+b@c=="))
    );
}

#[test]
fn settings_carry_units() {
    let config: Config =
        "redis://h?timeout=1.5s&protocol=resp2&max_reply_size=2MiB&minimal_handshake"
            .parse()
            .unwrap();
    assert_eq!(config.timeout, Duration::from_millis(1500));
    assert_eq!(config.protocol, Protocol::Resp2);
    assert_eq!(config.max_reply_size, 2 << 20);
    assert!(config.minimal_handshake);
}

#[test]
fn a_bad_url_names_its_cause_and_never_its_password() {
    for (url, cause) in [
        ("localhost:6379", "must start with redis://"),
        ("http://:hunter2@h", "must start with redis://"),
        ("redis://", "host is missing"),
        ("redis://::1", "brackets"),
        ("redis://h:70000", "port"),
        ("redis://:hunter2#x@h", "%23"),
        ("redis://app:12#hunter2@h", "%23"),
        ("redis://app:12/hunter2@h", "%2F"),
        ("redis://app:12?hunter2@h", "%3F"),
        ("redis://:hunter2@h?timeout=5", "with a unit"),
        ("redis://:hunter2@h?timeuot=5s", "`timeuot`"),
        ("redis://:hunter2@h?watch_pool=0", "watch_pool"),
    ] {
        let error = url.parse::<Config>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        let text = error.to_string();
        assert!(text.contains(cause) && !text.contains("hunter2"), "{url}: {text}");
    }
}

fn seeds(config: &Config) -> String {
    config.seeds().map(Address::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn several_seeds() {
    for url in [
        "redis://a:1,[::1]:2,c",
        "redis+cluster://:p,w@a:1, [::1]:2,c/",
        "redis-cluster://a:1?node=[::1]:2&node=c",
        "redis://a:1?addr=[::1]:2&seed=c:6379",
    ] {
        assert_eq!(seeds(&url.parse().unwrap()), "a:1 [::1]:2 c:6379", "{url}");
    }
}

#[test]
fn sentinels_have_credentials_of_their_own() {
    for url in [
        "redis+sentinel://:data@a:1,b/my%20shop/3?sentinel_password=own",
        "valkey+sentinel://:data@a:1,b/my%20shop?db=3&sentinel_password=own",
        "redis-sentinel://data@a:1,b/3?sentinelPassword=own#my%20shop",
        "redis-sentinel://:data@a:1/3?node=b&sentinelServiceName=my%20shop&sentinelPassword=own",
    ] {
        let config: Config = url.parse().unwrap();
        assert_eq!(seeds(&config), "a:1 b:26379", "{url}");
        assert_eq!((config.service(), config.database), (Some("my shop"), 3), "{url}");
        assert_eq!(config.password, Some(secret("data")));
        let sentinels = config.for_sentinels();
        assert_eq!((sentinels.password, sentinels.database), (Some(secret("own")), 0));
    }
    let config: Config = "redis+sentinel://app:data@a/shop".parse().unwrap();
    assert_eq!((config.for_sentinels().username, config.for_sentinels().password), (None, None));
}

#[test]
fn the_first_mapping_that_matches_wins() {
    let url = "redis://h?map_address=10.0.0.1:1=a:7&map_address=[fd00::1]=b&map_address=*:9=c";
    let config: Config = url.parse().unwrap();
    for (host, port, reachable) in [
        ("10.0.0.1", 1, "a:7"),
        ("10.0.0.1", 2, "10.0.0.1:2"),
        ("fd00::1", 9, "b:9"),
        ("other", 9, "c:9"),
    ] {
        assert_eq!(config.reachable(Address::new(host.into(), port)).to_string(), reachable);
    }
}
