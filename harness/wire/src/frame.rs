//! Framing: a little-endian `u16` length, then that many bytes of postcard.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most bytes that a frame may take, its length included.
pub const MAX_FRAME: usize = 4096;

const HEADER: usize = size_of::<u16>();

/// Bytes that are not a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadFrame {
    /// The length is more than any message has.
    TooLong(usize),
    /// The bytes are not exactly one message.
    Garbled,
}

impl fmt::Display for BadFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLong(len) => write!(f, "a length of {len} bytes, which is over the limit"),
            Self::Garbled => f.write_str("bytes that are not a message"),
        }
    }
}

impl std::error::Error for BadFrame {}

/// Every message of a turn fits in this, so it is built on the stack and copied with no call to `memcpy`.
const SMALL: usize = 64;

struct Small<'a> {
    frame: &'a mut [u8; SMALL],
    len: usize,
}

impl postcard::ser_flavors::Flavor for Small<'_> {
    type Output = usize;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.frame[self.len % SMALL] = byte;
        self.len += 1;
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        bytes.iter().try_for_each(|&byte| self.try_push(byte))
    }

    /// Past [`SMALL`], the length is right and the bytes are not.
    #[inline]
    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.len)
    }
}

/// Appends `message` to `out` as one frame. Scenario limits keep every message under [`MAX_FRAME`].
#[inline]
pub fn encode(message: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    let mut frame = [0; SMALL];
    let len = postcard::serialize_with_flavor(
        message,
        Small {
            frame: &mut frame,
            len: HEADER,
        },
    )
    .expect("messages always serialise");
    assert!(len <= MAX_FRAME, "a message of {len} bytes");
    out.extend_from_slice(&frame);
    out.resize(start + len, 0);
    out[start..start + HEADER].copy_from_slice(&((len - HEADER) as u16).to_le_bytes());
    if len > SMALL {
        postcard::to_slice(message, &mut out[start + HEADER..]).expect("its length is known");
    }
}

/// Reads messages off the front of a slice.
pub struct Frames<'a>(pub &'a [u8]);

impl Frames<'_> {
    /// The next message, or `None` when what is left is less than a frame.
    #[inline]
    pub fn decode<T: DeserializeOwned>(&mut self) -> Result<Option<T>, BadFrame> {
        let Some((header, rest)) = self.0.split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let len = usize::from(u16::from_le_bytes(*header));
        if len + HEADER > MAX_FRAME {
            return Err(BadFrame::TooLong(len));
        }
        let Some((body, rest)) = rest.split_at_checked(len) else {
            return Ok(None);
        };
        match postcard::take_from_bytes(body) {
            Ok((message, [])) => {
                self.0 = rest;
                Ok(Some(message))
            }
            _ => Err(BadFrame::Garbled),
        }
    }
}

/// Collects a byte stream, however it was split, and yields its messages.
pub struct FrameBuffer {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Default for FrameBuffer {
    fn default() -> Self {
        Self {
            bytes: vec![0; 4 * MAX_FRAME].into(),
            start: 0,
            end: 0,
        }
    }
}

impl FrameBuffer {
    /// Room to read into. Never empty once [`decode`](Self::decode) has returned `None`.
    pub fn space(&mut self) -> &mut [u8] {
        self.bytes.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.start = 0;
        &mut self.bytes[self.end..]
    }

    /// Records that `n` bytes were read into [`space`](Self::space).
    pub fn filled(&mut self, n: usize) {
        self.end += n;
    }

    /// The next message, or `None` until more bytes arrive.
    pub fn decode<T: DeserializeOwned>(&mut self) -> Result<Option<T>, BadFrame> {
        let mut frames = Frames(&self.bytes[self.start..self.end]);
        let message = frames.decode()?;
        self.start = self.end - frames.0.len();
        Ok(message)
    }
}
