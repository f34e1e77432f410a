//! Line charts as inline SVG, coloured by the style sheet so that they follow light and dark.

use maud::{Markup, Render, html};
use tailbench_studies::explain::series::Points;

use crate::elements::{number, short_number};

const WIDTH: f64 = 370.0;
const HEIGHT: f64 = 240.0;
const LEFT: f64 = 50.0;
const RIGHT: f64 = WIDTH - 22.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 40.0;

/// How values are spread along an axis.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// From zero.
    Linear,
    Log,
    /// Values are the number of nines in a percentile.
    Percentile,
}

struct Axis {
    scale: Scale,
    low: f64,
    high: f64,
    ticks: Vec<f64>,
}

impl Axis {
    fn over(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let values = Vec::from_iter(values.filter(|value| value.is_finite() && *value > 0.0));
        let least = values.iter().copied().reduce(f64::min).unwrap_or(1.0);
        let most = values.iter().copied().reduce(f64::max).unwrap_or(1.0);
        let round_numbers = |from: f64, steps: &'static [f64]| {
            (from.log10().floor() as i32..)
                .flat_map(move |power| steps.iter().map(move |step| step * 10_f64.powi(power)))
        };
        let (low, high, ticks) = match scale {
            Scale::Percentile => {
                let high = most.max(1.0);
                (0.0, high, (0..=high as u32).map(f64::from).collect())
            }
            Scale::Linear => {
                let step = round_numbers(most / 5.0, &[1.0, 2.0, 5.0])
                    .find(|step| step * 5.0 >= most)
                    .unwrap_or(most);
                let count = (most / step).ceil() as u32;
                let ticks = (0..=count).map(|index| step * f64::from(index));
                (0.0, step * f64::from(count), ticks.collect())
            }
            Scale::Log => {
                let low = least.max(most / 1e6) / 1.15;
                let high = most * 1.15;
                let steps: &[f64] = match high / low {
                    ..3.0 => &[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0],
                    ..300.0 => &[1.0, 2.0, 5.0],
                    _ => &[1.0],
                };
                let ticks = round_numbers(low, steps).take_while(|&tick| tick <= high);
                (low, high, ticks.filter(|&tick| tick >= low).collect())
            }
        };
        Self {
            scale,
            low,
            high,
            ticks,
        }
    }

    /// Between `from` and `to`, to a tenth.
    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        let part = if self.scale == Scale::Log {
            (value / self.low).ln() / (self.high / self.low).ln()
        } else {
            value / self.high
        };
        ((from + part * (to - from)) * 10.0).round() / 10.0
    }

    fn label(&self, tick: f64) -> String {
        match self.scale {
            Scale::Percentile => format!(
                "p{:.*}",
                (tick as usize).saturating_sub(2),
                100.0 - 10_f64.powf(2.0 - tick)
            ),
            _ => short_number(tick),
        }
    }
}

/// Lines and dots over two axes.
pub struct Chart {
    title: String,
    x: (&'static str, Scale),
    y: (&'static str, Scale),
    /// Each one's name, points, and whether they are joined.
    series: Vec<(String, Points, bool)>,
    levels: Vec<(&'static str, f64)>,
    moment: Option<(&'static str, f64)>,
    span: Option<(&'static str, f64, f64)>,
}

impl Chart {
    /// With each axis's name and scale, and nothing drawn yet.
    pub fn new(
        title: impl Into<String>,
        x: (&'static str, Scale),
        y: (&'static str, Scale),
    ) -> Self {
        Self {
            title: title.into(),
            x,
            y,
            series: Vec::new(),
            levels: Vec::new(),
            moment: None,
            span: None,
        }
    }

    /// Adds points that are joined.
    pub fn line(mut self, name: impl Into<String>, points: Points) -> Self {
        self.series.push((name.into(), points, true));
        self
    }

    /// Adds points that are not.
    pub fn dots(mut self, name: impl Into<String>, points: Points) -> Self {
        self.series.push((name.into(), points, false));
        self
    }

    /// Marks a height, such as the budget.
    pub fn level(mut self, name: &'static str, y: f64) -> Self {
        self.levels.push((name, y));
        self
    }

    /// Shades a stretch along the bottom.
    pub fn span(self, name: &'static str, from: f64, to: f64) -> Self {
        let span = Some((name, from, to));
        Self { span, ..self }
    }

    /// Marks a place along the bottom.
    pub fn moment(self, name: &'static str, x: Option<f64>) -> Self {
        let moment = x.map(|x| (name, x));
        Self { moment, ..self }
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let points = || self.series.iter().flat_map(|(_, points, _)| points);
        let moment = self
            .moment
            .map(|(_, at)| at)
            .filter(|_| self.x.1 == Scale::Log);
        let across = Axis::over(self.x.1, points().map(|point| point.0).chain(moment));
        let levels = self.levels.iter().map(|&(_, y)| y);
        let up = Axis::over(self.y.1, points().map(|point| point.1).chain(levels));
        let moment = self.moment.filter(|&(_, at)| at <= across.high);
        let x = |value| across.place(value, LEFT, RIGHT);
        let y = |value| up.place(value, BOTTOM, TOP);
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(self.title) {
                    @if let Some((_, from, to)) = self.span { rect.noise x=(x(from)) y=(TOP) width=(x(to) - x(from)) height=(BOTTOM - TOP) {} }
                    @for &tick in &up.ticks {
                        line.rule x1=(LEFT) x2=(RIGHT) y1=(y(tick)) y2=(y(tick)) {}
                        text x=(LEFT - 6.0) y=(y(tick) + 4.0) text-anchor="end" { (up.label(tick)) }
                    }
                    @for &tick in &across.ticks {
                        line.rule x1=(x(tick)) x2=(x(tick)) y1=(TOP) y2=(BOTTOM) {}
                        text x=(x(tick)) y=(BOTTOM + 16.0) text-anchor="middle" { (across.label(tick)) }
                    }
                    text x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 5.0) text-anchor="middle" { (self.x.0) }
                    text transform={ "translate(11 " ((TOP + BOTTOM) / 2.0) ") rotate(-90)" } text-anchor="middle" { (self.y.0) }
                    @if let Some((_, at)) = moment { line.mark x1=(x(at)) x2=(x(at)) y1=(TOP) y2=(BOTTOM) {} }
                    @for &(_, at) in &self.levels { line.mark.dashed x1=(LEFT) x2=(RIGHT) y1=(y(at)) y2=(y(at)) {} }
                    @for (index, (_, points, joined)) in self.series.iter().enumerate() {
                        g class={ "s" (index % 6) } {
                            @if *joined { polyline points=(points.iter().map(|&(a, b)| format!("{},{} ", x(a), y(b))).collect::<String>()) {} }
                            @if !joined || points.len() <= 12 {
                                @for &(a, b) in points { circle cx=(x(a)) cy=(y(b)) r="3" { title { (number(a)) ": " (number(b)) } } }
                            }
                        }
                    }
                }
                .legend {
                    @for (index, (name, ..)) in self.series.iter().enumerate() { span { i class={ "s" (index % 6) } {} (name) } }
                    @if let Some((name, ..)) = self.span { span { i.noise {} (name) } }
                    @if let Some((name, at)) = moment { span { i.upright {} (name) ": " (number(at)) } }
                    @for &(name, at) in &self.levels { span { i.dashed {} (name) ": " (number(at)) } }
                }
            }
        }
    }
}
