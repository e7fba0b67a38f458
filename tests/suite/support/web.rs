//! A small HTTP server on loopback, for brokers, charts, artifacts and Git.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;

/// `answer` gets a request's first line and headers, and its body. It gives the reply's headers, each ending in CRLF.
fn listen(answer: impl Fn(&str, &[u8]) -> (u16, String, Vec<u8>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let length = head.iter().find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut sent = vec![0; length.unwrap_or(0)];
            _ = reader.read_exact(&mut sent);
            let (status, headers, body) = answer(&head.join("\n"), &sent);
            let head =
                format!("HTTP/1.1 {status} -\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}

/// `answer` gets a request's first line and headers, and gives a status and a body. Returns the URL.
pub fn serve(answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + 'static) -> String {
    listen(move |head, _| {
        let (status, body) = answer(head);
        (status, String::new(), body)
    })
}

/// Lets the repositories in a folder be cloned.
pub fn serve_git(folder: PathBuf) -> String {
    listen(move |head, sent| {
        let words: Vec<_> = head.split(' ').collect();
        let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
        let mut git = std::process::Command::new("git");
        git.arg("http-backend").env("GIT_PROJECT_ROOT", &folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        git.envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", words[0]),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
        ]);
        let mut git = git.env("CONTENT_TYPE", "application/x-git-upload-pack-request").spawn().unwrap();
        git.stdin.take().unwrap().write_all(sent).unwrap();
        let reply = git.wait_with_output().unwrap().stdout;
        let end = reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        (200, String::from_utf8_lossy(&reply[..end + 2]).into(), reply[end + 4..].into())
    })
}

pub fn serve_folder(folder: PathBuf) -> String {
    serve(move |head| {
        match std::fs::read(folder.join(head.split(' ').nth(1).unwrap_or_default().trim_start_matches('/'))) {
            Ok(content) => (200, content),
            Err(_) => (404, Vec::new()),
        }
    })
}

/// `answer` gets a request's first line and headers, and its JSON, and gives a status and JSON.
pub fn serve_json(answer: impl Fn(&str, super::Value) -> (u16, super::Value) + Send + 'static) -> String {
    listen(move |head, sent| {
        let (status, body) = answer(head, serde_json::from_slice(sent).unwrap_or_default());
        (status, "content-type: application/json\r\n".into(), body.to_string().into())
    })
}
