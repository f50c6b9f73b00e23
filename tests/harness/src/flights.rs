//! What the answers about the flights jobs must be, worked out from the CSV files without the product.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{Home, repo};

const DELAY_MINUTES: i64 = 90;

pub struct Departure {
    pub id: i64,
    pub carrier: String,
    pub tailnum: String,
    pub origin: String,
    /// Minutes since the start of February 28, 2013; the feed lies within March.
    minute: i64,
    pub cancelled: bool,
}

pub fn departures() -> Vec<Departure> {
    let departure = |line: &str| {
        let fields: Vec<&str> = line.split(',').collect();
        let number = |at: usize| fields[6][at..at + 2].parse::<i64>().expect("a timestamp");
        Departure {
            id: fields[0].parse().expect("an id"),
            carrier: fields[1].into(),
            tailnum: fields[3].into(),
            origin: fields[4].into(),
            minute: (number(8) * 24 + number(11)) * 60 + number(14),
            cancelled: fields[7] == "NA",
        }
    };
    read("departures.csv").lines().map(departure).collect()
}

fn read(name: &str) -> String {
    std::fs::read_to_string(repo("examples/flights").join(name)).expect("the flights data")
}

fn printed(minute: i64) -> String {
    format!("2013-03-{:02}T{:02}:{:02}", minute / 1440, minute / 60 % 24, minute % 60)
}

/// The departures of one airport and hour.
#[derive(Default)]
struct Hour {
    counted: BTreeSet<i64>,
    /// With the watermark that each met.
    late: BTreeMap<i64, String>,
}

fn hours() -> BTreeMap<(String, String), Hour> {
    let (mut hours, mut watermark) = (BTreeMap::<_, Hour>::new(), i64::MIN);
    for flight in departures() {
        let start = flight.minute / 60 * 60;
        if !flight.cancelled {
            let hour = hours.entry((flight.origin, printed(start))).or_default();
            if watermark >= start + 60 {
                hour.late.insert(flight.id, printed(watermark));
            } else {
                hour.counted.insert(flight.id);
            }
        }
        watermark = watermark.max(flight.minute - DELAY_MINUTES);
    }
    hours
}

/// The ids of all late departures.
pub fn late_ids() -> BTreeSet<i64> {
    hours().into_values().flat_map(|hour| hour.late.into_keys()).collect()
}

/// The items of a JSON array.
#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("not an array: {array}"))
}

/// The `id` of each record, sorted, with any repeats.
pub fn ids<'a>(records: impl IntoIterator<Item = &'a Value>) -> Vec<i64> {
    let id = |record: &Value| record["fields"]["id"].as_i64().unwrap_or_else(|| panic!("no id in {record}"));
    let mut ids: Vec<i64> = records.into_iter().map(id).collect();
    ids.sort_unstable();
    ids
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).into()
}

fn ask(home: &Home, run: &str, question: &[&str]) -> Value {
    let answer = home.run([question, &["--run", run, "--json"]].concat()).success().json();
    assert_eq!(answer["coverage"], "complete", "{}", answer["coverage_notes"]);
    answer
}

/// Every row of `hourly` has exactly its own departures as sources, whole, and its late ones as near misses.
pub fn assert_hourly_lineage(home: &Home, run: &str) {
    let (answer, mut hours) = (ask(home, run, &["why", "hourly"]), hours());
    assert_eq!(items(&answer["answers"]).len(), 215);
    for answer in items(&answer["answers"]) {
        let fields = &answer["record"]["fields"];
        let hour = hours.remove(&(text(&fields["origin"]), text(&fields["hour_start"]))).expect("each hour once");
        assert_eq!(ids(items(&answer["sources"])), Vec::from_iter(hour.counted), "sources of {fields}");
        assert!(
            items(&answer["sources"])
                .iter()
                .all(|source| source["fields"].as_object().is_some_and(|row| row.len() == 9))
        );
        let findings = items(&answer["findings"]);
        assert!(findings.iter().all(|finding| finding["cause"] == "late"), "{findings:?}");
        let late = findings.iter().flat_map(|finding| items(&finding["records"]));
        let late: BTreeMap<_, _> = late.map(|record| (ids([record])[0], text(&record["watermark"]))).collect();
        assert_eq!(late, hour.late, "late rows of {fields}");
    }
    let one = ask(home, run, &["why", "hourly", "origin=EWR", "hour_start=2013-03-08 14:00"]);
    let [one] = items(&one["answers"]) else { panic!("not one answer: {one}") };
    assert_eq!((items(&one["sources"]).len(), items(&one["findings"][0]["records"]).len()), (3, 10));
}

/// Every row of `seats_flown` has exactly its carrier's joined departures and their planes as sources.
pub fn assert_seats_lineage(home: &Home, run: &str) {
    let planes = read("planes.csv");
    let planes: BTreeSet<&str> = planes.lines().filter_map(|line| line.split(',').next()).collect();
    let mut carriers = BTreeMap::<String, (Vec<i64>, BTreeSet<String>)>::new();
    for flight in
        departures().into_iter().filter(|flight| !flight.cancelled && planes.contains(flight.tailnum.as_str()))
    {
        let (flights, tailnums) = carriers.entry(flight.carrier).or_default();
        flights.push(flight.id);
        tailnums.insert(flight.tailnum);
    }
    assert_eq!(carriers["AA"].0.len(), 102);
    let answer = ask(home, run, &["why", "seats_flown"]);
    assert_eq!(items(&answer["answers"]).len(), carriers.len());
    for answer in items(&answer["answers"]) {
        let carrier = text(&answer["record"]["fields"]["carrier"]);
        let (flights, tailnums) = carriers.remove(&carrier).expect("each carrier once");
        let (own_flights, own_planes): (Vec<_>, Vec<_>) =
            items(&answer["sources"]).iter().partition(|source| source["table"] == "departures");
        let mut own_tailnums: Vec<_> = own_planes.iter().map(|plane| text(&plane["fields"]["tailnum"])).collect();
        own_tailnums.sort();
        assert_eq!((ids(own_flights), own_tailnums), (flights, Vec::from_iter(tailnums)), "sources of {carrier}");
    }
}

/// `check` finds the late rows, and `why-not` says where a late and a cancelled flight went.
pub fn assert_hourly_causes(home: &Home, run: &str) {
    let report = home.run(["check", "--run", run, "--json"]).exits(1).json();
    let [late] = items(&report["findings"]) else { panic!("not one finding: {report}") };
    assert_eq!((&late["cause"], &late["count"]), (&"late".into(), &286.into()));
    assert_eq!(ids(items(&late["records"])), Vec::from_iter(late_ids()));

    let departures = departures();
    let mover = departures[..2517].iter().rev().max_by_key(|flight| flight.minute).expect("an earlier flight");
    let finding = ask(home, run, &["why-not", "departures", "id=2518"])["answers"][0]["findings"][0].take();
    assert_eq!((&finding["cause"], ids(items(&finding["records"]))), (&"late".into(), vec![2518]));
    assert!(text(&finding["message"]).contains(&format!("id={} ", mover.id)), "{finding}");

    let cancelled = departures.iter().find(|flight| flight.cancelled).expect("a cancelled flight");
    let finding =
        ask(home, run, &["why-not", "departures", &format!("id={}", cancelled.id)])["answers"][0]["findings"][0].take();
    assert_eq!(finding["cause"], "filtered");
    assert!(text(&finding["message"]).contains("delay_min IS NOT NULL"), "{finding}");
}

/// A departure whose plane is unknown found no partner, and one whose plane is known reached its carrier's row.
pub fn assert_seats_causes(home: &Home, run: &str) {
    let lost = ask(home, run, &["why-not", "departures", "id=10"])["answers"][0].take();
    assert_eq!((&lost["findings"][0]["cause"], items(&lost["results"]).len()), (&"no-match".into(), 0));
    let counted = ask(home, run, &["why-not", "departures", "id=1"])["answers"][0].take();
    assert_eq!((&counted["results"][0]["fields"]["carrier"], items(&counted["findings"]).len()), (&"US".into(), 0));
}
