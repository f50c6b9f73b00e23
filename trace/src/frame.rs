//! The socket's framing: a 4-byte big-endian length, then one protobuf message.

use bytes::{Buf, BytesMut};
use prost::Message;

/// The longest frame that either end accepts.
pub const MAX_FRAME_BYTES: usize = 8 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {length} bytes is over the limit of {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("a frame is damaged: {0}")]
    Damaged(#[from] prost::DecodeError),
}

impl From<FrameError> for std::io::Error {
    fn from(error: FrameError) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}

pub fn encode(message: &impl Message) -> Vec<u8> {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(4 + length);
    frame.extend_from_slice(&(length as u32).to_be_bytes());
    message.encode(&mut frame).expect("a Vec grows");
    frame
}

/// Reads a frame's prefix, so that one that is too long is refused before any of it is buffered.
pub fn length(prefix: [u8; 4], limit: usize) -> Result<usize, FrameError> {
    let length = u32::from_be_bytes(prefix) as usize;
    if length <= limit { Ok(length) } else { Err(FrameError::TooLong { length, limit }) }
}

/// Takes the first frame off `buffer`, once all of it is there.
pub fn take<M: Message + Default>(buffer: &mut BytesMut) -> Result<Option<M>, FrameError> {
    let Some(&prefix) = buffer.first_chunk() else { return Ok(None) };
    let length = length(prefix, MAX_FRAME_BYTES)?;
    if buffer.len() < 4 + length {
        return Ok(None);
    }
    buffer.advance(4);
    Ok(Some(M::decode(buffer.split_to(length).freeze())?))
}
