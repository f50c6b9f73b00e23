//! Finding wrong results without being told which.

use dyetrace_harness::Incident;
use dyetrace_harness::flights::late_ids;

use crate::*;

#[test]
fn the_late_and_expired_incidents_are_found_and_healthy_jobs_pass() {
    let mut found = 0;
    for incident in Incident::all() {
        let cause = incident.case["cause"].as_str().unwrap_or_default();
        if !(["late", "state-expired", "watermark-jump"].contains(&cause) || incident.case["healthy"] == true) {
            continue;
        }
        let name = format!("audited-{}", incident.name);
        record(&name, &incident.script(), &[]);
        let audit = dyetrace(["audit", "--run", &name, "--json"]).exits(i32::from(!cause.is_empty())).json();
        if !cause.is_empty() {
            assert_eq!(causes(&audit), [cause], "{name}");
            let mut culprits = items(&incident.case["culprits"]).iter().filter_map(|culprit| culprit["id"].as_i64());
            assert!(cause == "watermark-jump" || culprits.any(|id| gained(&audit).contains(&id)), "{name}: {audit}");
            found += 1;
        }
    }
    assert!(found >= 4);
}

#[test]
fn every_late_flight_is_found_and_no_run_is_left_behind() {
    let home = Home::private();
    home.run(["run", HOURLY]).success();
    let audit = home.run(["audit", "--json"]).exits(1).json();
    assert_eq!((gained(&audit), causes(&audit)), (late_ids(), vec!["late"]));
    assert_eq!(home.reader().runs().unwrap().len(), 1);
}

#[test]
fn figures_are_read_as_people_save_them() {
    let home = Home::shared();
    record("till", &incident("till-totals-short"), &[]);
    let rows = dyetrace(["sql", "--run", "till", "--json", "SELECT * EXCEPT (_id, _kind, _time) FROM takings"])
        .success()
        .json();
    let columns = Vec::from_iter(items(&rows["columns"]).iter().map(|name| name.as_str().unwrap()));
    let line = |row: &Value| Vec::from_iter(columns.iter().rev().map(|&name| row[name].to_string())).join(";");
    let header = Vec::from_iter(columns.iter().rev().map(|name| name.to_uppercase())).join("; ");
    let ledger = format!(
        "\u{feff}Takings\r\n\r\n{header}\r\n{}\r\n;;\r\n",
        Vec::from_iter(items(&rows["rows"]).iter().map(line)).join("\r\n")
    );
    let audit = |ledger: &str| {
        dyetrace(["audit", "--run", "till", "--json", "--expect", text(&home.write("ledger.csv", ledger))])
    };
    assert_eq!(audit(&ledger).success().json()["same"], items(&rows["rows"]).len());

    let total = columns.last().unwrap();
    let right = format!("store,slot_start,{total}\nharbour,2025-04-08 10:05,165\nmoon,2025-04-08 10:05,1\n");
    let wrong = audit(&right).exits(1).json();
    let of = |change: &str| items(&wrong["differences"]).iter().find(|it| it["change"] == change).unwrap();
    assert_eq!((&of("changed")["before"]["fields"][total], &of("changed")["cause"]), (&25.into(), &"late".into()));
    assert_eq!((&of("added")["key"]["store"], &of("added")["cause"]), (&"moon".into(), &"other".into()));

    audit("a,b\n1,2\n").exits(2).complains("takings has store, slot_start");
    audit("store,slot_start\n\nharbour,noon\n").exits(2).complains("ledger.csv:3: slot_start");
}
