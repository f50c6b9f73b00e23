//! Java's patterns for dates and times, such as `yyyy-MM-dd'T'HH:mm`, in English.

use std::ops::Range;

use dyetrace_trace::{Timestamp, Value};

use crate::calendar::{self, Civil, DAY_MS};
use crate::error::{Outcome, failed};

const MONTHS: &str = "January February March April May June July August September October November December";
const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";
const LETTERS: &str = "GyuYQMLwdDEeaHkKhmsSXxZ";

enum Part {
    Literal(char),
    Field { letter: char, width: usize },
}

pub(crate) struct DatePattern(Vec<Part>);

/// A pattern and the last text that it gave, which the next time mostly shares.
pub(crate) struct DateWriter {
    pattern: DatePattern,
    resolution_ms: Option<i64>,
    /// The times that have this text, and their offset.
    last: (Range<i64>, i64, Value),
}

impl DateWriter {
    pub fn new(pattern: &str) -> Outcome<Self> {
        let pattern = DatePattern::new(pattern)?;
        Ok(Self { resolution_ms: pattern.resolution_ms(), pattern, last: (0..0, 0, Value::Null) })
    }

    pub fn write(&mut self, time: Timestamp, offset_ms: i64) -> Value {
        if !self.last.0.contains(&time.millis) || self.last.1 != offset_ms {
            let alike = self.resolution_ms.map_or(0..0, |length| {
                let past = time.millis.rem_euclid(length);
                time.millis.saturating_sub(past)..time.millis.saturating_add(length - past)
            });
            self.last = (alike, offset_ms, Value::string(self.pattern.format(time, offset_ms)));
        }
        self.last.2.clone()
    }
}

/// Flink parses with one of two Java classes, depending on the function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leniency {
    /// Widths and ranges are kept, and the whole text must match.
    Exact,
    /// Numbers have any width and carry over into the next field; the text may go on.
    Prefix,
}

pub(crate) struct Parsed {
    pub local: Timestamp,
    pub offset_ms: Option<i64>,
}

fn name(names: &str, index: i64, width: usize) -> &str {
    let name = names.split(' ').nth(index as usize).unwrap_or_default();
    if width > 3 { name } else { name.get(..3).unwrap_or(name) }
}

impl DatePattern {
    pub fn new(pattern: &str) -> Outcome<Self> {
        let (mut parts, mut characters, mut quoted) = (Vec::new(), pattern.chars().peekable(), false);
        while let Some(letter) = characters.next() {
            match letter {
                '\'' if characters.next_if_eq(&'\'').is_none() => quoted = !quoted,
                _ if quoted || !letter.is_ascii_alphabetic() => parts.push(Part::Literal(letter)),
                _ if LETTERS.contains(letter) => {
                    let width = 1 + std::iter::from_fn(|| characters.next_if_eq(&letter)).count();
                    parts.push(Part::Field { letter, width: width.min(19) });
                }
                _ => return failed(format!("the pattern {pattern:?} has the letter {letter}; quote it if it is text")),
            }
        }
        Ok(Self(parts))
    }

    /// The milliseconds within which all times at one offset give one text; `None` if each may give another.
    fn resolution_ms(&self) -> Option<i64> {
        self.0.iter().try_fold(DAY_MS, |coarsest, part| match part {
            Part::Field { letter: 'S', .. } => None,
            Part::Field { letter: 's', .. } => Some(1000),
            Part::Field { letter: 'a' | 'H' | 'k' | 'K' | 'h' | 'm', .. } => Some(coarsest.min(60_000)),
            _ => Some(coarsest),
        })
    }

    fn format(&self, time: Timestamp, offset_ms: i64) -> String {
        let mut text = String::new();
        for part in &self.0 {
            match *part {
                Part::Literal(character) => text.push(character),
                Part::Field { letter, width } => text.push_str(&format_field(letter, width, time, offset_ms)),
            }
        }
        text
    }

    pub fn parse(&self, text: &str, leniency: Leniency) -> Option<Parsed> {
        let (mut rest, mut date, mut offset_ms) = (text, Civil { year: 1970, month: 1, day: 1 }, None);
        let (mut hour, mut minute, mut second, mut nanos, mut extra_days) = (0, 0, 0, 0, 0);
        for (index, part) in self.0.iter().enumerate() {
            let (letter, width) = match *part {
                Part::Literal(character) => {
                    rest = rest.strip_prefix(character)?;
                    continue;
                }
                Part::Field { letter, width } => (letter, width),
            };
            let abuts = matches!(self.0.get(index + 1), Some(Part::Field { letter, .. }) if !"aXxZ".contains(*letter));
            let widths = match leniency {
                _ if abuts => width..=width,
                Leniency::Exact if width > 1 => width..=width,
                _ => 1..=9,
            };
            match (letter, width) {
                ('M' | 'L', 3..) => date.month = take_name(&mut rest, MONTHS)? + 1,
                ('E', _) => drop(take_name(&mut rest, WEEKDAYS)?),
                ('a', _) => hour += take_name(&mut rest, "AM PM")? * 12,
                ('X' | 'x' | 'Z', _) => offset_ms = Some(take_offset(&mut rest)?),
                _ => {
                    let length = rest.bytes().take(*widths.end()).take_while(u8::is_ascii_digit).count();
                    let (digits, after) = rest.split_at(length);
                    let number = calendar::digits(digits, widths).filter(|_| length <= 9)?;
                    rest = after;
                    match letter {
                        'y' | 'u' | 'Y' => date.year = number + if width == 2 && length == 2 { 2000 } else { 0 },
                        'M' | 'L' => date.month = number,
                        'd' => date.day = number,
                        'D' => extra_days = number - 1,
                        'H' | 'K' => hour += number,
                        'k' => hour += number % 24,
                        'h' => hour += number % 12,
                        'm' => minute = number,
                        's' => second = number,
                        'S' if leniency == Leniency::Prefix => nanos = number * 1_000_000,
                        'S' => nanos = calendar::fraction_nanos(digits)?.into(),
                        _ => return None,
                    }
                }
            }
        }
        let (days, second) = match leniency {
            Leniency::Exact if !rest.is_empty() || date.day > 31 => return None,
            Leniency::Exact => (date.to_days_clamped()?, calendar::second_of_day(hour, minute, second)?),
            Leniency::Prefix => {
                let first = calendar::add_months(0, (date.year - 1970) * 12 + date.month - 1);
                (first + date.day - 1, (hour * 60 + minute) * 60 + second + nanos / 1_000_000_000)
            }
        };
        let local = calendar::timestamp((days + extra_days) * 86_400 + second, (nanos % 1_000_000_000) as u32);
        Some(Parsed { local, offset_ms })
    }
}

fn format_field(letter: char, width: usize, time: Timestamp, offset_ms: i64) -> String {
    let (days, second) = (time.millis.div_euclid(DAY_MS), time.millis.rem_euclid(DAY_MS) / 1000);
    let (date, hour) = (|| Civil::from_days(days), second / 3600);
    // As in the United States: weeks begin on Sunday, and belong to the year of their Saturday.
    let since_sunday = calendar::days_since_monday(days + 1);
    let saturday = days - since_sunday + 6;
    let year = || if letter == 'Y' { Civil::from_days(saturday).year } else { date().year };
    let number = match (letter, width) {
        ('G', _) => return if date().year > 0 { "AD" } else { "BC" }.into(),
        ('M' | 'L', 3..) => return name(MONTHS, date().month - 1, width).into(),
        ('E', _) | ('e', 3..) => return name(WEEKDAYS, calendar::days_since_monday(days), width).into(),
        ('a', _) => return name("AM PM", hour / 12, width).into(),
        ('Q', 3..) => return format!("Q{}", (date().month + 2) / 3),
        ('S', _) => return format!("{:09}", calendar::nano_of_second(time))[..width.min(9)].into(),
        ('X' | 'x' | 'Z', _) => return format_offset(letter, width, offset_ms / 60_000),
        ('y' | 'u' | 'Y', 2) => year() % 100,
        ('y' | 'u' | 'Y', _) => year(),
        ('Q', _) => (date().month + 2) / 3,
        ('M' | 'L', _) => date().month,
        ('w', _) => (calendar::day_of_year(saturday) + 6) / 7,
        ('d', _) => date().day,
        ('D', _) => calendar::day_of_year(days),
        ('e', _) => since_sunday + 1,
        ('H', _) => hour,
        ('k', _) => (hour + 23) % 24 + 1,
        ('K', _) => hour % 12,
        ('h', _) => (hour + 11) % 12 + 1,
        ('m', _) => second / 60 % 60,
        _ => second % 60,
    };
    format!("{number:0width$}")
}

fn format_offset(letter: char, width: usize, minutes: i64) -> String {
    let (sign, hours, rest) = (if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60);
    match (letter, width) {
        ('X', _) if minutes == 0 => "Z".into(),
        ('X' | 'x', 1) if rest == 0 => format!("{sign}{hours:02}"),
        ('X' | 'x', 3..) => format!("{sign}{hours:02}:{rest:02}"),
        _ => format!("{sign}{hours:02}{rest:02}"),
    }
}

/// Takes a name, or its first three letters, and gives its index.
fn take_name(rest: &mut &str, names: &str) -> Option<i64> {
    let (index, after) = (0..).zip(names.split(' ')).find_map(|(index, name)| {
        let after =
            |length| rest.split_at_checked(length).filter(|(head, _)| head.eq_ignore_ascii_case(&name[..length]));
        after(name.len()).or_else(|| after(name.len().min(3))).map(|(_, after)| (index, after))
    })?;
    *rest = after;
    Some(index)
}

fn take_offset(rest: &mut &str) -> Option<i64> {
    if let Some(after) = rest.strip_prefix('Z') {
        *rest = after;
        return Some(0);
    }
    let sign = if rest.starts_with('-') { -1 } else { 1 };
    let (hours, after) = rest.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let (minutes, after) = after.strip_prefix(':').unwrap_or(after).split_at_checked(2).unwrap_or(("00", after));
    *rest = after;
    Some(sign * (calendar::digits(hours, 2..=2)? * 60 + calendar::digits(minutes, 2..=2)?) * 60_000)
}
