//! What keys do, and how the UI bears slow, failing and growing runs.

use std::sync::atomic::Ordering::Relaxed;

use ratatui::style::{Color, Modifier};

use super::snapshots::SCREENS;
use super::{Fixture, Options, Session};

#[test]
fn keys_answer_while_a_query_is_pending_and_ctrl_c_cancels_it() {
    let mut session = Session::new(80, 24);
    session.hit(":sql endless\n").comes_to_show("running SQL").hit("?").shows("Everywhere").hit("\x1b");
    session.hit("\x03").shows("Cancelled").settle();
    assert_eq!((session.fixture.cancellations.load(Relaxed), session.app.is_done), (1, false));
    session.hit("r\x1b").settle().shows("Findings");
    assert_eq!(session.fixture.cancellations.load(Relaxed), 2, "leaving a view cancels its query");
    assert!(session.hit("\x03").app.is_done);
}

#[test]
fn a_query_that_panics_is_reported_on_its_screen() {
    Session::new(80, 24).press(":sql panic\n").shows("on purpose").press("\x1b").shows("Findings");
}

#[test]
fn an_outage_keeps_what_was_shown_and_ends_by_itself() {
    let mut session = Session::new(80, 24);
    session.fixture.is_down.store(true, Relaxed);
    session.press("2").shows("Store unreachable, retrying: connection refused").press("1").shows("late at window-5");
    session.fixture.is_down.store(false, Relaxed);
    session.press("2").comes_to_show("The store is back.").comes_to_show("3 current rows");
}

#[test]
fn a_live_run_is_followed_and_a_value_is_dyed_at_its_source() {
    let fixture = Fixture::default();
    fixture.progress.store(1, Relaxed);
    let mut session = Session::with(fixture.clone(), &Options::default(), 80, 24);
    session.shows("live").shows("1,201");
    fixture.progress.store(2, Relaxed);
    session
        .comes_to_show("1,202")
        .press("2d")
        .shows("Recording orders.city=東京")
        .press("lld")
        .shows("No source has a field total");
    assert_eq!(*fixture.requests.lock().unwrap(), ["orders.city=東京"]);
    Session::new(100, 24).press("2\t\td").shows("run it again with --trace orders.id=1");
}

#[test]
fn a_gap_in_coverage_is_on_every_screen() {
    let fixture = Fixture::default();
    fixture.is_partial.store(true, Relaxed);
    for (_, keys) in SCREENS {
        Session::with(fixture.clone(), &Options::default(), 80, 24).press(keys).shows("40 events were shed");
    }
}

#[test]
fn paging_through_a_table_holds_a_bounded_number_of_pages() {
    let mut session = Session::new(80, 24);
    session.press("2\t\tGj").shows("changes 201–400").press("k").shows("changes 1–200").press(&"n".repeat(40));
    let held = session.app.replies_held();
    assert_eq!(session.press(&"n".repeat(10)).shows("changes 10,001–10,200").app.replies_held(), held);
}

#[test]
fn a_big_fan_in_is_paged() {
    let mut session = Session::new(80, 24);
    session
        .press("2\nG")
        .shows("1–10 of 23")
        .press("\n")
        .shows("11–20 of 23")
        .press("l")
        .shows("21–23 of 23")
        .shows("id=23");
}

#[test]
fn a_filter_and_a_search_go_into_the_copied_command_and_escape_undoes_them() {
    let options =
        Options { store_arguments: vec!["--clickhouse".into(), "http://db:8123".into()], ..Options::default() };
    let mut session = Session::with(Fixture::default(), &options, 80, 24);
    let copied = session.press("2\t\tl=/7\ny").app.copied.take();
    assert_eq!(
        copied.unwrap(),
        "dyetrace find orders 'city=東京' --containing=7 --run sales --clickhouse http://db:8123"
    );
    session.press("\x1b\x1b").shows("orders · changes 1–200");
}

#[test]
fn the_prompt_completes_refuses_and_remembers() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { history_file: Some(folder.path().join("history")), ..Options::default() };
    let open = || Session::with(Fixture::default(), &options, 80, 24);
    open().press(":wh\t\to\tci\tOslo").shows(": why-not orders city=Oslo").press("\n").shows("Dropped as late");
    open().press(":↑").shows(": why-not orders city=Oslo");
    open()
        .press(":why\n")
        .shows("write why TABLE")
        .press("\x1b:dyetrace history totals --run other\n")
        .shows("Step 1 of 4");
}

#[test]
fn a_report_never_overwrites_another() {
    let (folder, mut session) = (tempfile::tempdir().unwrap(), Session::new(80, 24));
    session.app.report_folder = folder.path().into();
    session.press("e\ne");
    let [check, finding] =
        [1, 2].map(|n| std::fs::read_to_string(folder.path().join(format!("dyetrace-sales-{n}.md"))).unwrap());
    assert!(check.contains("## info: fan-out") && check.ends_with("    dyetrace check --run sales\n"), "{check}");
    assert!(finding.starts_with("# sales: late at window-5") && finding.contains("orders.csv:32"), "{finding}");
}

#[test]
fn only_the_state_fields_that_changed_are_marked() {
    let mut session = Session::new(80, 24);
    let screen = session.press("2Hj").screen();
    let row = screen.lines().position(|line| line.starts_with(" state")).unwrap() as u16;
    let cells = (0..80).map(|column| &session.terminal.backend().buffer()[(column, row)]);
    let marked: String =
        cells.filter(|cell| cell.modifier.contains(Modifier::UNDERLINED)).map(|cell| cell.symbol()).collect();
    assert_eq!(marked, "100200");
}

#[test]
fn a_mark_styles_only_itself() {
    let mut session = Session::new(80, 24);
    session.press("\t");
    let buffer = session.terminal.backend().buffer();
    assert_eq!([buffer[(1, 0)].fg, buffer[(11, 0)].fg, buffer[(70, 0)].fg], [Color::Cyan, Color::Reset, Color::Green]);
    assert_eq!((buffer[(3, 12)].symbol(), buffer[(3, 12)].modifier), ("w", Modifier::BOLD));
}

#[test]
fn the_picker_opens_another_run() {
    let mut session = Session::new(80, 24);
    session.press("5/stock\n\n").shows("Findings");
    assert_eq!(*session.fixture.requests.lock().unwrap(), ["b2"]);
}

#[test]
fn no_size_and_no_key_breaks_a_screen() {
    for (_, keys) in SCREENS {
        let mut session = Session::new(80, 24);
        session.press(keys);
        for (width, height) in [(0, 0), (39, 9), (40, 10), (41, 33), (120, 10), (40, 10)] {
            session.terminal.backend_mut().resize(width, height);
            assert!(!session.screen().contains('\x1b'));
        }
        session.press("Glj\tnp+s\nHkgv\x1b\x1b\x1b\x1b\x1b1").shows("dyetrace");
    }
}
