//! The URL parser: no text makes it panic, and no password shows in an error or in `Debug`.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../src/config/mod.rs"]
mod config;
#[allow(dead_code)]
#[path = "../../src/error.rs"]
mod error;

use config::Config;

const SECRET: &str = "xq7hunter2zv9";

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop(shown(text));

    // The same text as the parts of a URL, around a password that nobody has escaped.
    let mut parts = text.splitn(5, '|');
    let [scheme, before, after, place, settings] = [(); 5].map(|()| parts.next().unwrap_or(""));
    if text.contains("hunter2") || scheme.contains([':', '/']) {
        return;
    }
    let password = format!("{before}{SECRET}{after}");
    // With one of these, the URL can be a valid one in which the rest is no password.
    let is_cut = |ends: &[char]| password.contains(ends);
    for user in ["", ":", "app:"] {
        let url = format!("{scheme}://{user}{password}@{place}?{settings}");
        // Without a user, what stands before a colon is one.
        let is_user = user.is_empty() && (after.contains(':') || place.contains('@'));
        check(&url, is_user || is_cut(&['/', '?', '#']));
    }
    if !place.contains(['?', '#']) && !settings.contains('#') {
        for name in ["password", "pass", "sentinelPassword"] {
            let url = format!("{scheme}://{place}?{settings}&{name}={password}");
            check(&url, is_cut(&['&', '#']));
        }
    }
});

fn shown(url: &str) -> Result<String, String> {
    let parsed = url.parse::<Config>();
    parsed.map(|config| format!("{config:?}")).map_err(|error| format!("{error} {error:?}"))
}

fn check(url: &str, may_mean_otherwise: bool) {
    match shown(url) {
        Ok(_) if may_mean_otherwise => {}
        Ok(text) | Err(text) => assert!(!text.contains(SECRET), "{url:?} shows as {text}"),
    }
}
