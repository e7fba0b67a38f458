//! A forward proxy on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};

/// An HTTP and SOCKS5 proxy that takes every host for the one at `server`. Over HTTP it wants the login `kim:p@ss`.
pub fn tunnel_to(server: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let relay = move |mut client: TcpStream, server: String| {
        let mut reader = BufReader::new(client.try_clone().ok()?);
        if reader.fill_buf().ok()?.first() == Some(&5) {
            for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                let length = reader.fill_buf().ok()?.len();
                reader.consume(length);
                client.write_all(reply).ok()?;
            }
        } else {
            let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            head.iter().find(|it| it.ends_with(&BASE64_STANDARD.encode("kim:p@ss")))?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        }
        let mut server = TcpStream::connect(server).ok()?;
        let mut replies = server.try_clone().ok()?;
        std::thread::spawn(move || std::io::copy(&mut replies, &mut client));
        std::io::copy(reader.by_ref(), &mut server).ok();
        server.shutdown(std::net::Shutdown::Both).ok()
    };
    std::thread::spawn(move || {
        for (client, server) in listener.incoming().flatten().zip(std::iter::repeat(server)) {
            std::thread::spawn(move || relay(client, server));
        }
    });
    address
}
