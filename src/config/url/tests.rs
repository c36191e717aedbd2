use super::*;
use crate::{config::Protocol, error::ErrorKind};
use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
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

#[cfg(unix)]
#[test]
fn unix_sockets() {
    for url in [
        "unix://app:pw@/run/my%20redis.sock?db=2",
        "redis+unix:///run/my redis.sock?db=2&user=app&pass=pw",
        "unix:/run/my%20redis.sock?database=2&username=app&password=pw",
        "redis-socket://app:pw@/run/my%20redis.sock?database=2",
    ] {
        let config: Config = url.parse().unwrap();
        assert_eq!((seeds(&config).as_str(), config.database), ("/run/my redis.sock", 2), "{url}");
        assert_eq!(credentials(url), (Some("app".into()), Some("pw".into())), "{url}");
    }
}

const TLS_URLS: [&str; 7] = [
    "rediss://default:a+b=@h:6380",
    "VALKEYS://h/0?ssl_cert_reqs=CERT_REQUIRED",
    "redis://h?ssl=True",
    "redis://h?tls_ca=ca.pem",
    "tls://h",
    "rediss-cluster://h",
    "valkeys+sentinel://h/shop?sentinel_tls=false",
];

#[cfg(feature = "tls")]
#[test]
fn the_ways_to_ask_for_tls() {
    for url in TLS_URLS {
        assert!(url.parse::<Config>().unwrap().tls.is_some(), "{url}");
    }
    let sentinels = |url: &str| url.parse::<Config>().unwrap().for_sentinels().tls;
    assert!(sentinels("rediss+sentinel://h/shop").is_some());
    assert!(sentinels("rediss+sentinel://h/shop?sentinel_tls=off").is_none());
    assert!(sentinels("redis+sentinel://h/shop?sentinel_tls").is_some());
    let own =
        sentinels("rediss+sentinel://h/shop?sentinel_tls_server_name=s&tls_ca=ca.pem").unwrap();
    assert!(own.ca.is_some() && own.server_name.as_deref() == Some("s"));
}

#[cfg(not(feature = "tls"))]
#[test]
fn tls_without_its_feature_names_the_feature() {
    for url in TLS_URLS.into_iter().chain(["redis+sentinel://h/shop?sentinel_tls"]) {
        let error = url.parse::<Config>().unwrap_err().to_string();
        assert!(error.contains("`tls` feature"), "{url}: {error}");
    }
}

#[test]
fn what_other_tools_take_is_explained() {
    for (url, cause) in [
        ("\"redis://:hunter2@h\"", "quotes"),
        ("redis-cli -u redis://:hunter2@h", "must start with"),
        ("h:6380,password=hunter2,ssl=True,abortConnect=False", "connection string"),
        ("redis://h:6380,password=hunter2", "connection string"),
        ("rediss://:hunter2@h/#insecure", "always verified"),
        ("rediss://:hunter2@h?ssl_cert_reqs=none", "always verified"),
        ("rediss://:hunter2@h?ssl=false", "`ssl`"),
        ("redis://app:hunter2", "password before an @"),
        ("redis://:hunter2@a,,b", "host is missing"),
        ("redis+sentinel://:hunter2@h", "name of the service"),
        ("redis+sentinel://app:1/hunter2@h/shop", "%2F"),
        ("redis://h?sentinel_password=hunter2", "no service"),
        ("redis://h?password=a&hunter2", "%26"),
        ("redis://h?password=a&hunter2=b", "%26"),
        ("redis://h?map_address=hunter2", "FROM=TO"),
        ("unix://run/redis.sock", "third slash"),
        ("redis:///run/redis.sock", "unix://"),
        ("redis://:hunter2@a:1,redis://b:2", "several servers"),
        ("redis+sentinel://h?sentinel=shop&password=a#hunter2", "%23"),
        ("redis://:hunter2@h?allow_eviction=", "true or false"),
    ] {
        let text = url.parse::<Config>().unwrap_err().to_string();
        assert!(text.contains(cause) && !text.contains("hunter2"), "{url}: {text}");
    }
}

proptest::proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_unescaped_password_is_taken_whole_or_refused_unseen(
        before in "[a-z0-9/?#@:,=&+\\[\\]]{0,4}",
        after in "[a-z0-9/?#@:,=&+\\[\\]]{0,4}",
    ) {
        let password = format!("{before}hunter2{after}");
        match format!("redis://app:{password}@h:1/2").parse::<Config>() {
            Ok(config) => assert_eq!((seeds(&config), config.password), ("h:1".into(), Some(secret(&password)))),
            Err(error) => assert!(!error.to_string().contains("hunter2"), "{error}"),
        }
    }
}
