//! The page's markup. Text gets into it only through [`Html::text`], or a chart.

use arrow_gbdt::Result;
use plotters::style::RGBColor;

use crate::chart::{Axis, ChartMark, PALETTE, Point, SMALL, Svg, draw};

#[derive(Default)]
pub struct Html(String);

impl Html {
    pub fn text(text: &str) -> Self {
        Self(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    }

    /// This markup inside an element. `tag` is the element's name, and any attributes.
    pub fn inside(self, tag: &'static str) -> Self {
        let name = tag.split(' ').next().unwrap_or(tag);
        Self(format!("<{tag}>{}</{name}>\n", self.0))
    }
}

impl FromIterator<Self> for Html {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

pub fn page(title: &str, body: Html) -> String {
    let (title, style, body) = (Html::text(title).0, include_str!("page.css"), body.0);
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n<main>\n{body}</main>\n</html>\n"
    )
}

pub fn note(text: &str) -> Html {
    Html::text(text).inside("p")
}

pub fn warning(text: &str) -> Html {
    Html::text(text).inside("p class=\"warning\"")
}

pub fn section(title: &str, parts: impl IntoIterator<Item = Html>) -> Html {
    Html::from_iter([Html::text(title).inside("h2"), parts.into_iter().collect()]).inside("section")
}

pub fn grid(figures: impl IntoIterator<Item = Html>) -> Html {
    Html::from_iter(figures).inside("div class=\"grid\"")
}

pub fn figure(title: &str, chart: Svg, legend: Html) -> Html {
    let title = Html::text(title).inside("figcaption");
    Html::from_iter([title, Html(chart.into_markup()), legend]).inside("figure")
}

pub fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, RGBColor)>) -> Html {
    let entry = |(name, RGBColor(red, green, blue))| {
        let swatch = Html(format!("<i style=\"background:rgb({red},{green},{blue})\"></i>"));
        Html::from_iter([swatch, Html::text(name)]).inside("span")
    };
    entries.into_iter().map(entry).collect::<Html>().inside("div class=\"legend\"")
}

/// A figure of a line for each of `curves`, as far as there are colours.
pub fn lines(
    title: &str,
    (x, y): (&Axis, &Axis),
    guide: Option<ChartMark>,
    curves: &[(&str, Vec<Point>)],
) -> Result<Html> {
    let mut marks = Vec::from_iter(guide);
    for ((_, points), colour) in curves.iter().zip(PALETTE) {
        marks.push(ChartMark::Line(points.clone(), colour));
        marks.extend((points.len() <= 12).then(|| ChartMark::Markers(points.clone(), colour)));
    }
    let title = match curves.len() {
        all if all > PALETTE.len() => format!("{title}, for {} of {all} outputs", PALETTE.len()),
        _ => title.into(),
    };
    let names = curves.iter().map(|(name, _)| *name).filter(|_| curves.len() > 1);
    Ok(figure(&title, draw(SMALL, x, y, marks)?, legend(names.zip(PALETTE))))
}

/// The axes, with these titles, that span `curves`.
pub fn axes(titles: [&str; 2], curves: &[(&str, Vec<Point>)]) -> (Axis, Axis) {
    let all = || curves.iter().take(PALETTE.len()).flat_map(|(_, points)| points);
    (Axis::over(titles[0], all().map(|it| it.0)), Axis::over(titles[1], all().map(|it| it.1)))
}

/// Tiles, each of a name, a value, and a remark on that.
pub fn tiles<'a>(values: impl IntoIterator<Item = (&'a str, String, String)>) -> Html {
    let tile = |(name, value, remark): (&str, String, String)| {
        let parts = [(name, "dt"), (&value, "dd"), (&remark, "dd class=\"remark\"")];
        parts
            .into_iter()
            .map(|(text, tag)| Html::text(text).inside(tag))
            .collect::<Html>()
            .inside("div")
    };
    values.into_iter().map(tile).collect::<Html>().inside("dl")
}

/// A table, whose header is the first of `rows`.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> Html {
    let row = |(position, cells): (usize, Vec<String>)| {
        let tag = if position == 0 { "th" } else { "td" };
        cells.iter().map(|cell| Html::text(cell).inside(tag)).collect::<Html>().inside("tr")
    };
    rows.into_iter().enumerate().map(row).collect::<Html>().inside("table")
}

/// A table of names, each beside its value.
pub fn facts(facts: impl IntoIterator<Item = (String, String)>) -> Html {
    let row = |(name, value): (String, String)| {
        Html::from_iter([Html::text(&name).inside("th"), Html::text(&value).inside("td")])
            .inside("tr")
    };
    facts.into_iter().map(row).collect::<Html>().inside("table class=\"facts\"")
}
