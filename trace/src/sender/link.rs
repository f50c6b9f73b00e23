//! One connection to an agent: TCP, TLS or a Unix socket, past the greeting.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{Collector, SILENCE_BEFORE_RECONNECT, SendError};
use crate::wire::collector_frame::Body;
use crate::wire::{CollectorFrame, Delivery, Hello, Run, SenderFrame, VERSION, sender_frame};
use crate::{Address, frame};

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const RECEIVE_TIMEOUT: Duration = Duration::from_millis(20);

trait Socket: Read + Write + Send {}
impl<T: Read + Write + Send> Socket for T {}

pub(super) struct Link {
    socket: Box<dyn Socket>,
    received: BytesMut,
    /// Granted in the greeting.
    pub credits: u32,
}

impl Link {
    pub fn open(collector: &Collector, run: Option<&Run>) -> Result<Self, SendError> {
        let address = || collector.address.clone();
        let unreachable = |cause| SendError::Unreachable { address: address(), cause };
        let tls = collector.tls_ca.as_deref().map(|file| {
            trust(file).map_err(|error| SendError::Certificates { file: file.into(), reason: error.to_string() })
        });
        let socket = connect(&collector.address, tls.transpose()?).map_err(unreachable)?;
        let mut link = Self { socket, received: BytesMut::new(), credits: 0 };
        let hello = Hello { version: VERSION, run: run.cloned(), token: collector.token.clone() };
        link.send(sender_frame::Body::Hello(hello)).map_err(unreachable)?;
        let started = Instant::now();
        while started.elapsed() < GREETING_TIMEOUT {
            match link.receive().map_err(unreachable)? {
                Some(Body::Welcome(welcome)) => return Ok(Self { credits: welcome.credits, ..link }),
                Some(Body::Refusal(no)) => return Err(SendError::Refused { address: address(), reason: no.reason }),
                _ => {}
            }
        }
        Err(unreachable(io::Error::new(ErrorKind::TimedOut, "no answer to the greeting")))
    }

    pub fn deliver(&mut self, delivery: Delivery) -> io::Result<()> {
        self.send(sender_frame::Body::Delivery(delivery))
    }

    fn send(&mut self, body: sender_frame::Body) -> io::Result<()> {
        self.socket.write_all(&frame::encode(&SenderFrame { body: Some(body) }))?;
        self.socket.flush()
    }

    /// The next frame, if it comes soon.
    pub fn receive(&mut self) -> io::Result<Option<Body>> {
        let mut block = [0; 4096];
        loop {
            if let Some(frame) = frame::take::<CollectorFrame>(&mut self.received)? {
                return Ok(frame.body);
            }
            match self.socket.read(&mut block) {
                Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
                Ok(count) => self.received.extend_from_slice(&block[..count]),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    return Ok(None);
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// For both ends of a TLS connection.
#[expect(deprecated, reason = "the other provider, AWS-LC, is a long build in C")]
pub fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn trust(file: &Path) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds none".into());
    }
    let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn connect(address: &Address, tls: Option<ClientConfig>) -> io::Result<Box<dyn Socket>> {
    let (host, port) = match address {
        Address::Tcp { host, port } => (host, *port),
        Address::Unix(path) => {
            let socket = UnixStream::connect(path)?;
            socket.set_read_timeout(Some(RECEIVE_TIMEOUT))?;
            socket.set_write_timeout(Some(SILENCE_BEFORE_RECONNECT))?;
            return Ok(Box::new(socket));
        }
    };
    let mut attempt = Err(ErrorKind::NotFound.into());
    for candidate in (host.as_str(), port).to_socket_addrs()? {
        attempt = attempt.or_else(|_| TcpStream::connect_timeout(&candidate, GREETING_TIMEOUT));
    }
    let mut socket = attempt?;
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(SILENCE_BEFORE_RECONNECT))?;
    let session = tls.map(|config| shake_hands(config, host, &mut socket)).transpose()?;
    socket.set_read_timeout(Some(RECEIVE_TIMEOUT))?;
    Ok(match session {
        Some(session) => Box::new(StreamOwned::new(session, socket)),
        None => Box::new(socket),
    })
}

fn shake_hands(config: ClientConfig, host: &str, socket: &mut TcpStream) -> io::Result<ClientConnection> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut session = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
    socket.set_read_timeout(Some(GREETING_TIMEOUT))?;
    while session.is_handshaking() {
        session.complete_io(socket).map_err(|error| io::Error::other(format!("TLS failed: {error}")))?;
    }
    Ok(session)
}
