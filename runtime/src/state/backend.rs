//! Where a job keeps its state, and how its memory cap is shared out.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::disk::{Disk, Sizes};
use crate::sorted::Sorter;

const TYPE: [&str; 2] = ["state.backend.type", "state.backend"];
const CAP: [&str; 2] = ["state.backend.rocksdb.memory.fixed-per-tm", "taskmanager.memory.managed.size"];
const CAP_PER_WORKER: &str = "state.backend.rocksdb.memory.fixed-per-slot";
const FOLDER: &str = "state.backend.rocksdb.localdir";
const BLOBS: &str = "state.backend.rocksdb.blob.enabled";
const MIN_BLOB: &str = "state.backend.rocksdb.blob.min-size";
const DEFAULT_CAP: usize = 256 << 20;
const DEFAULT_MIN_BLOB: usize = 1 << 10;

/// Percentages of the cap. The rest is for compactions and for what the allocator keeps.
const HOT_SHARE: usize = 32;
const BLOCK_CACHE_SHARE: usize = 16;
/// There are two of each: one is filled while the other is written.
const MEMTABLE_SHARE: usize = 8;
const JOURNAL_SHARE: usize = 3;
const SORTING_SHARE: usize = 10;

#[derive(Clone)]
pub struct Backend {
    /// `None` where all state is in memory.
    pub disk: Option<Arc<Disk>>,
    folder: PathBuf,
    cap: usize,
}

impl Default for Backend {
    fn default() -> Self {
        Self { disk: None, folder: std::env::temp_dir(), cap: DEFAULT_CAP }
    }
}

impl Backend {
    /// An error names the option or the folder at fault.
    pub fn open(settings: &BTreeMap<String, String>, workers: usize) -> Result<Self, String> {
        let find = |names: &[&'static str]| names.iter().find_map(|&name| Some((name, settings.get(name)?.trim())));
        let size = |names| {
            let refuse = |name, text| format!("'{name}' takes a size such as '256 mb', not {text:?}");
            find(names).map(|(name, text)| parse_size(text).ok_or_else(|| refuse(name, text))).transpose()
        };
        let choose = |names, yes: &[&str], no: &[&str]| match find(names) {
            None => Ok(None),
            Some((_, text)) if yes.contains(&&*text.to_lowercase()) => Ok(Some(true)),
            Some((_, text)) if no.contains(&&*text.to_lowercase()) => Ok(Some(false)),
            Some((name, text)) => Err(format!("'{name}' takes {} or {}, not {text:?}", yes[0], no[0])),
        };
        let of_workers = size(&[CAP_PER_WORKER])?.map(|cap| cap.saturating_mul(workers));
        let cap = of_workers.or(size(&CAP)?).unwrap_or(DEFAULT_CAP);
        let folder = find(&[FOLDER]).and_then(|(_, folders)| folders.split(',').next());
        let folder = folder.map_or_else(std::env::temp_dir, |folder| folder.trim_start_matches("file://").into());
        let mut backend = Self { disk: None, folder, cap };
        if choose(&TYPE, &["rocksdb", "forst"], &["hashmap", "filesystem", "jobmanager"])? == Some(true) {
            let has_blobs = choose(&[BLOBS], &["true"], &["false"])?.unwrap_or(true);
            let sizes = Sizes {
                hot: backend.share(HOT_SHARE),
                block_cache: backend.share(BLOCK_CACHE_SHARE),
                memtable: backend.share(MEMTABLE_SHARE),
                journal: backend.share(JOURNAL_SHARE),
                min_blob: has_blobs.then_some(size(&[MIN_BLOB])?.unwrap_or(DEFAULT_MIN_BLOB)),
            };
            let refuse = |error| format!("cannot keep state in {}: {error}; set '{FOLDER}'", backend.folder.display());
            backend.disk = Some(Disk::open(&backend.folder, &sizes).map_err(refuse)?.into());
        }
        Ok(backend)
    }

    /// One of this many sorters that work at the same time.
    pub fn sorter(&self, sorters: usize) -> Sorter {
        Sorter::new(self.folder.clone(), self.share(SORTING_SHARE) / sorters.max(1))
    }

    /// Why state can no longer be trusted, once the disk has failed.
    #[inline]
    pub fn fault(&self) -> Option<&str> {
        self.disk.as_ref()?.fault()
    }

    fn share(&self, percent: usize) -> usize {
        self.cap / 100 * percent
    }
}

/// The bytes of a size in one of Flink's options.
fn parse_size(text: &str) -> Option<usize> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_lowercase().as_str() {
        "" | "b" | "bytes" => 0,
        "k" | "kb" | "kib" | "kibibytes" => 10,
        "m" | "mb" | "mib" | "mebibytes" => 20,
        "g" | "gb" | "gib" | "gibibytes" => 30,
        "t" | "tb" | "tib" | "tebibytes" => 40,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(1 << shift)
}
