//! Writes part files into a folder. A part stays hidden until a checkpoint covers it, or the job ends.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use dyetrace_trace::{Row, RowKind};

use super::partition::Partitioning;
use super::{Files, cannot};
use crate::connector::{ConnectorError, Positions, Sink, Site};
use crate::format::Encoder;

/// One more partition than this closes the parts of the others.
const MAX_OPEN_PARTS: usize = 64;

pub(super) struct FileSink {
    folder: PathBuf,
    /// Unique to this subtask of this attempt.
    stem: String,
    parts: u64,
    partitioning: Partitioning,
    /// By the folder of its partition, each open part's name and file.
    open: BTreeMap<String, (String, BufWriter<File>)>,
    /// The partitions that get a success file at the end.
    unmarked: BTreeSet<String>,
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
        let stored: Vec<_> = plan.partitioning.stored.iter().map(|&index| plan.columns[index].clone()).collect();
        let mut sink = Self {
            folder,
            stem: format!("part-{:016x}-{}", rand::random::<u64>(), site.subtask),
            parts: 0,
            partitioning: plan.partitioning,
            open: BTreeMap::new(),
            unmarked: BTreeSet::new(),
            pending: Positions::new(),
            encoder: plan.format.encoder(&stored),
            line: Vec::new(),
        };
        // The job may have died between completing its checkpoint and showing the parts.
        let covered = site.restored.into_iter().flatten().filter(|_| site.subtask == 0);
        sink.pending = covered.filter(|(name, _)| sink.hidden(name).exists()).map(|(k, v)| (k.clone(), *v)).collect();
        sink.commit().map(|()| sink)
    }

    fn hidden(&self, part: &str) -> PathBuf {
        let (partition, name) = part.rsplit_once('/').unwrap_or(("", part));
        self.folder.join(partition).join(format!(".{name}.inprogress"))
    }

    fn append(&mut self, partition: String) -> io::Result<()> {
        if let Some((_, writer)) = self.open.get_mut(&partition) {
            return writer.write_all(&self.line);
        }
        if self.open.len() == MAX_OPEN_PARTS {
            self.close_parts()?;
        }
        let part = format!("{partition}{}-{:06}", self.stem, self.parts);
        self.parts += 1;
        fs::create_dir_all(self.folder.join(&partition))?;
        let writer = BufWriter::new(File::create_new(self.hidden(&part))?);
        self.unmarked.extend(self.partitioning.success_file.as_ref().map(|_| partition.clone()));
        self.open.entry(partition).or_insert((part, writer)).1.write_all(&self.line)
    }

    fn close_parts(&mut self) -> io::Result<()> {
        while let Some((_, (part, writer))) = self.open.pop_first() {
            let file = writer.into_inner()?;
            file.sync_all()?;
            self.pending.insert(part, file.metadata()?.len());
        }
        Ok(())
    }

    fn mark_partitions(&self) -> io::Result<()> {
        let Some(marker) = &self.partitioning.success_file else { return Ok(()) };
        self.unmarked.iter().try_for_each(|partition| fs::write(self.folder.join(partition).join(marker), ""))
    }

    fn failure(&self, error: &io::Error) -> ConnectorError {
        ConnectorError::Io(cannot("write in", &self.folder, error))
    }
}

impl Sink for FileSink {
    fn write(&mut self, kind: RowKind, row: &Row) -> Result<(), ConnectorError> {
        self.line.clear();
        let partition = self.partitioning.folder_of(row);
        let stored = if partition.is_empty() { row.clone() } else { row.project(&self.partitioning.stored) };
        let encoded = self.encoder.encode(kind, &stored, &mut self.line).map_err(io::Error::other);
        self.line.push(b'\n');
        encoded.and_then(|()| self.append(partition)).map_err(|error| self.failure(&error))
    }

    fn flush(&mut self) -> Result<(), ConnectorError> {
        self.open.values_mut().try_for_each(|(_, writer)| writer.flush()).map_err(|error| self.failure(&error))
    }

    fn checkpoint(&mut self) -> Result<Positions, ConnectorError> {
        self.close_parts().map(|()| self.pending.clone()).map_err(|error| self.failure(&error))
    }

    fn commit(&mut self) -> Result<(), ConnectorError> {
        let parts = std::mem::take(&mut self.pending);
        let shown = parts.keys().try_for_each(|part| fs::rename(self.hidden(part), self.folder.join(part)));
        shown.map_err(|error| self.failure(&error))
    }

    fn finish(&mut self) -> Result<(), ConnectorError> {
        self.checkpoint().and_then(|_| self.commit())?;
        self.mark_partitions().map_err(|error| self.failure(&error))
    }
}
