//! Ports and certificates for services on loopback.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// Below the range from which the system gives out ports, so that none is taken while its service restarts.
const PORTS: std::ops::Range<u16> = 20_000..30_000;

/// A port that is free, and that no other test gets while this process lives.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let folder = std::env::temp_dir().join("dyetrace-test-ports");
    std::fs::create_dir_all(&folder).unwrap();
    let claim = |port: u16| {
        let lock = File::create(folder.join(port.to_string())).ok().filter(|lock| lock.try_lock().is_ok())?;
        TcpListener::bind(("127.0.0.1", port)).ok()?;
        CLAIMS.lock().unwrap().push(lock);
        Some(port)
    };
    PORTS.into_iter().find_map(claim).expect("no free port")
}

/// PEM files: a certificate for `localhost` and 127.0.0.1, its key, and the authority that signed it.
pub struct Certificates {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Certificates {
    pub fn new(folder: &Path) -> Self {
        let request = |arguments: &str| {
            let common = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
            let arguments = common.split(' ').chain(arguments.split(' '));
            let output = Command::new("openssl").args(arguments).current_dir(folder).output().expect("no openssl");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        request("-subj /CN=authority -keyout ca.key -out ca.pem");
        request(
            "-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1",
        );
        Self {
            authority: folder.join("ca.pem"),
            certificate: folder.join("server.pem"),
            key: folder.join("server.key"),
        }
    }
}

/// What the ClickHouse on this port of loopback answers.
pub fn post_statement(port: u16, parameters: &str, headers: &str, statement: &str) -> String {
    let (mut socket, length) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), statement.len());
    let head = format!("POST /?database=dyetrace{parameters} HTTP/1.0\r\n{headers}Content-Length: {length}");
    socket.write_all(format!("{head}\r\n\r\n{statement}").as_bytes()).unwrap();
    std::io::read_to_string(socket).unwrap().split_once("\r\n\r\n").unwrap().1.trim().into()
}
