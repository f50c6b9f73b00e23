//! The folders of a table that is `PARTITIONED BY`, such as `day=2024-03-01/hour=09`.

use dyetrace_trace::{Row, Value};

use crate::connector::options::Checked;
use crate::connector::table::Declared;

pub(super) struct Partitioning {
    /// The name and position of each column that names a folder.
    keys: Vec<(String, usize)>,
    /// The other columns, which go into the files.
    pub stored: Vec<usize>,
    /// Stands for NULL and for empty text.
    default_name: String,
    /// The file that marks each partition as complete once the job has ended.
    pub success_file: Option<String>,
}

impl Partitioning {
    pub fn new(declared: &Declared<'_>) -> Checked<Self> {
        let (options, keys) = (&declared.options, &declared.table.partitioned_by);
        options.tolerate(&["sink.shuffle-by-partition.enable"]);
        options.within("partition.time-extractor").tolerate(&["timestamp-pattern", "timestamp-formatter"]);
        let commit = options.within("sink.partition-commit");
        commit.tolerate(&["trigger", "delay", "watermark-time-zone"]);
        let marker = escaped(commit.text("success-file.name").unwrap_or("_SUCCESS"));
        Ok(Self {
            keys: keys.iter().filter_map(|&key| Some((escaped(&declared.physical.get(key)?.name), key))).collect(),
            stored: (0..declared.physical.len()).filter(|column| !keys.contains(column)).collect(),
            default_name: options.text("partition.default-name").unwrap_or("__DEFAULT_PARTITION__").into(),
            success_file: commit.choice("policy.kind", &[("success-file", marker)])?,
        })
    }

    /// Ends in a slash, or is empty if the table has no partitions.
    pub fn folder_of(&self, row: &Row) -> String {
        let level = |(name, column): &(String, usize)| {
            let text = Some(row.get(*column)).filter(|value| *value != Value::Null).map(|value| value.to_string());
            let text = text.filter(|text| !text.trim().is_empty());
            format!("{name}={}/", escaped(text.as_deref().unwrap_or(&self.default_name)))
        };
        self.keys.iter().map(level).collect()
    }
}

/// As Hive and Flink do it. No value can leave its folder.
fn escaped(text: &str) -> String {
    let is_special = |character: char| character.is_ascii_control() || "\"#%'*/:=?\\{}[]^".contains(character);
    text.chars().map(|it| if is_special(it) { format!("%{:02X}", u32::from(it)) } else { it.into() }).collect()
}
