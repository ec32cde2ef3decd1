//! Charts of lines and dots, as SVG.

use std::ops::Range;

use arrow_gbdt::{Error, Result};
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

/// A colour for each class or quantile. A chart shows no more of those than there are colours.
pub const PALETTE: [RGBColor; 8] = [
    RGBColor(37, 110, 220),
    RGBColor(235, 120, 30),
    RGBColor(25, 158, 115),
    RGBColor(215, 55, 95),
    RGBColor(135, 85, 200),
    RGBColor(140, 95, 65),
    RGBColor(20, 175, 205),
    RGBColor(175, 165, 20),
];
pub const GREY: RGBColor = RGBColor(160, 167, 181);

/// The size of a chart that takes a third of the page's width, in pixels.
pub const SMALL: (u32, u32) = (350, 240);

/// Plotters rounds to whole units, so a unit is this fraction of a pixel.
const UNITS: u32 = 4;

const LONGEST_NAME: usize = 22;

pub type Point = (f64, f64);

/// Something that a chart draws.
pub enum ChartMark {
    Line(Vec<Point>, RGBColor),
    /// A straight line to compare with.
    Guide(Point, Point),
    /// A few dots, each of which matters.
    Markers(Vec<Point>, RGBColor),
    Cloud(Vec<(Point, RGBColor)>),
}

/// Markup in which plotters has escaped all text.
pub struct Svg(String);

impl Svg {
    pub fn into_markup(self) -> String {
        self.0
    }
}

#[derive(Clone)]
pub struct Axis {
    pub title: String,
    pub range: Range<f64>,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis that spans `values`, which are finite, with a little to spare.
    pub fn over(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let span = values.into_iter().map(|v| (v, v)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        // Plotters' search for ticks never ends on a span that is next to nothing, or infinite.
        let (low, high) = span.map_or((0.0, 1.0), |(low, high)| (low.max(-1e300), high.min(1e300)));
        let size = low.abs().max(high.abs());
        let spare = match high - low {
            span if span > (size * 1e-9).max(1e-100) => span * 0.04,
            _ => (size * 0.1).max(0.5),
        };
        let range = low.min(high) - spare..high.max(low) + spare;
        let ticks = RangedCoordf64::from(range.clone()).key_points(7);
        let step = ticks.get(1).map_or(spare, |second| second - ticks[0]);
        let ticks = ticks.into_iter().map(|at| (at, tick(at, step, size))).collect();
        Self { title: title.into(), range, ticks }
    }

    /// An axis of names. The first is at the top, at 0, and the next at -1.
    pub fn of_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let ticks: Vec<_> =
            (0..).zip(names).map(|(i, name)| (f64::from(-i), short(name))).collect();
        Self { title: String::new(), range: 0.4 - ticks.len() as f64..0.6, ticks }
    }

    fn label(&self, at: f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == at).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

/// A tick's label, with the digits that tell it from the next tick, `step` away, on an axis that
/// reaches `size`.
fn tick(value: f64, step: f64, size: f64) -> String {
    let decimals = |step: f64| (-step.log10() - 1e-6).ceil().max(0.0) as usize;
    let (unit, suffix) = match step {
        _ if value.abs() < step / 2.0 => return "0".into(),
        _ if !(1e-4..1e12).contains(&size) => {
            let power = 10f64.powf(value.abs().log10().floor());
            return format!("{value:.0$e}", decimals(step / power));
        }
        1e8.. => (1e9, "G"),
        1e5.. => (1e6, "M"),
        2e3.. => (1e3, "k"),
        _ => (1.0, ""),
    };
    format!("{:.1$}{suffix}", value / unit, decimals(step / unit))
}

pub fn short(name: &str) -> String {
    let (letters, half) = (name.chars().collect::<Vec<_>>(), LONGEST_NAME / 2);
    if letters.len() <= LONGEST_NAME {
        return name.into();
    }
    letters[..half].iter().chain(&['…']).chain(&letters[letters.len() - half + 1..]).collect()
}

pub fn draw(size: (u32, u32), x: &Axis, y: &Axis, marks: Vec<ChartMark>) -> Result<Svg> {
    let mut markup = String::new();
    let area = SVGBackend::with_string(&mut markup, (size.0 * UNITS, size.1 * UNITS));
    paint(area.into_drawing_area(), x, y, marks)
        .map_err(|why| Error::Data(format!("cannot draw a chart: {why}")))?;
    Ok(Svg(markup))
}

fn paint(
    area: DrawingArea<SVGBackend, plotters::coord::Shift>,
    x: &Axis,
    y: &Axis,
    marks: Vec<ChartMark>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let letters = y.ticks.iter().map(|tick| tick.1.chars().count()).max().unwrap_or(0) as u32;
    let left = 7 * letters + if y.title.is_empty() { 12 } else { 26 };
    let mut chart = ChartBuilder::on(&area)
        .margin_top(8 * UNITS)
        .margin_right(12 * UNITS)
        .margin_bottom(2 * UNITS)
        .margin_left(2 * UNITS)
        .x_label_area_size(36 * UNITS)
        .y_label_area_size(left * UNITS)
        .build_cartesian_2d(x.clone(), y.clone())?;
    let font = ("sans-serif", 14 * UNITS).into_font().color(&RGBColor(90, 99, 118));
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(RGBColor(234, 236, 241).stroke_width(UNITS))
        .axis_style(TRANSPARENT)
        .set_all_tick_mark_size(3 * UNITS)
        .label_style(font.clone())
        .axis_desc_style(font)
        .x_label_formatter(&|at| x.label(*at))
        .y_label_formatter(&|at| y.label(*at))
        .x_desc(&x.title)
        .y_desc(&y.title)
        .draw()?;
    for mark in marks {
        match mark {
            ChartMark::Line(points, colour) => {
                chart.draw_series(LineSeries::new(points, colour.stroke_width(2 * UNITS)))
            }
            ChartMark::Guide(from, to) => {
                chart.draw_series(LineSeries::new([from, to], GREY.stroke_width(UNITS)))
            }
            ChartMark::Markers(points, colour) => chart.draw_series(
                points.into_iter().map(|at| Circle::new(at, 3 * UNITS, colour.filled())),
            ),
            ChartMark::Cloud(dots) => chart.draw_series(
                dots.into_iter()
                    .map(|(at, colour)| Circle::new(at, 2 * UNITS, colour.mix(0.55).filled())),
            ),
        }?;
    }
    Ok(area.present()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(low: f64, high: f64) -> String {
        let ticks = Axis::over("", [low, high]).ticks;
        ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_short_and_distinct() {
        assert_eq!(labels(0.0, 1.0), "0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(-0.1, 0.1), "-0.10 -0.05 0 0.05 0.10");
        assert_eq!(labels(1990.0, 2020.0), "1990 1995 2000 2005 2010 2015 2020");
        assert_eq!(labels(0.0, 50_000.0), "0 10k 20k 30k 40k 50k");
        assert_eq!(labels(0.0, 4e-7), "0 1e-7 2e-7 3e-7 4e-7");
    }

    #[test]
    fn any_finite_values_have_an_axis() {
        for (low, high) in [(0.0, 0.0), (1e18, 1e18 + 256.0), (f64::MIN, f64::MAX), (0.0, 5e-324)] {
            let axis = Axis::over("", [low, high]);
            assert!(axis.range.start < axis.range.end && !axis.ticks.is_empty(), "{low} {high}");
        }
    }
}
