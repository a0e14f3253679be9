//! Splits an entry's file into chunks of whole lines, to read it from either end in bounded memory.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use crate::base::{Fact, ReadError, encoding};
use crate::sys::read::MIB;
use crate::sys::{FileId, System};

const LARGEST_ENTRY: u64 = 256 * MIB;
const LONGEST_LINE: u64 = 16 * MIB;
const CHUNK: u64 = MIB / 4;

pub(super) struct ChunkedFile<'a> {
    system: &'a dyn System,
    pub path: PathBuf,
    id: FileId,
    /// A small file is read once and cached, so a running doctor cannot replace it between two
    /// reads.
    cached: Option<Vec<u8>>,
    pub ranges: Vec<Range<u64>>,
}

impl<'a> ChunkedFile<'a> {
    pub fn open(system: &'a dyn System, path: PathBuf) -> Fact<Self> {
        system.regular_file(&path).and_then(|_| {
            let (start, file) = system.read(&path, 0, CHUNK)?;
            if file.size > LARGEST_ENTRY {
                return Err(ReadError::TooLarge(LARGEST_ENTRY));
            }
            let id = file.stamp.id;
            let mut chunks = Self { system, path, id, cached: None, ranges: Vec::new() };
            if (start.len() as u64) < CHUNK {
                chunks.ranges.push(0..start.len() as u64);
                chunks.cached = Some(start);
            } else {
                chunks.split(file.size)?;
            }
            Ok(chunks)
        })
    }

    fn split(&mut self, size: u64) -> Result<(), ReadError> {
        let mut start = 0;
        let mut read_to = 0;
        while read_to < size {
            let chunk = read_to..size.min(read_to + CHUNK);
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
        match &self.cached {
            Some(cached) => Ok(cached.into()),
            None => self.system.part(&self.path, self.id, range.clone()).map(Cow::from),
        }
    }

    /// Decodes each line separately, so that a truncated character in one does not garble the
    /// others.
    pub fn lines(&self, range: &Range<u64>) -> Result<Vec<String>, ReadError> {
        let bytes = self.bytes(range)?;
        let lines = bytes.split(|byte| matches!(byte, b'\n' | b'\r'));
        Ok(lines
            .filter(|line| !line.is_empty())
            .map(|line| encoding::decode(line).into_owned())
            .collect())
    }
}
