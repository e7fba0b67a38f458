//! Which controller certificates are trusted. Verification cannot be turned off.

use std::path::Path;

use crate::sources::http::{Trust, certificates, fingerprint, spell_fingerprint, system_authorities};
use crate::sources::{BadInput, read_typed};

/// With neither a file nor a pin, the system's authorities are trusted.
pub fn controller_trust(ca_file: Option<&Path>, pins: &[String]) -> Result<Trust, BadInput> {
    let as_printed = |typed: &String| {
        let digits = typed.to_lowercase().replace("sha256:", "").replace([':', ' '], "");
        let bytes = hex::decode(digits).ok().filter(|bytes| bytes.len() == 32);
        let bytes = bytes.ok_or_else(|| BadInput::new(typed, "a SHA-256 fingerprint is 64 hex digits"))?;
        Ok(spell_fingerprint(&bytes))
    };
    let mut fingerprints: Vec<String> = pins.iter().map(as_printed).collect::<Result<_, BadInput>>()?;
    let issuers = match ca_file {
        Some(path) => {
            let issuers = certificates(read_typed(path)?.as_bytes()).map_err(|it| BadInput::new(path.display(), it))?;
            // A factory certificate is its own authority and may name no host, so being in the file is enough.
            fingerprints.extend(issuers.iter().map(|it| fingerprint(it)));
            issuers
        }
        None if pins.is_empty() => system_authorities(),
        None => Vec::new(),
    };
    Ok(Trust::Pins { issuers, fingerprints })
}
