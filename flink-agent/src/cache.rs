use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::Error;

/// The folder that keeps what was fetched or built. Several processes may share it.
#[derive(Clone, Debug)]
pub struct Cache(PathBuf);

impl Cache {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// The folder `kind/name`, which `fill` makes unless it is there. It appears whole or not at all.
    /// `fill` is given that folder, and another to work in.
    pub(crate) fn entry(
        &self,
        kind: &str,
        name: &str,
        fill: impl FnOnce(&Path, &Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        let parent = self.0.join(kind);
        let entry = parent.join(name);
        if entry.is_dir() {
            return Ok(entry);
        }
        fs::create_dir_all(&parent).map_err(Error::file(&parent))?;
        let lock_path = parent.join(format!("{name}.lock"));
        let lock = File::create(&lock_path).map_err(Error::file(&lock_path))?;
        lock.lock().map_err(Error::file(&lock_path))?;
        if !entry.is_dir() {
            // The name is fixed so that what an interrupted attempt left is cleared here.
            let work = parent.join(format!("{name}.partial"));
            let filled = work.join("entry");
            let _ = fs::remove_dir_all(&work);
            fs::create_dir_all(&filled).map_err(Error::file(&filled))?;
            let made = fill(&filled, &work).and_then(|()| fs::rename(&filled, &entry).map_err(Error::file(&entry)));
            let _ = fs::remove_dir_all(&work);
            made?;
        }
        Ok(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_made_once_and_a_failed_one_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path());
        let write = |entry: &Path, _: &Path| fs::write(entry.join("file"), "").map_err(Error::file(entry));
        let fail = |entry: &Path, work: &Path| write(entry, work).and(Err(Error::OldJava(8)));

        assert!(cache.entry("kind", "name", fail).is_err());
        assert!(!folder.path().join("kind/name").exists());
        assert!(cache.entry("kind", "name", write).unwrap().join("file").exists());
        assert!(cache.entry("kind", "name", fail).is_ok());
    }
}
