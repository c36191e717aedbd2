//! The `name=value` settings of a URL.

use super::{Address, Config, Protocol, Tls, url::address};
use crate::error::{Error, Result};
use std::{str::FromStr, time::Duration};

/// The error is what the value must be.
type Setter = fn(Config, &str) -> Result<Config, &'static str>;

const PARAMETERS: &[(&str, Setter)] = &[
    ("username", |config, value| Ok(config.username(value))),
    ("password", |config, value| Ok(config.password(value))),
    ("database", |config, value| Ok(config.database(number(value)?))),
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
    ("replicas", |config, value| Ok(config.replicas(number(value)?))),
    ("lock_restart_delay", |config, value| Ok(config.lock_restart_delay(duration(value)?))),
    ("allow_eviction", |config, value| Ok(config.allow_eviction(switch(value)?))),
    ("tls", |config, value| match (switch(value)?, config.tls.is_some()) {
        (false, true) => Err("true where the rest of the URL asks for TLS"),
        (false, false) => Ok(config),
        (true, _) => Ok(edit_tls(config, |tls| tls)),
    }),
    ("tls_ca", |config, value| Ok(edit_tls(config, |tls| tls.ca_file(value)))),
    ("tls_cert", |config, value| Ok(edit_tls(config, |tls| tls.cert_file(value)))),
    ("tls_key", |config, value| Ok(edit_tls(config, |tls| tls.key_file(value)))),
    ("tls_server_name", |config, value| Ok(edit_tls(config, |tls| tls.server_name(value)))),
    ("seed", |config, value| {
        let seed = address(value, config.default_port()).map_err(|_| "a host and port")?;
        Ok(config.seed(seed.host(), seed.port()))
    }),
    ("map_address", map_address),
    ("sentinel", |config, value| Ok(config.sentinel(value))),
    ("sentinel_username", |config, value| Ok(config.sentinel_username(value))),
    ("sentinel_password", |config, value| Ok(config.sentinel_password(value))),
    ("sentinel_tls", |config, value| {
        Ok(if switch(value)? {
            edit_sentinel_tls(config, |tls| tls)
        } else {
            config.sentinel_tls(None)
        })
    }),
    ("sentinel_tls_ca", |config, value| Ok(edit_sentinel_tls(config, |tls| tls.ca_file(value)))),
    ("sentinel_tls_cert", |config, value| {
        Ok(edit_sentinel_tls(config, |tls| tls.cert_file(value)))
    }),
    ("sentinel_tls_key", |config, value| Ok(edit_sentinel_tls(config, |tls| tls.key_file(value)))),
    ("sentinel_tls_server_name", |config, value| {
        Ok(edit_sentinel_tls(config, |tls| tls.server_name(value)))
    }),
];

/// What other clients call the same settings.
const ALIASES: &[(&str, &str)] = &[
    ("user", "username"),
    ("pass", "password"),
    ("db", "database"),
    ("name", "client_name"),
    ("dial_timeout", "connect_timeout"),
    ("ssl", "tls"),
    ("ssl_ca_certs", "tls_ca"),
    ("ssl_certfile", "tls_cert"),
    ("ssl_keyfile", "tls_key"),
    ("addr", "seed"),
    ("node", "seed"),
    ("master_name", "sentinel"),
    ("sentinel_master_id", "sentinel"),
    ("sentinel_service_name", "sentinel"),
];

/// Other clients' switches for verification, and the values that leave it on.
const VERIFICATION: &[(&str, &[&str])] = &[
    ("ssl_cert_reqs", &["required", "cert_required"]),
    ("ssl_check_hostname", &["true"]),
    ("verify_peer", &["full", "true"]),
    ("skip_verify", &["false"]),
    ("insecure", &["false"]),
];

pub(super) fn always_verified() -> Error {
    Error::config(
        "certificates are always verified: trust a private or self-signed one with tls_ca=FILE, \
         and give its name with tls_server_name=NAME",
    )
}

/// Applies the settings. Those of sentinels come last, because their TLS starts from the servers'.
pub(super) fn apply(config: Config, settings: Vec<(&str, Option<String>)>) -> Result<Config> {
    // What looks like a name may be the rest of a password with an unescaped `&` or `?`.
    let mut may_be_secret =
        settings.iter().flat_map(|(_, value)| value).any(|value| value.contains('@'));
    for (name, _) in &settings {
        let setting = find(ALIASES, name).unwrap_or(name);
        if find(PARAMETERS, setting).is_none() && find(VERIFICATION, name).is_none() {
            return Err(unknown((!may_be_secret).then_some(name)));
        }
        may_be_secret |= setting.to_ascii_lowercase().ends_with("password");
    }
    let (last, mut ordered): (Vec<_>, Vec<_>) =
        settings.iter().partition(|(name, _)| name.to_ascii_lowercase().starts_with("sentinel"));
    ordered.extend(last);
    ordered.iter().try_fold(config, |config, (name, value)| set(config, name, value.as_deref()))
}

fn unknown(name: Option<&str>) -> Error {
    let known: Vec<&str> = PARAMETERS.iter().map(|(known, _)| *known).collect();
    let which = match name {
        Some(name) => format!("`{name}`"),
        None => "(in a password, write & as %26 and ? as %3F)".to_owned(),
    };
    Error::config(format!("unknown URL parameter {which}; there are: {}", known.join(", ")))
}

pub(super) fn names_service(name: &str) -> bool {
    find(ALIASES, name).unwrap_or(name) == "sentinel"
}

fn set(config: Config, name: &str, value: Option<&str>) -> Result<Config> {
    // A switch is on if it stands alone, but `name=` is what a variable that is not set leaves behind.
    let value = value.unwrap_or(if is_switch(name) { "true" } else { "" });
    if let Some(verifying) = find(VERIFICATION, name) {
        let verifies = verifying.iter().any(|word| word.eq_ignore_ascii_case(value));
        return if verifies { Ok(config) } else { Err(always_verified()) };
    }
    let setter =
        find(PARAMETERS, find(ALIASES, name).unwrap_or(name)).ok_or_else(|| unknown(None))?;
    setter(config, value)
        .map_err(|wanted| Error::config(format!("the URL parameter `{name}` must be {wanted}")))
}

fn is_switch(name: &str) -> bool {
    let switches =
        ["minimal_handshake", "allow_eviction", "tls", "sentinel_tls"].map(|it| (it, ()));
    find(&switches, find(ALIASES, name).unwrap_or(name)).is_some()
}

/// `client_name` may also be spelled `clientName` or `client-name`.
fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|b| !b"_-".contains(b)).map(|b| b.to_ascii_lowercase())
    }
    table.iter().find(|(known, _)| letters(known).eq(letters(name))).map(|(_, entry)| *entry)
}

fn edit_tls(mut config: Config, edit: impl FnOnce(Tls) -> Tls) -> Config {
    config.tls = Some(edit(config.tls.take().unwrap_or_default()));
    config
}

fn edit_sentinel_tls(config: Config, edit: impl FnOnce(Tls) -> Tls) -> Config {
    let tls = config.for_sentinels().tls.unwrap_or_default();
    config.sentinel_tls(edit(tls))
}

/// `FROM=TO`. Without a port, `FROM` matches every port and `TO` keeps it. The host `*` matches all.
fn map_address(config: Config, value: &str) -> Result<Config, &'static str> {
    let side = |text| address(text, 0).ok().filter(|side: &Address| !side.host().is_empty());
    let sides = value.split_once('=').and_then(|(from, to)| side(from).zip(side(to)));
    let (from, to) = sides.ok_or("FROM=TO, such as 10.0.0.1:6379=localhost:7001")?;
    Ok(config.map_address(move |host, port| {
        let matches = (from.host() == "*" || from.host().eq_ignore_ascii_case(host))
            && [0, port].contains(&from.port());
        matches.then(|| (to.host().to_owned(), if to.port() == 0 { port } else { to.port() }))
    }))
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
        "true" | "1" | "yes" | "on" => Ok(true),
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
