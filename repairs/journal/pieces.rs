//! An entry's file in pieces of whole lines, so that it is read from either end in bounded memory.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use crate::base::encoding;
use crate::base::{Fact, ReadError};
use crate::sys::read::MIB;
use crate::sys::{FileId, System};

const LARGEST_ENTRY: u64 = 256 * MIB;
const LONGEST_LINE: u64 = 16 * MIB;
const PIECE: u64 = MIB / 4;

pub(super) struct Pieces<'a> {
    system: &'a dyn System,
    pub path: PathBuf,
    id: FileId,

    /// The whole of a small file, which a doctor at work then cannot replace between two readings.
    held: Option<Vec<u8>>,
    pub ranges: Vec<Range<u64>>,
}

impl<'a> Pieces<'a> {
    pub fn open(system: &'a dyn System, path: PathBuf) -> Fact<Self> {
        system.regular_file(&path).and_then(|_| {
            let (start, file) = system.read(&path, 0, PIECE)?;
            if file.size > LARGEST_ENTRY {
                return Err(ReadError::TooLarge(LARGEST_ENTRY));
            }
            let id = file.stamp.id;
            let mut pieces = Self { system, path, id, held: None, ranges: Vec::new() };
            if (start.len() as u64) < PIECE {
                pieces.ranges.push(0..start.len() as u64);
                pieces.held = Some(start);
            } else {
                pieces.cut(file.size)?;
            }
            Ok(pieces)
        })
    }

    fn cut(&mut self, size: u64) -> Result<(), ReadError> {
        let mut start = 0;
        let mut read_to = 0;
        while read_to < size {
            let chunk = read_to..size.min(read_to + PIECE);
            let bytes = self.bytes(&chunk)?;
            let line_end =
                memchr::memrchr2(b'\n', b'\r', &bytes).map(|at| chunk.start + at as u64 + 1);
            read_to = chunk.end;
            if let Some(end) = if read_to == size { Some(size) } else { line_end } {
                self.ranges.push(std::mem::replace(&mut start, end)..end);
            } else if bytes.contains(&0) {
                // A power cut leaves zero bytes in place of lines that were never written.
                start = read_to;
            } else if read_to - start > LONGEST_LINE {
                let limit = indicatif::BinaryBytes(LONGEST_LINE);
                return Err(ReadError::Content(format!("a line is over the limit of {limit}")));
            }
        }
        Ok(())
    }

    fn bytes(&self, range: &Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        match &self.held {
            Some(held) => Ok(held.into()),
            None => self.system.part(&self.path, self.id, range.clone()).map(Cow::from),
        }
    }

    /// Each is decoded by itself, so that a torn letter in one does not garble the others.
    pub fn lines(&self, range: &Range<u64>) -> Result<Vec<String>, ReadError> {
        let bytes = self.bytes(range)?;
        let lines = bytes.split(|byte| matches!(byte, b'\n' | b'\r'));
        Ok(lines
            .filter(|line| !line.is_empty())
            .map(|line| encoding::decode(line).into_owned())
            .collect())
    }
}
