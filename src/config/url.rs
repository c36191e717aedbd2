//! URLs. A mistyped one can have its password anywhere, so no error repeats any part of it but the
//! name of a parameter.

use super::{Config, Protocol, Secret};
use crate::error::{Error, Result};
use percent_encoding::percent_decode_str;
use std::{str::FromStr, time::Duration};
use url::Url;

const DEFAULT_PORT: u16 = 6379;
const ESCAPE_HINT: &str = "in a user or password, write # as %23, / as %2F, ? as %3F and @ as %40";

type Setter = fn(Config, &str) -> Result<Config, &'static str>;

const PARAMETERS: &[(&str, Setter)] = &[
    ("username", |config, value| Ok(config.username(value))),
    ("password", |config, value| Ok(config.password(value))),
    ("database", |config, value| Ok(config.database(number(value)?))),
    ("db", |config, value| Ok(config.database(number(value)?))),
    ("protocol", |config, value| Ok(config.protocol(protocol(value)?))),
    ("client_name", |config, value| Ok(config.client_name(value))),
    ("minimal_handshake", |config, value| Ok(config.minimal_handshake(switch(value)?))),
    ("timeout", |config, value| Ok(config.timeout(duration(value)?))),
    ("connect_timeout", |config, value| Ok(config.connect_timeout(duration(value)?))),
    ("idle_timeout", |config, value| Ok(config.idle_timeout(duration(value)?))),
    ("max_connection_age", |config, value| Ok(config.max_connection_age(duration(value)?))),
    ("watch_pool", |config, value| Ok(config.watch_pool(number(value)?))),
    ("blocking_pool", |config, value| Ok(config.blocking_pool(number(value)?))),
    ("request_budget", |config, value| Ok(config.request_budget(size(value)?))),
    ("max_reply_size", |config, value| Ok(config.max_reply_size(size(value)?))),
    ("subscription_buffer", |config, value| Ok(config.subscription_buffer(size(value)?))),
];

impl FromStr for Config {
    type Err = Error;

    /// Parses `redis://[[user]:password@]host[:port][/database][?setting=value&...]`, or the same
    /// with `valkey://`.
    fn from_str(text: &str) -> Result<Self> {
        let url = parse_url(text.trim())?;
        let mut config =
            Config::new(url.host_str().unwrap_or_default(), url.port().unwrap_or(DEFAULT_PORT));
        match (url.username(), url.password()) {
            ("", None) => {}
            // `redis://secret@host` is a password, as redis-cli reads it. `user:@host` is a user.
            (password, None) if !text.contains(":@") => config.password = Some(secret(password)),
            (username, password) => {
                config.username = (!username.is_empty()).then(|| decode(username)).transpose()?;
                config.password = password.map(secret);
            }
        }
        match url.path().trim_matches('/') {
            "" => {}
            path => {
                config.database = number(path).map_err(|_| {
                    Error::config(format!(
                        "the URL's path must be a database number; {ESCAPE_HINT}"
                    ))
                })?;
            }
        }
        // Not `query_pairs`, which would turn the `+` of a password into a space.
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            config = set(config, name, &decode(value)?)?;
        }
        config.validate()?;
        Ok(config)
    }
}

fn parse_url(text: &str) -> Result<Url> {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    if !matches!(scheme.as_deref(), Some("redis" | "valkey")) {
        return Err(Error::config(
            "the URL must start with redis:// or valkey://, as in redis://localhost:6379",
        ));
    }
    let url = Url::parse(text).map_err(|cause| {
        let hint =
            if text.contains('@') { ESCAPE_HINT } else { "an IPv6 address goes in brackets" };
        Error::config(format!("the URL is not valid: {cause} ({hint})"))
    })?;
    // An unescaped `#` or `?` in the password ends the authority early, and leaves the `@` behind.
    let stray_at = |pair: &str| pair.split('=').next().is_some_and(|name| name.contains('@'));
    if url.fragment().is_some() || url.query().is_some_and(|query| query.split('&').any(stray_at)) {
        return Err(Error::config(format!("the URL has a stray # or ?; {ESCAPE_HINT}")));
    }
    Ok(url)
}

fn set(config: Config, name: &str, value: &str) -> Result<Config> {
    let Some((_, setter)) = PARAMETERS.iter().find(|(known, _)| *known == name) else {
        let known: Vec<&str> = PARAMETERS.iter().map(|(known, _)| *known).collect();
        return Err(Error::config(format!(
            "unknown URL parameter `{name}`; there are: {}",
            known.join(", ")
        )));
    };
    setter(config, value)
        .map_err(|wanted| Error::config(format!("the URL parameter `{name}` must be {wanted}")))
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| Error::config("the URL has a % escape that is not UTF-8"))
}

fn secret(text: &str) -> Secret {
    Secret(percent_decode_str(text).collect())
}

fn number<T: FromStr>(value: &str) -> Result<T, &'static str> {
    value.parse().map_err(|_| "a whole number")
}

fn duration(value: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(value).map_err(|_| "a duration with a unit, such as 500ms or 5s")
}

fn size(value: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::parse_size(value).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or("a size, such as 16MiB")
}

fn switch(value: &str) -> Result<bool, &'static str> {
    match value.to_ascii_lowercase().as_str() {
        "" | "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err("true or false"),
    }
}

fn protocol(value: &str) -> Result<Protocol, &'static str> {
    match value.to_ascii_lowercase().as_str() {
        "2" | "resp2" => Ok(Protocol::Resp2),
        "3" | "resp3" => Ok(Protocol::Resp3),
        _ => Err("2 or 3"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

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
}
