//! Accepts senders.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dyetrace_trace::Address;
use dyetrace_trace::batch::Parcel;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use crate::connection::{self, Context};
use crate::{AgentError, Metrics, Rulebook};

/// Of batches that are received and not yet safe, over all connections.
const MEMORY_BYTES: usize = 64 << 20;
const MAX_CONNECTIONS: usize = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Holds a secret, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Listen {
    pub address: Address,
    pub token: Option<String>,
    pub tls: Option<TlsFiles>,
}

/// In PEM.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

pub struct Server {
    listener: Either<TcpListener, UnixListener>,
    address: Address,
    token: Option<String>,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub async fn bind(listen: Listen) -> Result<Self, AgentError> {
        let failed = |cause| AgentError::Listen { address: listen.address.clone(), cause };
        let token = listen.token.filter(|token| !token.is_empty());
        let (listener, address, tls) = match &listen.address {
            Address::Tcp { host, port } => {
                let candidates: Vec<_> = tokio::net::lookup_host((&**host, *port)).await.map_err(failed)?.collect();
                if token.is_none() && candidates.iter().any(|candidate| !candidate.ip().is_loopback()) {
                    return Err(AgentError::TokenNeeded(listen.address));
                }
                let tls = listen.tls.as_ref().map(acceptor).transpose()?;
                let listener = TcpListener::bind(&candidates[..]).await.map_err(failed)?;
                let address = listener.local_addr().map_err(failed)?.into();
                (Either::Left(listener), address, tls)
            }
            Address::Unix(path) => (Either::Right(bind_unix(path).map_err(failed)?), listen.address.clone(), None),
        };
        Ok(Self { listener, address, token, tls })
    }

    /// With the port that was chosen, if 0 was asked for.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Serves until `stop`, and then until all that was received is acknowledged.
    pub async fn serve(
        self,
        parcels: mpsc::Sender<Parcel>,
        rulebook: Arc<Rulebook>,
        metrics: Arc<Metrics>,
        stop: CancellationToken,
    ) {
        let memory = Arc::new(Semaphore::new(MEMORY_BYTES));
        let context = Arc::new(Context { token: self.token, parcels, memory, rulebook, metrics, stop: stop.clone() });
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = accept(&self.listener), if connections.len() < MAX_CONNECTIONS => accepted,
                Some(_) = connections.join_next() => continue,
                () = stop.cancelled() => break,
            };
            let (socket, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            let (context, tls) = (Arc::clone(&context), self.tls.clone());
            connections.spawn(async move {
                let socket = match tls {
                    None => Either::Left(socket),
                    Some(tls) => match tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await {
                        Ok(Ok(socket)) => Either::Right(socket),
                        Ok(Err(error)) => return tracing::warn!("TLS with {peer} failed: {error}"),
                        Err(_) => return,
                    },
                };
                connection::serve(socket, &peer, &context).await;
            });
        }
        drop(self.listener);
        if let Address::Unix(path) = &self.address {
            let _ = std::fs::remove_file(path);
        }
        while connections.join_next().await.is_some() {}
    }
}

type Socket = Either<tokio::net::TcpStream, tokio::net::UnixStream>;

async fn accept(listener: &Either<TcpListener, UnixListener>) -> io::Result<(Socket, String)> {
    match listener {
        Either::Left(listener) => {
            let (socket, peer) = listener.accept().await?;
            socket.set_nodelay(true)?;
            Ok((Either::Left(socket), peer.to_string()))
        }
        Either::Right(listener) => Ok((Either::Right(listener.accept().await?.0), "a local process".into())),
    }
}

/// Replaces a socket that a killed agent left, but no live one and no other file.
pub(crate) fn bind_unix(path: &Path) -> io::Result<UnixListener> {
    let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
        std::fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor, AgentError> {
    fn unusable<E: ToString>(file: &Path) -> impl Fn(E) -> AgentError {
        move |error| AgentError::Tls { file: file.into(), reason: error.to_string() }
    }
    let chain = CertificateDer::pem_file_iter(&files.certificate).and_then(Iterator::collect);
    let chain = chain.map_err(unusable(&files.certificate))?;
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(unusable(&files.key))?;
    let config = ServerConfig::builder_with_provider(dyetrace_trace::sender::cryptography())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(unusable(&files.certificate))?).into())
}
