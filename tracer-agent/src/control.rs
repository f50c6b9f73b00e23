//! Rules on one machine. Each agent keeps a Unix socket in a folder that only its user can enter.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dyetrace_trace::frame::MAX_FRAME_BYTES;
use dyetrace_trace::wire::Run;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use crate::{Order, Rulebook, frames, server};

const TIMEOUT: Duration = Duration::from_secs(5);
/// The shortest limit on a socket's path among the systems that we run on.
const MAX_SOCKET_PATH: usize = 103;

#[derive(prost::Message)]
struct Request {
    #[prost(message, optional, tag = "1")]
    order: Option<Order>,
}

#[derive(prost::Message)]
struct Reply {
    #[prost(message, repeated, tag = "1")]
    connected: Vec<Run>,
}

/// Its file is removed when it is dropped.
pub struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl ControlSocket {
    pub fn bind(folder: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let path = folder.join(format!("{}-{:x}.sock", std::process::id(), crate::now_ms()));
        let (short, _folder) = shorten(&path)?;
        Ok(Self { listener: server::bind_unix(&short)?, path })
    }

    pub async fn serve(self, rulebook: Arc<Rulebook>) {
        loop {
            let exchange = async {
                let (mut socket, _) = self.listener.accept().await?;
                let request: Request = timeout(TIMEOUT, frames::read(&mut socket, MAX_FRAME_BYTES)).await??;
                request.order.into_iter().for_each(|order| rulebook.apply(order));
                frames::write(&mut socket, &Reply { connected: rulebook.connected() }).await
            };
            if let Err(error) = exchange.await {
                tracing::debug!("a control request failed: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Hands `order`, if there is one, to every agent with a socket in `folder`. Returns the runs connected to them.
pub async fn broadcast(folder: &Path, order: Option<Order>) -> io::Result<Vec<Run>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let request = Request { order };
    let mut connected = Vec::new();
    for entry in entries {
        let path = entry?.path();
        match timeout(TIMEOUT, ask(&path, &request)).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(reply) => connected.extend(reply.connected),
            // Its agent was killed.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => drop(std::fs::remove_file(&path)),
            Err(error) => tracing::warn!("the agent at {} does not answer: {error}", path.display()),
        }
    }
    Ok(connected)
}

async fn ask(path: &Path, request: &Request) -> io::Result<Reply> {
    let (short, _folder) = shorten(path)?;
    let mut socket = UnixStream::connect(short).await?;
    frames::write(&mut socket, request).await?;
    frames::read(&mut socket, MAX_FRAME_BYTES).await
}

/// Names a socket in a deep folder through that folder's descriptor, which must stay open meanwhile.
fn shorten(path: &Path) -> io::Result<(PathBuf, Option<File>)> {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if path.as_os_str().len() > MAX_SOCKET_PATH => {
            let folder = File::open(folder)?;
            Ok((Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name), Some(folder)))
        }
        _ => Ok((path.into(), None)),
    }
}
