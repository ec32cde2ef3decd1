//! The calendar features of dates and timestamps.

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};
use serde::{Deserialize, Serialize};

use super::chunk::Chunk;
use super::column::{Column, numbers};
use super::fields::{ColumnShape, LeafArray, LeafColumn, ValueKind, decoded};
use super::iso_dates;
use super::texts::{each_text, map_pieces};
use crate::error::{Error, Result};
use crate::memory::Memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CalendarField {
    /// From 1 for Monday to 7.
    Weekday,
    Day,
    Month,
    DayOfYear,
    Hour,
}

impl CalendarField {
    /// The fields of dates or, if they have `times`, of timestamps.
    pub fn all(times: bool) -> impl Iterator<Item = Self> {
        let of_dates = [Self::Weekday, Self::Day, Self::Month, Self::DayOfYear];
        of_dates.into_iter().chain(times.then_some(Self::Hour))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Weekday => "weekday",
            Self::Day => "day",
            Self::Month => "month",
            Self::DayOfYear => "day_of_year",
            Self::Hour => "hour",
        }
    }

    /// NaN without a `time`.
    pub fn of(self, time: Option<NaiveDateTime>) -> f32 {
        time.map_or(f32::NAN, |time| match self {
            Self::Weekday => time.weekday().number_from_monday() as f32,
            Self::Day => time.day() as f32,
            Self::Month => time.month() as f32,
            Self::DayOfYear => time.ordinal() as f32,
            Self::Hour => time.hour() as f32,
        })
    }
}

/// The time zone that a timestamp's type names, if any.
pub(crate) fn zone_name(data_type: &DataType) -> Option<&str> {
    match decoded(data_type) {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        _ => None,
    }
}

/// The time zone `name`, which is that of `column`.
pub(crate) fn zone(column: &str, name: Option<&str>) -> Result<Option<Tz>> {
    let unknown = |name| {
        Error::Data(format!("column '{column}' is in the time zone '{name}', which is not known"))
    };
    name.map(|name| name.parse().map_err(|_| unknown(name))).transpose()
}

/// What clocks in `zone`, or else in UTC, showed so many microseconds after 1970 began. `None` for NaN,
/// and beyond the years that a calendar has.
pub(crate) fn local_time(microseconds: f64, zone: Option<Tz>) -> Option<NaiveDateTime> {
    /// About 250,000 years.
    const FURTHEST: f64 = 8e18;
    let whole = (microseconds.abs() < FURTHEST).then(|| microseconds.floor() as i64)?;
    let instant = DateTime::from_timestamp_micros(whole)?;
    Some(zone.map_or(instant.naive_utc(), |zone| instant.with_timezone(&zone).naive_local()))
}

/// The features that are computed from one column of dates.
#[derive(Debug, Default)]
pub(super) struct DateReader {
    /// The feature that is the dates themselves, if they are text.
    pub whole: Option<usize>,
    pub fields: Vec<(usize, CalendarField)>,
    /// The zone in which the fields are taken. Times that have none are on its clocks already.
    pub zone: Option<Tz>,
}

impl DateReader {
    pub fn features(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().map(|&(id, _)| id).chain(self.whole)
    }

    /// Each of the [`Self::features`], with its values in the `cells` of `leaf`.
    pub fn read(
        &self,
        leaf: &LeafColumn,
        cells: &[LeafArray],
        memory: &Memory,
    ) -> Result<Vec<(usize, Column)>> {
        let pieces = map_pieces(cells, |cells, rows| {
            let mut instants = vec![f64::NAN; rows.len()];
            if leaf.shape == ColumnShape::Scalar(ValueKind::Text) {
                each_text(cells, rows, |row, text| {
                    iso_dates::parse(&leaf.name, text).map(|instant| instants[row] = instant)
                })?;
            } else {
                numbers(&leaf.name, cells)?.read(rows.start, &mut instants);
            }
            let times = Vec::from_iter(instants.iter().map(|&it| local_time(it, self.zone)));
            let mut chunks = Vec::new();
            for (_, field) in &self.fields {
                let values = times.iter().map(|&time| field.of(time)).collect();
                chunks.push(Chunk::from_buffer::<f32>(memory.keep_buffer::<f32>(values)?));
            }
            if self.whole.is_some() {
                chunks.push(Chunk::from_buffer::<f64>(memory.keep_buffer(instants)?));
            }
            Ok(chunks)
        })?;
        let column = |at: usize| Column::from_chunks(pieces.iter().map(|it| it[at].clone()));
        Ok(self.features().enumerate().map(|(at, id)| (id, column(at))).collect())
    }
}
