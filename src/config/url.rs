//! URLs. A mistyped one can have its password anywhere, so no error repeats any part of it but the
//! name of a parameter.

use super::{Address, Config, Secret, Tls, parameters};
use crate::error::{Error, Result};
use percent_encoding::percent_decode_str;
use std::str::FromStr;
use url::Url;

const ESCAPE_HINT: &str = "in a user or password, write # as %23, / as %2F, ? as %3F and @ as %40";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Servers,
    Sentinels,
    Unix,
}

impl FromStr for Config {
    type Err = Error;

    /// Parses one of these, each with an optional `?setting=value&...`. `valkey` may stand for
    /// `redis`, and `rediss` or `valkeys` asks for TLS.
    ///
    /// - `redis://[[user]:password@]host[:port][,host[:port]...][/database]`
    /// - `redis+sentinel://[[user]:password@]host[:port][,host[:port]...]/service[/database]`
    /// - `unix://[[user]:password@]/path`
    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        let (form, is_tls) = parse_scheme(scheme).ok_or_else(|| not_a_url(text))?;
        let rest = rest.strip_prefix("//").or((form == Form::Unix).then_some(rest));
        let rest = rest.ok_or_else(|| not_a_url(text))?;

        // A standard URL has exactly one host, so the hosts are taken out and parsed one by one.
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        if hosts.ends_with(':') && tail.starts_with("//") {
            return Err(Error::config(
                "the URL has a second ://; list several servers as in redis://host-1:6379,host-2:6379",
            ));
        }
        let url = Url::parse(&format!("redis://{user_info}@host{tail}")).map_err(invalid)?;
        check_escapes(&url, form)?;

        let mut config = match form {
            Form::Unix if hosts.is_empty() => Config::unix(decode(url.path())?),
            Form::Unix => {
                return Err(Error::config(format!(
                    "a socket's path starts with a third slash, as in unix:///run/redis.sock; \
                     {ESCAPE_HINT}"
                )));
            }
            Form::Servers | Form::Sentinels => parse_hosts_and_path(hosts, &url, form)?,
        };
        config.tls = is_tls.then(Tls::new);
        match (url.username(), url.password()) {
            ("", None) => {}
            // `redis://secret@host` is a password, as redis-cli reads it. `user:@host` is a user.
            (password, None) if !user_info.ends_with(':') => {
                config.password = Some(secret(password))
            }
            (username, password) => {
                config.username = (!username.is_empty()).then(|| decode(username)).transpose()?;
                config.password = password.map(secret);
            }
        }
        // Not `query_pairs`, which would turn the `+` of a password into a space.
        let settings = pairs(&url).map(|(name, value)| Ok((name, value.map(decode).transpose()?)));
        let config = parameters::apply(config, settings.collect::<Result<_>>()?)?;
        config.validate()?;
        Ok(config)
    }
}

impl Config {
    pub(super) fn default_port(&self) -> u16 {
        if self.service().is_some() { 26379 } else { 6379 }
    }
}

/// The form, and whether it is over TLS. Clients join these words with `+` or `-`.
fn parse_scheme(scheme: &str) -> Option<(Form, bool)> {
    let (mut form, mut is_tls) = (Form::Servers, false);
    for word in scheme.to_ascii_lowercase().split(['+', '-']) {
        match (word, form) {
            ("redis" | "valkey" | "tcp", _) | ("cluster", Form::Servers) => {}
            ("rediss" | "valkeys" | "tls" | "ssl", _) => is_tls = true,
            ("sentinel", Form::Servers) => form = Form::Sentinels,
            ("unix" | "socket", Form::Servers) => form = Form::Unix,
            _ => return None,
        }
    }
    Some((form, is_tls))
}

fn parse_hosts_and_path(hosts: &str, url: &Url, form: Form) -> Result<Config> {
    let mut config = Config::new("", 0);
    let mut path = url.path().trim_matches('/');
    if form == Form::Sentinels {
        // Other clients name the service in the fragment or a parameter, and the database in the path.
        let service;
        (service, path) = match url.fragment() {
            Some(service) => (service, path),
            None if has_service_parameter(url) => ("", path),
            None => path.split_once('/').unwrap_or((path, "")),
        };
        config = config.sentinel(decode(service)?);
    }
    if !path.is_empty() {
        config.database = path.parse().map_err(|_| {
            Error::config(match hosts {
                "" => "the host is missing; for a socket, write unix:///run/redis.sock",
                _ => "the URL's path must be a database number, as in redis://localhost/2",
            })
        })?;
    }
    let port = config.default_port();
    let mut seeds = hosts.split(',').map(|host| address(host.trim(), port));
    if let Some(first) = seeds.next() {
        config.address = first?;
    }
    config.more_seeds = seeds.collect::<Result<_>>()?;
    Ok(config)
}

/// Parses `host[:port]`.
pub(super) fn address(text: &str, default_port: u16) -> Result<Address> {
    if text.contains('=') {
        return Err(connection_string());
    }
    let url = Url::parse(&format!("redis://{text}")).map_err(invalid)?;
    Ok(Address::new(url.host_str().unwrap_or_default().into(), url.port().unwrap_or(default_port)))
}

/// An unescaped `/`, `?` or `#` in the password ends the authority early, and leaves the `@` behind.
fn check_escapes(url: &Url, form: Form) -> Result<()> {
    let is_stray = match url.fragment() {
        Some("insecure") => return Err(parameters::always_verified()),
        Some(fragment) => {
            form != Form::Sentinels || fragment.contains('@') || has_service_parameter(url)
        }
        None => false,
    };
    if is_stray
        || (form != Form::Unix && url.path().contains('@'))
        || pairs(url).any(|(name, _)| name.contains('@'))
    {
        return Err(Error::config(format!("the URL has a stray /, ? or #; {ESCAPE_HINT}")));
    }
    Ok(())
}

fn has_service_parameter(url: &Url) -> bool {
    pairs(url).any(|(name, _)| parameters::names_service(name))
}

fn pairs(url: &Url) -> impl Iterator<Item = (&str, Option<&str>)> {
    let pairs = url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').map_or((pair, None), |(name, value)| (name, Some(value))))
}

fn not_a_url(text: &str) -> Error {
    let text = text.trim();
    if text.starts_with(['"', '\'']) {
        Error::config("the URL is in quotes, which are not part of it")
    } else if !text.contains("://") && text.contains(',') && text.contains('=') {
        connection_string()
    } else {
        Error::config(
            "the URL must start with redis://, rediss:// (TLS), redis+sentinel:// or unix://, as in \
             redis://localhost:6379",
        )
    }
}

fn connection_string() -> Error {
    Error::config(
        "this is a connection string, not a URL: write HOST:PORT,password=KEY,ssl=True as \
         rediss://:KEY@HOST:PORT",
    )
}

fn invalid(cause: url::ParseError) -> Error {
    Error::config(format!(
        "the URL is not valid: {cause} (an IPv6 address goes in brackets, and a password before an @)"
    ))
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| Error::config("the URL has a % escape that is not UTF-8"))
}

fn secret(text: &str) -> Secret {
    Secret(percent_decode_str(text).collect())
}

#[cfg(test)]
mod tests;
