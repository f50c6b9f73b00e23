//! What a mistyped name was meant to be.

/// A shorter part says little about the name that it is in.
const TELLING_PART: usize = 3;

/// The known names, each once, the likeliest first: one slip of a finger, then a part of the name, then the rest.
pub fn nearest_first<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut known = Vec::from_iter(known);
    known.sort_by_cached_key(|name| {
        let (slips, longest) = (slips(typed, name), typed.chars().count().max(name.chars().count()).max(1));
        (slips > 1, !overlaps(typed, name), slips * 1000 / longest, *name)
    });
    known.dedup();
    known
}

/// The likeliest of the known names, if it is near enough to be what was meant.
pub fn meant<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let is_near = |name: &&str| slips(typed, name) <= typed.chars().count().div_ceil(3) || overlaps(typed, name);
    nearest_first(typed, known).into_iter().find(is_near)
}

fn slips(a: &str, b: &str) -> usize {
    strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase())
}

fn overlaps(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(str::to_lowercase);
    a.chars().count().min(b.chars().count()) >= TELLING_PART && (a.contains(&b) || b.contains(&a))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_or_a_part_finds_its_name() {
        let known = ["id", "carrier", "tailnum", "dest", "delay_min", "origin"];
        for (typed, wanted) in [
            ("tail", Some("tailnum")),
            ("delay", Some("delay_min")),
            ("destination", Some("dest")),
            ("CARIER", Some("carrier")),
            ("di", Some("id")),
            ("price", None),
        ] {
            assert_eq!(meant(typed, known), wanted, "{typed}");
        }
    }
}
