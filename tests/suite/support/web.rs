//! A small HTTP server on loopback, for brokers, chart repositories and artifacts.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;

/// `answer` gets a request's first line and headers, and gives a status and a body. Returns the URL.
pub fn serve(answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let length = head.iter().find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            _ = reader.read_exact(&mut vec![0; length.unwrap_or(0)]);
            let (status, body) = answer(&head.join("\n"));
            let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}

pub fn serve_folder(folder: PathBuf) -> String {
    serve(move |head| {
        match std::fs::read(folder.join(head.split(' ').nth(1).unwrap_or_default().trim_start_matches('/'))) {
            Ok(content) => (200, content),
            Err(_) => (404, Vec::new()),
        }
    })
}
