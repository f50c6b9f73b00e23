//! What the print connector wrote, as a table.

/// The rows that remain, such as `[AA, 102]`, sorted. Fails on a retraction of a row that is not there.
#[track_caller]
pub fn fold(changelog: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for (adds, row) in changes(changelog) {
        if adds {
            rows.push(row.to_owned());
        } else {
            let present = rows.iter().rposition(|present| present == row);
            rows.swap_remove(present.unwrap_or_else(|| panic!("{row} is retracted, but is not in the table")));
        }
    }
    rows.sort();
    rows
}

/// As `fold`, for a sink whose primary key is these columns. No field up to the key's last may hold a comma.
pub fn fold_by_key(changelog: &str, key: &[usize]) -> Vec<String> {
    let mut rows = std::collections::BTreeMap::new();
    for (adds, row) in changes(changelog) {
        let fields = Vec::from_iter(row[1..row.len() - 1].split(", "));
        let key = Vec::from_iter(key.iter().map(|&index| fields[index]));
        _ = if adds { rows.insert(key, row.to_owned()) } else { rows.remove(&key) };
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort();
    rows
}

/// Whether each line adds its row, and the row. A prefix such as `2> ` is left out.
fn changes(changelog: &str) -> impl Iterator<Item = (bool, &str)> {
    changelog.lines().filter(|line| !line.is_empty()).map(|line| {
        let (prefix, _) = line.split_once('[').unwrap_or_default();
        let adds = match prefix.rsplit(' ').next() {
            Some("+I" | "+U") => true,
            Some("-U" | "-D") => false,
            _ => panic!("{line:?} is not a change"),
        };
        (adds, &line[prefix.len()..])
    })
}
