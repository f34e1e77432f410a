//! Messages about a file name the command line's flags. On the page they must name its controls.

const CONTROLS: [(&str, &str); 10] = [
    (
        "give `--unit s` or `--unit ms`, or `unit` in a scenario",
        "choose its Unit",
    ),
    ("give --unit", "choose a Unit"),
    ("import again with --", "run `tailbench import` with --"),
    ("; name one", "; name one under Column"),
    ("name the column by its number", "give Column its number"),
    ("write it as COLUMN=", "write Where as COLUMN="),
    ("`column`", "Column"),
    ("`unit`", "Unit"),
    ("`where` and ", "Where set to "),
    ("`where`", "Where"),
];

pub fn for_the_page(message: &str) -> String {
    let reworded = CONTROLS
        .iter()
        .fold(message.to_owned(), |text, (flag, control)| {
            text.replace(flag, control)
        });
    // The page has no control for what is assumed of traces.
    if reworded.contains(" --")
        && !reworded.contains("`tailbench ")
        && !reworded.contains("`vegeta ")
    {
        return format!(
            "{reworded} (These are flags of `tailbench import`. The lab takes the scenario that it writes, with `tailbench lab --scenario FILE`.)"
        );
    }
    reworded
}
