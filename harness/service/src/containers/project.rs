//! A Compose project as Compose itself reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::command::Wanted;
use super::engine::{Engine, output};
use crate::variables::Variables;

pub struct Project(pub Value);

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// What `docker compose config` prints with `flags`, for the project that is `wanted` in `folder`.
pub fn config(
    engine: &Engine,
    wanted: &Wanted,
    folder: &Path,
    variables: &Variables,
    flags: &[&str],
) -> Result<Value, String> {
    let mut compose = engine.command();
    compose
        .current_dir(folder)
        .envs(variables)
        .envs(&engine.0)
        .env("PWD", folder);
    compose
        .args(["compose", "--project-name=tailbench"])
        .args(&wanted.flags);
    let file = tempfile::NamedTempFile::new().map_err(|error| error.to_string())?;
    if let Some(project) = &wanted.made_up {
        serde_json::to_writer(&file, project).map_err(|error| error.to_string())?;
        compose
            .args(["--project-directory=.", "--file"])
            .arg(file.path());
    }
    compose
        .args(["config", "--format=json"])
        .args(flags)
        .args(&wanted.front);
    let printed =
        output(&mut compose).map_err(|why| format!("Compose cannot read the project: {why}"))?;
    serde_json::from_str(&printed).map_err(|error| format!("Compose printed no JSON: {error}"))
}

impl Project {
    pub fn services(&self) -> impl Iterator<Item = (&String, &Value)> {
        entries(&self.0["services"])
    }

    /// The only service that no other depends on.
    pub fn front(&self) -> Result<String, String> {
        let is_needed = |name: &String| {
            self.services()
                .any(|(_, other)| other["depends_on"].get(name).is_some())
        };
        let names = self.services().map(|(name, _)| name);
        match &Vec::from_iter(names.filter(|name| !is_needed(name)).cloned())[..] {
            [only] => Ok(only.clone()),
            several => Err(format!(
                "say which service takes the requests, as in `docker compose up SERVICE`; it could be {}. It is started with all that it `depends_on`",
                several.join(" or ")
            )),
        }
    }

    /// The ports that `service` publishes, as they are inside its container.
    fn ports(&self, service: &str) -> impl Iterator<Item = u16> {
        let tcp =
            items(&self.0["services"][service]["ports"]).filter(|one| one["protocol"] != "udp");
        tcp.filter_map(|one| one["target"].as_u64()?.try_into().ok())
    }

    /// The one of those that its own `PORT` names, or else the first.
    pub fn published(&self, service: &str) -> Option<u16> {
        let named = &self.0["services"][service]["environment"]["PORT"];
        let is_named = |port: &u16| named.as_str() == Some(&port.to_string());
        self.ports(service)
            .find(is_named)
            .or(self.ports(service).next())
    }

    /// Refuses two containers with one port, since the wrong one could get it. `unknown` is not a real port.
    pub fn check_ports(&self, unknown: u16) -> Result<(), String> {
        let mut owners = BTreeMap::new();
        for (name, _) in self.services() {
            for port in self.ports(name).filter(|&port| port != unknown) {
                if let Some(other) = owners.insert(port, name).filter(|&other| other != name) {
                    return Err(format!(
                        "the containers `{other}` and `{name}` both listen at port {port}, and will share one network; move one, as in a second Compose file"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Gives each image that it builds a name that starts with `prefix`, wherever that image is used. Returns those names.
    pub fn rename_built(&mut self, prefix: &str) -> Vec<String> {
        let tag = |service: &Value| {
            let image = service["image"].as_str()?;
            Some(image.trim_end_matches(":latest").to_owned())
        };
        let services = self.0["services"].as_object_mut().into_iter().flatten();
        let (builders, others): (Vec<_>, Vec<_>) = services
            .map(|(_, service)| service)
            .partition(|service| service.get("build").is_some());
        let mut names = Vec::new();
        let mut renamed = BTreeMap::new();
        for service in builders {
            let name = format!("{prefix}-{}", names.len());
            renamed.extend(tag(service).map(|old| (old, name.clone())));
            service["image"] = json!(name);
            service["build"]["tags"] = json!([]);
            names.push(name);
        }
        for service in others {
            if let Some(name) = tag(service).and_then(|old| renamed.get(&old)) {
                service["image"] = json!(name);
            }
        }
        names
    }

    /// Every name that one of its containers could have called another by.
    pub fn hosts(&self) -> BTreeSet<String> {
        let mut hosts = BTreeSet::new();
        for (name, service) in self.services() {
            let aliases =
                entries(&service["networks"]).flat_map(|(_, network)| items(&network["aliases"]));
            let others = [&service["container_name"], &service["hostname"]]
                .into_iter()
                .chain(aliases)
                .chain(items(&service["links"]));
            let others = others.filter_map(|other| other.as_str()?.rsplit(':').next());
            hosts.extend(others.chain([name.as_str()]).map(String::from));
        }
        hosts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_that_uses_anothers_image_gets_the_new_build() {
        let mut project = Project(json!({ "services": {
            "db": { "image": "redis" },
            "migrate": { "image": "shop:latest" },
            "shop": { "image": "shop", "build": {} },
        } }));
        assert_eq!(project.rename_built("r"), ["r-0"]);
        let images = Vec::from_iter(project.services().map(|(_, one)| &one["image"]));
        assert_eq!(images, ["redis", "r-0", "r-0"]);
    }

    #[test]
    fn the_load_cannot_go_to_the_wrong_port() {
        let ports = json!([{ "target": 9090 }, { "target": 8080 }]);
        let app = json!({ "ports": ports, "environment": { "PORT": "8080" } });
        let mut project = Project(json!({ "services": { "app": app } }));
        assert_eq!(project.published("app"), Some(8080));
        assert_eq!(project.check_ports(1), Ok(()));
        project.0["services"]["admin"] = json!({ "ports": [{ "target": 8080 }] });
        assert!(project.check_ports(1).unwrap_err().contains("port 8080"));
    }
}
