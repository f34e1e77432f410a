//! The variables that a service starts with, and filling them into its command and its config files.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tailbench_model::Scenario;

use crate::service::Service;

pub const LOOPBACK: &str = "127.0.0.1";

/// Where everything listens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ports {
    pub service: u16,
    /// For each downstream: a port for any replica, and then one for each replica if there are several.
    pub downstreams: Vec<Vec<u16>>,
}

pub type Variables = BTreeMap<String, String>;

/// `stock-db` gives `STOCK_DB`. A name cannot start with a digit.
fn stem(id: &str) -> String {
    let stem = id.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let lead = if stem.starts_with(|c: char| c.is_ascii_digit()) {
        "_"
    } else {
        ""
    };
    format!("{lead}{}", stem.to_ascii_uppercase())
}

fn url(port: u16) -> String {
    format!("http://{LOOPBACK}:{port}")
}

/// `PORT`, and each downstream's addresses.
pub fn addresses(scenario: &Scenario, ports: &Ports) -> Result<Variables, String> {
    let mut all = Variables::from([
        ("HOST".into(), LOOPBACK.into()),
        ("PORT".into(), ports.service.to_string()),
    ]);
    for (downstream, ports) in scenario.downstreams.iter().zip(&ports.downstreams) {
        let stem = stem(&downstream.id);
        let replicas = if ports.len() > 1 { &ports[1..] } else { ports };
        let each = (0..)
            .zip(&ports[1..])
            .map(|(index, &port)| (format!("{stem}_{index}"), port));
        for (name, port) in [(stem.clone(), ports[0])].into_iter().chain(each) {
            if all.insert(format!("{name}_URL"), url(port)).is_some() {
                return Err(format!(
                    "two downstreams of {} would both be in {name}_URL; rename `{}`",
                    scenario.id, downstream.id
                ));
            }
            all.insert(format!("{name}_ADDR"), format!("{LOOPBACK}:{port}"));
            all.insert(format!("{name}_PORT"), port.to_string());
        }
        let urls = Vec::from_iter(replicas.iter().copied().map(url));
        all.insert(format!("{stem}_URLS"), urls.join(","));
    }
    Ok(all)
}

/// `text`, with each part between `open` and `close` replaced by what `replace` makes of it, if anything.
fn substitute(
    text: &str,
    [open, close]: [&str; 2],
    mut replace: impl FnMut(&str) -> Result<Option<String>, String>,
) -> Result<String, String> {
    let mut done = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(open) {
        done += before;
        let inner = after.split_once(close);
        match inner
            .map(|(name, _)| replace(name))
            .transpose()?
            .flatten()
            .zip(inner)
        {
            Some((value, (_, following))) => {
                done += &value;
                rest = following;
            }
            None => {
                done += open;
                rest = after;
            }
        }
    }
    Ok(done + rest)
}

/// Whether `name` has the form of one of a downstream's variables.
pub fn is_address(name: &str) -> bool {
    let ends = ["_URL", "_URLS", "_ADDR", "_PORT"];
    ends.iter().any(|end| name.ends_with(end)) && stem(name) == name
}

/// `text` with each `${NAME}` filled in. One that is not known stays, since the file's reader may know it, unless it
/// can only be an address.
fn fill(text: &str, variables: &Variables, what: &str) -> Result<String, String> {
    substitute(text, ["${", "}"], |name| match variables.get(name) {
        None if is_address(name) => {
            let urls = variables.keys().filter(|known| known.ends_with("_URL"));
            let urls = Vec::from_iter(urls.take(12).map(String::as_str)).join(", ");
            Err(format!(
                "{what} names ${{{name}}}, which is no downstream's; this scenario has {urls}"
            ))
        }
        value => Ok(value.cloned()),
    })
}

/// Whether `name`, which stood between `{{` and `}}`, is meant as a path. Go's and Jinja's templates have spaces or
/// start with a dot.
fn is_path(name: &str) -> bool {
    let is_field = name.starts_with('.') && !name.contains('/');
    !name.is_empty() && !is_field && !name.starts_with(' ') && !name.contains(['"', '{'])
}

/// The files that `text` names as `{{PATH}}`.
pub fn filled_files(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = substitute(text, ["{{", "}}"], |name| {
        names.extend(is_path(name).then(|| name.to_owned()));
        Ok(None)
    });
    names
}

/// The service's command and all its variables. Each `{{PATH}}` in them becomes a filled copy of that file, in `scratch`.
pub fn for_service(
    service: &Service,
    addresses: &Variables,
    scratch: &Path,
) -> Result<(String, Variables), String> {
    let home = scratch.display().to_string();
    let mut all = addresses.clone();
    all.extend([
        ("HOME".into(), home.clone()),
        ("TMPDIR".into(), home),
        ("LANG".into(), "C.UTF-8".into()),
    ]);
    for name in ["PATH"]
        .into_iter()
        .chain(service.pass_env.iter().map(String::as_str))
    {
        // The host's own STOCK_URL would be the real one.
        if let Some(value) = std::env::var(name)
            .ok()
            .filter(|_| !addresses.contains_key(name))
        {
            all.insert(name.into(), value);
        }
    }
    let given = all.clone();
    for (name, value) in &service.env {
        all.insert(
            name.clone(),
            fill(value, &given, &format!("the variable {name}"))?,
        );
    }
    let known = all.clone();
    let mut copies = 0;
    let mut with_files = |text: &str| {
        substitute(text, ["{{", "}}"], |name| {
            if !is_path(name) {
                return Ok(None);
            }
            let failed = |error| format!("cannot fill in {name}: {error}");
            let template = std::fs::read_to_string(service.folder.join(name)).map_err(failed)?;
            copies += 1;
            // Some programs tell a file's format by its ending.
            let ending = Path::new(name).extension().unwrap_or_default();
            let copy = scratch
                .join(format!("config-{copies}"))
                .with_extension(ending);
            std::fs::write(&copy, fill(&template, &known, name)?).map_err(failed)?;
            Ok(Some(copy.display().to_string()))
        })
    };
    for name in service.env.keys() {
        all.insert(name.clone(), with_files(&known[name])?);
    }
    Ok((with_files(&service.command)?, all))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_names_are_filled_others_stay_and_a_mistyped_address_is_refused() {
        let known = Variables::from([("STOCK_URL".into(), "u".into())]);
        assert_eq!(
            fill("${a ${STOCK_URL} ${OWN} $x ${", &known, "f").unwrap(),
            "${a u ${OWN} $x ${"
        );
        let refusal = fill("${STOK_PORT}", &known, "f").unwrap_err();
        assert!(refusal.contains("STOK_PORT") && refusal.contains("STOCK_URL"));
    }

    #[test]
    fn only_paths_are_taken_from_double_braces() {
        let command = r#"x -c {{./a.yaml}} --format {{.Id}} '{{ b }}' '{{"c":1}}' {{d/e}}"#;
        assert_eq!(filled_files(command), ["./a.yaml", "d/e"]);
    }

    #[test]
    fn an_id_becomes_a_name_that_a_shell_takes() {
        assert_eq!(["stock-db.eu", "3ds"].map(stem), ["STOCK_DB_EU", "_3DS"]);
    }
}
