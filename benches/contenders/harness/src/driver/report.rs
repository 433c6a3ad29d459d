//! Figures as text.

use crate::catalogue::Column::{self, Bridge, C, Cpp, LuaJit, Luau, Mlua};
use crate::catalogue::Scenario;
use crate::target::Figures;

/// The contenders that JSON output has.
pub const JSON_COLUMNS: [Column; 3] = [Bridge, C, Mlua];

const RATIOS: [(Column, Column); 6] =
    [(Bridge, C), (Cpp, C), (Bridge, Mlua), (Mlua, C), (Bridge, LuaJit), (Bridge, Luau)];

pub fn json(scenarios: &[&Scenario], figures: &Figures) -> String {
    let entry = |scenario: &&Scenario| {
        let field = |column: Column| {
            Some(format!("\"{}\": {:.2}", column.name(), figures.cost(scenario.name, column)?))
        };
        let fields: Vec<_> = JSON_COLUMNS.into_iter().filter_map(field).collect();
        (!fields.is_empty())
            .then(|| format!("\n  \"{}\": {{{}}}", scenario.name, fields.join(", ")))
    };
    let entries: Vec<_> = scenarios.iter().filter_map(entry).collect();
    format!("{{{}\n}}\n", entries.join(","))
}

/// The costs and their ratios, then the bytes of the scenarios that have any measured.
pub fn costs(unit: &str, columns: &[Column], scenarios: &[&Scenario], figures: &Figures) -> String {
    let mut ratios = RATIOS.to_vec();
    ratios.retain(|(a, b)| columns.contains(a) && columns.contains(b));
    let heading = |unit: &str| row(unit, columns.iter().map(|column| column.name().to_owned()));
    let (mut costs, mut bytes) = (vec![heading(unit)], vec![heading("bytes/op")]);
    costs[0].extend(ratios.iter().map(|(a, b)| format!("{}/{}", a.name(), b.name())));
    for &&Scenario { name, .. } in scenarios {
        let cost = |column| figures.cost(name, column);
        let ratio = |&(a, b)| cell(cost(a).zip(cost(b)).map(|(a, b)| a / b), 2);
        let cells = columns.iter().map(|&column| cell(cost(column), 1));
        costs.push(row(name, cells.chain(ratios.iter().map(ratio))));
        let sizes = columns.iter().map(|&column| figures.bytes.get(&(name, column)).copied());
        if sizes.clone().any(|size| size.is_some()) {
            bytes.push(row(name, sizes.map(|size| cell(size, 1))));
        }
    }
    match bytes.len() {
        1 => align(&costs, 1),
        _ => format!("{}\n{}", align(&costs, 1), align(&bytes, 1)),
    }
}

/// Every target with its verdict, and a tally.
pub fn targets(scenarios: &[&Scenario], figures: &Figures) -> String {
    let mut rows = vec![row("scenario", ["target", "figure", "verdict"].map(String::from))];
    for scenario in scenarios {
        for target in scenario.targets {
            let (figure, verdict) = match target.judge(scenario.name, figures) {
                Some((figure, true)) => (Some(figure), "met"),
                Some((figure, false)) => (Some(figure), "missed"),
                None => (None, "not measured"),
            };
            rows.push(row(
                scenario.name,
                [target.to_string(), cell(figure, 3), verdict.to_owned()],
            ));
        }
    }
    let tally = ["met", "missed", "not measured"].map(|verdict| {
        format!("{} {verdict}", rows.iter().filter(|row| row[3] == verdict).count())
    });
    format!("{}\n{}\n", align(&rows, 2), tally.join(", "))
}

fn row(name: &str, cells: impl IntoIterator<Item = String>) -> Vec<String> {
    [name.to_owned()].into_iter().chain(cells).collect()
}

fn cell(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or("-".to_owned(), |figure| format!("{figure:.decimals$}"))
}

/// Lines up the rows, with the first `left` columns flush left and the others flush right.
fn align(rows: &[Vec<String>], left: usize) -> String {
    let pad = |(index, cell): (usize, &String)| {
        let width = rows.iter().map(|row| row[index].len()).max().unwrap_or(0);
        if index < left { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
    };
    let line =
        |row: &Vec<String>| row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ") + "\n";
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::SCENARIOS;

    fn figures() -> Figures {
        let cost = [(Bridge, 12.0), (Column::Portable, 15.0), (C, 10.0), (LuaJit, 24.0)];
        Figures {
            cost: cost.map(|(column, cost)| (("empty_call", column), cost)).into(),
            ..Figures::default()
        }
    }

    #[test]
    fn json_leaves_out_what_was_not_measured_and_the_side_columns() {
        let text = json(&[&SCENARIOS[0], &SCENARIOS[1]], &figures());
        assert_eq!(text, "{\n  \"empty_call\": {\"bridge\": 12.00, \"c\": 10.00}\n}\n");
    }

    #[test]
    fn a_ratio_is_shown_only_with_both_of_its_columns() {
        let table = |columns| costs("ns/op", columns, &[&SCENARIOS[0]], &figures());
        assert!(!table(&[Bridge, C]).contains("luajit"));
        let text = table(&[Bridge, LuaJit]);
        assert!(text.contains("bridge/luajit\n") && text.ends_with("0.50\n"), "{text}");
    }

    #[test]
    fn a_target_without_figures_is_neither_met_nor_missed() {
        let text = targets(&[&SCENARIOS[0], &SCENARIOS[1]], &figures());
        assert!(text.ends_with("0 met, 1 missed, 1 not measured\n"), "{text}");
    }
}
