//! Wording and escaping shared by every layer.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::Regex;

/// Names, labels and most cells are short enough to be stored inline.
pub type Str = compact_str::CompactString;

fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control and bidirectional characters, so that foreign text cannot steer a terminal. It also hides the
/// passwords in URLs, which controllers and servers quote in their errors.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    let text = if text.contains('@') { without_url_credentials(text) } else { text.into() };
    if !text.contains(steers_terminal) {
        return text;
    }
    let mut spelled = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers_terminal(c) {
            spelled.extend(c.escape_default());
        } else {
            spelled.push(c);
        }
    }
    spelled.into()
}

/// JSON lets C1 controls and bidirectional marks through raw. This escapes them, and leaves the value the same.
pub fn sanitize_json(json: &str) -> Cow<'_, str> {
    static RAW: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[^\x00-\x7e]+").expect("valid pattern"));
    RAW.replace_all(json, |raw: &regex::Captures| {
        let escape = |c: char| if steers_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        raw[0].chars().map(escape).collect::<String>()
    })
}

/// What stands in the place of a secret.
pub const REDACTED: &str = "<redacted>";

/// Hides the `user:password@` part of every URL in the text.
///
/// People paste passwords without escaping them, so one may hold any character. Where a port and a path could also
/// be a password, they are hidden too.
pub fn without_url_credentials(text: &str) -> Cow<'_, str> {
    static URL_START: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?ix)
            # Kubernetes names an OIDC user https://ISSUER#NAME, and an image may be pinned by its digest.
            \w+:// ([\w-]+(\.[\w-]+)+ | localhost) (:\d+)? (\#[^\s@]*(@[\w.-]+)?([^\w./@-]|$) | /[\w./:-]*@sha256:)
            | (?<with_password> \w+://) [^\s:\#\[]* : (\S*@ | [^\d\s][^@\n]*@ (\S*@)?)
            # Before an SSH host stands a user's name, and before any other a token.
            | (git\+)?ssh://[\w.-]+@
            | (?<with_token> \w+://) ([^\s/]+@ | [\w+/]+=+@)
        "#;
        Regex::new(pattern).expect("valid pattern")
    });
    URL_START.replace_all(text, |found: &regex::Captures| {
        match found.name("with_password").or(found.name("with_token")) {
            Some(scheme) => format!("{}{REDACTED}@", scheme.as_str()),
            None => found[0].to_owned(),
        }
    })
}

/// A duration in its largest whole unit, as kubectl shows ages.
pub fn age(span: SignedDuration) -> String {
    match span.as_secs().max(0) {
        s @ ..120 => format!("{s}s"),
        s @ ..7200 => format!("{}m", s / 60),
        s @ ..172_800 => format!("{}h", s / 3600),
        s => format!("{}d", s / 86_400),
    }
}

/// " for 3h", or nothing if the start is not known.
pub fn for_how_long(since: Option<jiff::Timestamp>) -> String {
    since.map(|since| format!(" for {}", age(jiff::Timestamp::now().duration_since(since)))).unwrap_or_default()
}

/// "3h ago".
pub fn ago(time: jiff::Timestamp) -> String {
    format!("{} ago", age(jiff::Timestamp::now().duration_since(time)))
}

/// A controller's message on one line. They run to 32 KiB, and `y` shows all of one.
pub fn excerpt(message: &str) -> String {
    const LONGEST: usize = 600;
    let line = without_url_credentials(message).split_whitespace().collect::<Vec<_>>().join(" ");
    line.char_indices().nth(LONGEST).map_or(line.clone(), |(end, _)| format!("{}…", &line[..end]))
}

/// "kim", or "admin as kim" under impersonation.
pub fn acting_as(caller: Option<&str>, user: &str) -> String {
    caller.map_or(user.into(), |caller| format!("{caller} as {user}"))
}

/// "1 shoot", "2 shoots".
pub fn count(n: usize, noun: &str) -> String {
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if n == 1 => format!("1 {noun}"),
        Some(stem) => format!("{n} {stem}ies"),
        None if noun.ends_with("ss") => format!("{n} {noun}es"),
        None => format!("{n} {noun}s"),
    }
}

const NAMED: usize = 5;

/// The first few items, and how many more there are.
pub fn truncated_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(NAMED).collect();
    let total = first.len() + items.count();
    truncated_list_of(first, total)
}

/// As [`truncated_list`], without going through items whose number is known.
pub fn truncated_list_of(items: impl IntoIterator<Item = impl ToString>, total: usize) -> String {
    let first = items.into_iter().take(NAMED).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if total > NAMED { format!("{first} and {} more", total - NAMED) } else { first }
}

/// Whether two names differ by one keystroke at most, beside case and the choice of `-` or `_`.
pub fn is_typo_of(typed: &str, meant: &str) -> bool {
    let [typed, meant] = [typed, meant].map(|name| name.to_lowercase().replace(['-', '_'], ""));
    strsim::osa_distance(&typed, &meant) <= 1
}

/// Property tests try the same cases on every run.
#[cfg(test)]
pub fn repeatable() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_keep_everything_but_their_credentials() {
        assert_eq!(without_url_credentials("at https://bot:p@ss@git.test/a"), "at https://<redacted>@git.test/a");
        assert_eq!(without_url_credentials("https://bot:p@s/s@git.test/a"), "https://<redacted>@git.test/a");
        for userinfo in ["ci.bot:1'x", "ci.bot:2024#Winter", "CORP/bot:x", "ab/cd+x=="] {
            assert_eq!(sanitize(&format!("nats://{userinfo}@git.test/a")), "nats://<redacted>@git.test/a");
        }
        for harmless in [
            "https://git.test/a: refused for kim@example.com",
            "https://git.test/a@b",
            "https://git.test:8443/a failed for kim@example.com",
            "https://git.test: refused for kim@example.com",
            "oci://registry.test:5000/team/app@sha256:0a1b",
            "https://[::1]:6443/a as kim@example.com",
        ] {
            assert_eq!(without_url_credentials(harmless), harmless);
        }
        assert_eq!(without_url_credentials("https://token@git.test"), "https://<redacted>@git.test");
        assert_eq!(without_url_credentials("postgres://u:p@db/x"), "postgres://<redacted>@db/x");
        assert_eq!(without_url_credentials("ssh://git@git.test/a"), "ssh://git@git.test/a");
        assert_eq!(without_url_credentials("https://bot:p#ss@git.test"), "https://<redacted>@git.test");
        assert_eq!(sanitize("https://dex.test:5556#kim@example.com"), "https://dex.test:5556#kim@example.com");
    }
}
