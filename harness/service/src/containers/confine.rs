//! What keeps a Compose project inside its replay.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::engine::LABEL;
use super::project::{Project, entries, items};
use crate::sandbox::host_sockets;
use crate::service::Containers;
use crate::variables::Variables;

/// These would name or reach the real world, clash in a shared network, or start the container again.
const DROPPED: [&str; 21] = [
    "build",
    "container_name",
    "develop",
    "dns",
    "dns_opt",
    "dns_search",
    "domainname",
    "expose",
    "external_links",
    "extra_hosts",
    "hostname",
    "links",
    "logging",
    "mac_address",
    "networks",
    "platform",
    "ports",
    "profiles",
    "restart",
    "scale",
    "sysctls",
];

/// With any of these a container could leave its network, or act on the host.
const REFUSED: [&str; 7] = [
    "device_cgroup_rules",
    "devices",
    "privileged",
    "provider",
    "use_api_socket",
    "userns_mode",
    "volumes_from",
];

/// These may name another service, and not the host or a container outside the project.
const SHARING: [&str; 4] = ["cgroup", "ipc", "pid", "uts"];

/// What databases ask for, and cannot be used against the host.
const HARMLESS_CAPABILITIES: [&str; 11] = [
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "IPC_LOCK",
    "KILL",
    "NET_ADMIN",
    "NET_BIND_SERVICE",
    "SETGID",
    "SETUID",
    "SYS_NICE",
    "SYS_RESOURCE",
];

/// As a Compose file must have it, where `$` starts a variable.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

impl Project {
    /// Refuses what would let a container reach anything but the replay.
    pub fn check(&self) -> Result<(), String> {
        let sockets = Vec::from_iter(
            host_sockets()
                .iter()
                .filter_map(|path| path.canonicalize().ok()),
        );
        for (name, service) in self.services() {
            let refuse = |what: String| {
                Err(format!(
                    "the container `{name}` {what}, with which it could reach more than the simulated downstreams; take that out, as in a second Compose file"
                ))
            };
            let is_set = |key: &&str| service.get(key).is_some_and(|value| *value != false);
            let is_outside = |key: &&str| {
                service[key]
                    .as_str()
                    .is_some_and(|with| with == "host" || with.starts_with("container:"))
            };
            if let Some(key) = REFUSED
                .into_iter()
                .find(is_set)
                .or(SHARING.into_iter().find(is_outside))
            {
                return refuse(format!("has `{key}`"));
            }
            let mut added = items(&service["cap_add"]).filter_map(Value::as_str);
            if let Some(right) = added.find(|right| {
                !HARMLESS_CAPABILITIES.contains(&right.to_uppercase().trim_start_matches("CAP_"))
            }) {
                return refuse(format!("has the capability {right}"));
            }
            // A socket takes calls through a mount that is read-only.
            let shared = ["secrets", "configs"].into_iter().flat_map(|kind| {
                items(&service[kind])
                    .filter_map(move |one| self.0[kind][one["source"].as_str()?]["file"].as_str())
            });
            let bound = items(&service["volumes"]).filter(|volume| volume["type"] == "bind");
            for source in bound
                .filter_map(|volume| volume["source"].as_str())
                .chain(shared)
            {
                let real = Path::new(source).canonicalize().ok();
                if let Some(socket) =
                    real.and_then(|real| sockets.iter().find(|socket| socket.starts_with(&real)))
                {
                    return refuse(format!("mounts the host's socket {}", socket.display()));
                }
            }
        }
        Ok(())
    }

    /// Puts every container in the network of the replay `name` and on `core`, with volumes that are new and the host's
    /// files read-only.
    pub fn confine(&mut self, name: &str, containers: &Containers, core: Option<usize>) {
        let fresh = entries(&self.0["volumes"])
            .map(|(volume, _)| (volume.clone(), json!({ "labels": { LABEL: name } })));
        self.0["volumes"] = Map::from_iter(fresh).into();
        self.0["name"] = name.into();
        self.0["networks"] = json!({});
        for (own, service) in self.0["services"].as_object_mut().into_iter().flatten() {
            if let Some(keys) = service.as_object_mut() {
                keys.retain(|key, _| !DROPPED.contains(&key.as_str()));
            }
            if let Some(deploy) = service.get_mut("deploy").and_then(Value::as_object_mut) {
                deploy.retain(|key, _| key == "resources");
            }
            // Docker's first check would come after 30 s.
            let check = service.get_mut("healthcheck");
            if let Some(check) = check.filter(|check| check.get("interval").is_none()) {
                check["interval"] = "5s".into();
            }
            service["image"] = json!(containers.images.get(own));
            service["pull_policy"] = "never".into();
            service["network_mode"] = format!("container:{name}").into();
            service["labels"][LABEL] = name.into();
            service["stop_grace_period"] = "0s".into();
            service["cpuset"] = core.map(|core| core.to_string()).unwrap_or_default().into();
            let volumes = service.get_mut("volumes").and_then(Value::as_array_mut);
            for volume in volumes
                .into_iter()
                .flatten()
                .filter(|volume| volume["type"] == "bind")
            {
                let (source, target) = (&volume["source"], &volume["target"]);
                // One that is not there is a folder for the container's own data.
                *volume = match source
                    .as_str()
                    .is_some_and(|path| Path::new(&path.replace("$$", "$")).exists())
                {
                    true => {
                        json!({ "type": "bind", "source": source, "target": target, "read_only": true })
                    }
                    false => json!({ "type": "volume", "target": target }),
                };
            }
        }
    }

    /// Gives `service` these `variables`, in place of any of its own, and the files under `home` that they may name.
    pub fn tell(&mut self, service: &str, variables: &Variables, home: &Path) {
        let service = &mut self.0["services"][service];
        for (name, value) in variables {
            service["environment"][name] = literal(value).into();
        }
        let home = literal(&home.to_string_lossy());
        let files = json!({ "type": "bind", "source": home, "target": home, "read_only": true });
        service["volumes"] =
            Vec::from_iter(items(&service["volumes"]).cloned().chain([files])).into();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn with(app: Value) -> Project {
        let volumes = json!({ "data": { "name": "production", "external": true } });
        Project(json!({ "services": { "app": app }, "volumes": volumes }))
    }

    #[test]
    fn a_way_out_is_refused_by_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let _socket =
            std::os::unix::net::UnixListener::bind(folder.path().join("db.sock")).unwrap();
        for (app, word) in [
            (json!({ "privileged": true }), "privileged"),
            (json!({ "pid": "host" }), "pid"),
            (json!({ "cap_add": ["IPC_LOCK", "SYS_ADMIN"] }), "SYS_ADMIN"),
            (
                json!({ "volumes": [{ "type": "bind", "source": folder.path() }] }),
                "db.sock",
            ),
        ] {
            assert!(with(app).check().unwrap_err().contains(word), "{word}");
        }
        assert_eq!(
            with(json!({ "privileged": false, "pid": "service:db", "cap_add": ["IPC_LOCK"] }))
                .check(),
            Ok(())
        );
    }

    #[test]
    fn no_real_volume_network_or_file_can_be_changed() {
        let bind = |source| json!({ "type": "bind", "source": source, "target": "/data" });
        let mut project = with(
            json!({ "network_mode": "host", "ports": [], "volumes": [bind("/usr"), bind("/no/such")] }),
        );
        let containers = Containers {
            front: "app".into(),
            port: None,
            images: [("app".into(), "sha256:1".into())].into(),
            hosts: BTreeSet::new(),
        };
        project.confine("r", &containers, Some(1));
        let app = &project.0["services"]["app"];
        assert_eq!(
            project.0["volumes"],
            json!({ "data": { "labels": { LABEL: "r" } } })
        );
        assert!(app["network_mode"] == "container:r" && app.get("ports").is_none());
        assert!(
            app["volumes"][0]["read_only"] == true
                && app["volumes"][1] == json!({ "type": "volume", "target": "/data" })
        );
    }
}
