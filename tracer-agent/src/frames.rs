//! Frames on an asynchronous socket.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use dyetrace_trace::frame::{self, FrameError};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// A peer that stalls in mid-frame holds memory, so it gets only this long.
const FRAME_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn read_length(socket: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<usize> {
    Ok(frame::length(socket.read_u32().await?.to_be_bytes(), limit)?)
}

pub async fn read_body<M: Message + Default>(socket: &mut (impl AsyncRead + Unpin), length: usize) -> io::Result<M> {
    let mut body = vec![0; length];
    timeout(FRAME_TIMEOUT, socket.read_exact(&mut body)).await??;
    Ok(M::decode(Bytes::from(body)).map_err(FrameError::from)?)
}

pub async fn read<M: Message + Default>(socket: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<M> {
    let length = timeout(FRAME_TIMEOUT, read_length(socket, limit)).await??;
    read_body(socket, length).await
}

pub async fn write(socket: &mut (impl AsyncWrite + Unpin), message: &impl Message) -> io::Result<()> {
    timeout(FRAME_TIMEOUT, socket.write_all(&frame::encode(message))).await??;
    timeout(FRAME_TIMEOUT, socket.flush()).await?
}
