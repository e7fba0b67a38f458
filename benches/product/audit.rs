//! A long audit log.

use std::fmt::Write;
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};
use tenure::engine::audit::Record;

use crate::Result;

/// In the documented format. Appending through the product would wait for the disk on every record.
pub fn write_log(folder: &Path, records: usize) -> Result {
    let record = json!(Record {
        id: "0".into(),
        user: "ops".into(),
        command: "tenure delete namespace shop".into(),
        ..Record::default()
    })
    .to_string();
    let (mut log, mut hash) = (String::new(), String::new());
    for seq in 1..=records {
        let sealed = format!(r#"{{"format":1,"seq":{seq},{},"prev":"{hash}""#, &record[1..record.len() - 1]);
        hash = hex::encode(Sha256::digest(&sealed));
        writeln!(log, r#"{sealed},"hash":"{hash}"}}"#)?;
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("audit.head"), json!({"seq": records, "hash": hash}).to_string())?;
    Ok(std::fs::write(folder.join("audit.jsonl"), log)?)
}
