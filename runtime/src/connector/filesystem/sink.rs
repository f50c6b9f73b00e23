//! Writes part files into a folder. A part stays hidden until a checkpoint covers it, or the job ends.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use dyetrace_trace::{Row, RowKind};

use super::{Files, cannot};
use crate::connector::{ConnectorError, Positions, Sink, Site};
use crate::format::Encoder;

pub(super) struct FileSink {
    folder: PathBuf,
    /// Unique to this subtask of this attempt.
    stem: String,
    parts: u64,
    writer: Option<BufWriter<File>>,
    /// Closed parts that are still hidden, with their sizes.
    pending: Positions,
    encoder: Encoder,
    line: Vec<u8>,
}

impl FileSink {
    pub fn open(plan: Files, site: &Site<'_>) -> Result<Self, ConnectorError> {
        let folder = PathBuf::from(&site.graph.directory).join(&plan.path);
        fs::create_dir_all(&folder)
            .map_err(|error| ConnectorError::Input(cannot("make the folder", &folder, &error)))?;
        let mut sink = Self {
            folder,
            stem: format!("part-{:016x}-{}", rand::random::<u64>(), site.subtask),
            parts: 0,
            writer: None,
            pending: Positions::new(),
            encoder: plan.format.encoder(&plan.columns),
            line: Vec::new(),
        };
        // The job may have died between completing its checkpoint and showing the parts.
        let covered = site.restored.into_iter().flatten().filter(|_| site.subtask == 0);
        sink.pending = covered.filter(|(name, _)| sink.hidden(name).exists()).map(|(k, v)| (k.clone(), *v)).collect();
        sink.commit().map(|()| sink)
    }

    fn part_name(&self) -> String {
        format!("{}-{:06}", self.stem, self.parts)
    }

    fn hidden(&self, part: &str) -> PathBuf {
        self.folder.join(format!(".{part}.inprogress"))
    }

    fn append(&mut self) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => self.writer.insert(BufWriter::new(File::create_new(self.hidden(&self.part_name()))?)),
        };
        writer.write_all(&self.line)
    }

    fn close_part(&mut self) -> io::Result<()> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let file = writer.into_inner()?;
        file.sync_all()?;
        self.pending.insert(self.part_name(), file.metadata()?.len());
        self.parts += 1;
        Ok(())
    }

    fn failure(&self, error: &io::Error) -> ConnectorError {
        ConnectorError::Io(cannot("write in", &self.folder, error))
    }
}

impl Sink for FileSink {
    fn write(&mut self, kind: RowKind, row: &Row) -> Result<(), ConnectorError> {
        self.line.clear();
        let encoded = self.encoder.encode(kind, row, &mut self.line).map_err(io::Error::other);
        self.line.push(b'\n');
        encoded.and_then(|()| self.append()).map_err(|error| self.failure(&error))
    }

    fn flush(&mut self) -> Result<(), ConnectorError> {
        self.writer.as_mut().map_or(Ok(()), Write::flush).map_err(|error| self.failure(&error))
    }

    fn checkpoint(&mut self) -> Result<Positions, ConnectorError> {
        self.close_part().map(|()| self.pending.clone()).map_err(|error| self.failure(&error))
    }

    fn commit(&mut self) -> Result<(), ConnectorError> {
        let parts = std::mem::take(&mut self.pending);
        let shown = parts.keys().try_for_each(|part| fs::rename(self.hidden(part), self.folder.join(part)));
        shown.map_err(|error| self.failure(&error))
    }

    fn finish(&mut self) -> Result<(), ConnectorError> {
        self.checkpoint().and_then(|_| self.commit())
    }
}
