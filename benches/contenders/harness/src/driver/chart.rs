//! Figures as an SVG bar chart: each contender's time as a multiple of C's.

use crate::catalogue::Column::{self, Bridge, C, Mlua};
use crate::catalogue::Scenario;
use crate::target::Figures;

const BARS: [(Column, &str, &str); 3] = [
    (Bridge, "lua-bridge", "#0b6bcb"),
    (C, "hand-written C", "#8b949e"),
    (Mlua, "mlua", "#e08a1e"),
];
const LEFT: usize = 150;
const TOP: usize = 64;
const BAR: usize = 12;
const GROUP: usize = BARS.len() * BAR + 10;
/// The pixels of C's time. A bar is cut off at `LONGEST` times that.
const UNIT: f64 = 120.0;
const LONGEST: f64 = 4.0;

/// Draws the scenarios that lua-bridge and C both have.
pub fn svg(scenarios: &[&Scenario], figures: &Figures) -> String {
    let title = "Time per operation, as a multiple of hand-written C (shorter is faster)";
    let mut shapes = vec![text(10, 22, "font-size='14' font-weight='bold'", title)];
    for (index, (_, name, colour)) in BARS.into_iter().enumerate() {
        let x = LEFT + index * 130;
        shapes.extend([bar(x, 36, 11, colour), text(x + 16, 46, "", name)]);
    }
    let mut y = TOP;
    for &&Scenario { name, .. } in scenarios {
        let Some((c, _)) = figures.cost(name, C).zip(figures.cost(name, Bridge)) else { continue };
        shapes.push(text(LEFT - 8, y + 22, "font-size='12' text-anchor='end'", name));
        for (index, (column, _, colour)) in BARS.into_iter().enumerate() {
            let Some(ratio) = figures.cost(name, column).map(|cost| cost / c) else { continue };
            let (top, width) = (y + index * BAR, (ratio.min(LONGEST) * UNIT) as usize);
            let label = format!("{ratio:.2}{}", if ratio > LONGEST { " (cut)" } else { "" });
            shapes.extend([
                bar(LEFT, top, width, colour),
                text(LEFT + width + 4, top + 10, "", &label),
            ]);
        }
        y += GROUP;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='710' height='{y}' role='img' \
         font-family='sans-serif' font-size='11' fill='#1f2328'>\n<title>{title}</title>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n{}\n</svg>\n",
        shapes.join("\n")
    )
}

fn bar(x: usize, y: usize, width: usize, colour: &str) -> String {
    format!("<rect x='{x}' y='{y}' width='{width}' height='{}' fill='{colour}'/>", BAR - 1)
}

fn text(x: usize, y: usize, style: &str, contents: &str) -> String {
    format!("<text x='{x}' y='{y}' {style}>{contents}</text>")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::SCENARIOS;

    #[test]
    fn bars_are_relative_to_c_and_need_its_figure() {
        let cost =
            [("empty_call", Bridge, 5.0), ("empty_call", C, 10.0), ("static_call", Bridge, 7.0)];
        let cost = cost.map(|(name, column, cost)| ((name, column), cost)).into();
        let chart = svg(&[&SCENARIOS[0], &SCENARIOS[1]], &Figures { cost, ..Figures::default() });
        assert!(chart.contains("width='60'") && chart.contains(">0.50<"), "{chart}");
        assert!(!chart.contains("static_call"), "{chart}");
    }
}
