//! Random jobs, and a model that evaluates them as batch queries while carrying each row's sources along.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// A source row by its table, its `rev` (which no query reads) and whether it is a retraction.
pub type Source = (String, i64, bool);
type Fields = Vec<Option<i64>>;

/// A change to `a(rev, k, g, v, sec)` or `b(rev, k, w)`. A retraction repeats the fields of its row.
#[derive(Clone)]
pub struct Change {
    pub retracts: bool,
    pub fields: Fields,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub fields: Fields,
    pub sources: BTreeSet<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joined {
    No,
    Inner,
    Left,
    Semi,
    Anti,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Rows,
    Groups,
    /// Groups, and then how many groups have each count.
    GroupsOfGroups,
    /// The largest `v`, which most rows leave as it is.
    Maxima,
    Windows {
        size: i64,
        slide: i64,
    },
    TopTwo,
    KeepLast,
}

#[derive(Clone)]
pub struct Job {
    pub a: Vec<Change>,
    pub b: Vec<Change>,
    pub at_least: Option<i64>,
    pub joined: Joined,
    pub shape: Shape,
    /// Whether it runs in backlog mode, where no row is late.
    pub in_backlog: bool,
}

const WATERMARK_DELAY: i64 = 3;

impl Job {
    pub fn generate(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let shapes = [
            Shape::Rows,
            Shape::Groups,
            Shape::GroupsOfGroups,
            Shape::Maxima,
            Shape::Windows { size: 10, slide: 10 },
            Shape::Windows { size: 10, slide: 5 },
            Shape::TopTwo,
            Shape::KeepLast,
        ];
        let shape = shapes[seed as usize % shapes.len()];
        let takes_updates = matches!(shape, Shape::Rows | Shape::Groups | Shape::GroupsOfGroups | Shape::Maxima);
        let joins = [Joined::Inner, Joined::No, Joined::Left, Joined::Inner, Joined::Semi, Joined::Anti];
        let joined = if takes_updates { joins[random.random_range(0..joins.len())] } else { Joined::No };
        let key = |random: &mut StdRng| (!random.random_ratio(1, 10)).then(|| random.random_range(0..6));
        let a_row = |random: &mut StdRng, rev: i64| {
            // Top-N needs distinct values to have one right answer; elsewhere equal rows are the point.
            let v =
                if shape == Shape::TopTwo { random.random_range(0..4) * 100 + rev } else { random.random_range(0..4) };
            vec![
                Some(rev),
                key(random),
                Some(random.random_range(0..3)),
                Some(v),
                Some((rev * 2 - random.random_range(0..14)).max(0)),
            ]
        };
        let retracts = takes_updates && random.random_ratio(3, 4);
        let mut a = feed(&mut random, 30, retracts, a_row);
        let b =
            feed(&mut random, 7, retracts, |random, rev| vec![Some(rev), key(random), Some(random.random_range(0..2))]);
        let at_least = random.random_bool(0.5).then_some(1);
        let in_group_0 = |row: &&Row| row.fields[2] == Some(0) && row.fields[3] >= Some(1);
        if retracts
            && shape == Shape::Groups
            && joined == Joined::No
            && fold("a", &a).iter().filter(in_group_0).count() > 1
        {
            a.push(Change { retracts: true, fields: vec![Some(999), None, Some(0), Some(2), Some(0)] });
        }
        Self { a, b, at_least, joined, shape, in_backlog: seed / shapes.len() as u64 % 3 == 1 }
    }

    fn is_updating(&self) -> bool {
        self.a.iter().chain(&self.b).any(|change| change.retracts)
    }

    pub fn file(&self, changes: &[Change], names: &[&str]) -> String {
        let line = |change: &Change| {
            let row: serde_json::Map<_, _> = names
                .iter()
                .map(|name| name.to_string())
                .zip(change.fields.iter().map(|field| (*field).into()))
                .collect();
            match (self.is_updating(), change.retracts) {
                (false, _) => format!("{}\n", serde_json::Value::from(row)),
                (true, false) => format!("{}\n", serde_json::json!({"before": null, "after": row, "op": "c"})),
                (true, true) => format!("{}\n", serde_json::json!({"before": row, "after": null, "op": "d"})),
            }
        };
        changes.iter().map(line).collect()
    }

    pub fn script(&self) -> String {
        let format = if self.is_updating() { "debezium-json" } else { "json" };
        let filter = self.at_least.map_or("TRUE".into(), |least| format!("a.v >= {least}"));
        let exists = "EXISTS (SELECT 1 FROM b WHERE b.k = a.k)";
        let rows = match self.joined {
            Joined::No => format!("SELECT a.* FROM a WHERE {filter}"),
            Joined::Inner => format!("SELECT a.g, a.v + b.w AS v FROM a JOIN b ON a.k = b.k WHERE {filter}"),
            Joined::Left => {
                format!("SELECT a.g, a.v + COALESCE(b.w, 7) AS v FROM a LEFT JOIN b ON a.k = b.k WHERE {filter}")
            }
            Joined::Semi => format!("SELECT a.g, a.v FROM a WHERE {filter} AND {exists}"),
            Joined::Anti => format!("SELECT a.g, a.v FROM a WHERE {filter} AND NOT {exists}"),
        };
        let ranked = |order: &str, last: i64| {
            format!(
                "SELECT g, v, 0 FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY g ORDER BY {order} DESC) AS place FROM r) WHERE place <= {last}"
            )
        };
        let (time, query) = match self.shape {
            Shape::Rows => ("", "SELECT g, v, 0 FROM r".into()),
            Shape::Groups => ("", "SELECT g, COUNT(*), SUM(v) FROM r GROUP BY g".into()),
            Shape::GroupsOfGroups => {
                ("", "SELECT n, COUNT(*), 0 FROM (SELECT g, v, COUNT(*) AS n FROM r GROUP BY g, v) GROUP BY n".into())
            }
            Shape::Maxima => ("", "SELECT g, MAX(v), 0 FROM r GROUP BY g".into()),
            Shape::TopTwo => ("", ranked("v", 2)),
            Shape::KeepLast => (", arrived AS PROCTIME()", ranked("arrived", 1)),
            Shape::Windows { size, slide } => (
                ", ts AS TIMESTAMPADD(SECOND, sec, TIMESTAMP '2025-01-01 00:00:00'), WATERMARK FOR ts AS ts - INTERVAL '3' SECOND",
                format!(
                    "SELECT g, TIMESTAMPDIFF(SECOND, TIMESTAMP '2025-01-01 00:00:00', window_end), SUM(v) FROM TABLE({}) GROUP BY g, window_start, window_end",
                    if size == slide {
                        format!("TUMBLE(TABLE r, DESCRIPTOR(ts), INTERVAL '{size}' SECOND)")
                    } else {
                        format!("HOP(TABLE r, DESCRIPTOR(ts), INTERVAL '{slide}' SECOND, INTERVAL '{size}' SECOND)")
                    }
                ),
            ),
        };
        format!(
            "CREATE TABLE a (rev INT, k INT, g INT, v INT, sec INT{time}) WITH ('connector' = 'filesystem', 'path' = 'a.json', 'format' = '{format}');
             CREATE TABLE b (rev INT, k INT, w INT) WITH ('connector' = 'filesystem', 'path' = 'b.json', 'format' = '{format}');
             CREATE TABLE outcome (x BIGINT, y BIGINT, z BIGINT) WITH ('connector' = 'print');
             CREATE VIEW r AS {rows};
             INSERT INTO outcome {query};"
        )
    }

    /// The sink's table, sorted.
    pub fn expected(&self) -> Vec<Row> {
        let b = fold("b", &self.b);
        let a = fold("a", &self.a).into_iter().filter(|row| row.fields[3] >= self.at_least);
        // From here on a row is (g, v, rev, sec).
        let rows: Vec<Row> = a.flat_map(|row| self.join(&row, &b)).collect();
        let weight = |row: &Row| if row.sources.iter().any(|source| source.2) { -1 } else { 1 };
        let count = |rows: &[Row]| Some(rows.iter().map(weight).sum());
        let sum = |rows: &[Row]| Some(rows.iter().map(|row| weight(row) * row.fields[1].unwrap()).sum());
        let best = |order: usize, kept: usize| {
            let of_group = |mut rows: Vec<Row>| {
                rows.sort_by_key(|row| std::cmp::Reverse(row.fields[order]));
                rows.into_iter().take(kept)
            };
            grouped(&rows, 1).into_values().flat_map(of_group).collect::<Vec<_>>()
        };
        let plain = |rows: Vec<Row>| {
            rows.into_iter().map(|row| Row { fields: vec![row.fields[0], row.fields[1], Some(0)], ..row }).collect()
        };
        let mut table: Vec<Row> = match self.shape {
            Shape::Rows => plain(rows.clone()),
            Shape::TopTwo => plain(best(1, 2)),
            Shape::KeepLast => plain(best(2, 1)),
            Shape::Groups => aggregate(&rows, 1, |rows| vec![count(rows), sum(rows)]),
            Shape::Maxima => {
                aggregate(&rows, 1, |rows| vec![rows.iter().filter_map(|row| row.fields[1]).max(), Some(0)])
            }
            Shape::GroupsOfGroups => {
                let counts = aggregate(&rows, 2, |rows| vec![count(rows)])
                    .into_iter()
                    .map(|row| Row { fields: vec![row.fields[2]], ..row });
                aggregate(&counts.collect::<Vec<_>>(), 1, |rows| vec![count(rows), Some(0)])
            }
            Shape::Windows { size, slide } => {
                let in_windows = rows.iter().flat_map(|row| {
                    let before = self.a.iter().take_while(|change| change.fields[0] != row.fields[2]);
                    let watermark =
                        before.filter_map(|change| change.fields[4]).max().map(|time| time - WATERMARK_DELAY);
                    let ends = (1..=size / slide).map(move |nth| (row.fields[3].unwrap() / slide + nth) * slide);
                    ends.filter(move |end| self.in_backlog || watermark < Some(*end))
                        .map(|end| Row { fields: vec![row.fields[0], Some(end), row.fields[1]], ..row.clone() })
                });
                aggregate(&in_windows.collect::<Vec<_>>(), 2, |rows| vec![rows.iter().map(|row| row.fields[2]).sum()])
            }
        };
        table.sort();
        table
    }

    fn join(&self, row: &Row, b: &[Row]) -> Vec<Row> {
        let partners: Vec<&Row> =
            b.iter().filter(|other| other.fields[1].is_some() && other.fields[1] == row.fields[1]).collect();
        let with = |added: Option<i64>, partners: &[&Row]| Row {
            fields: vec![row.fields[2], row.fields[3].zip(added).map(|(v, w)| v + w), row.fields[0], row.fields[4]],
            sources: partners.iter().flat_map(|partner| &partner.sources).chain(&row.sources).cloned().collect(),
        };
        match (self.joined, partners.is_empty()) {
            (Joined::No, _) | (Joined::Anti, true) => vec![with(Some(0), &[])],
            (Joined::Left, true) => vec![with(Some(7), &[])],
            (Joined::Semi, false) => vec![with(Some(0), &partners)],
            (Joined::Inner | Joined::Left, _) => {
                partners.iter().map(|partner| with(partner.fields[2], &[partner])).collect()
            }
            (Joined::Semi | Joined::Anti, _) => Vec::new(),
        }
    }

    /// The same job on only these source rows.
    pub fn restricted_to(&self, sources: &BTreeSet<Source>) -> Self {
        let only = |table: &str, changes: &[Change]| {
            changes
                .iter()
                .filter(|change| sources.contains(&(table.into(), change.fields[0].unwrap(), change.retracts)))
                .cloned()
                .collect()
        };
        Self { a: only("a", &self.a), b: only("b", &self.b), ..self.clone() }
    }
}

fn feed(random: &mut StdRng, rows: i64, retracts: bool, row: impl Fn(&mut StdRng, i64) -> Fields) -> Vec<Change> {
    let (mut changes, mut live) = (Vec::new(), Vec::new());
    for rev in 1..=rows {
        live.push(row(random, rev));
        changes.push(Change { retracts: false, fields: live[live.len() - 1].clone() });
        if retracts && random.random_ratio(1, 3) {
            changes.push(Change { retracts: true, fields: live.swap_remove(random.random_range(0..live.len())) });
        }
    }
    changes
}

/// The rows that survive, and the retractions of rows that never were.
fn fold(table: &str, changes: &[Change]) -> Vec<Row> {
    let is_alone = |change: &&Change| changes.iter().filter(|other| other.fields == change.fields).count() == 1;
    let row = |change: &Change| Row {
        fields: change.fields.clone(),
        sources: [(table.into(), change.fields[0].unwrap(), change.retracts)].into(),
    };
    changes.iter().filter(is_alone).map(row).collect()
}

fn grouped(rows: &[Row], key: usize) -> BTreeMap<Fields, Vec<Row>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| groups.entry(row.fields[..key].to_vec()).or_default().push(row.clone()));
    groups
}

fn aggregate(rows: &[Row], key: usize, values: impl Fn(&[Row]) -> Fields) -> Vec<Row> {
    let group = |(key, rows): (Fields, Vec<Row>)| Row {
        fields: [key, values(&rows)].concat(),
        sources: rows.into_iter().flat_map(|row| row.sources).collect(),
    };
    grouped(rows, key).into_iter().map(group).collect()
}
