//! The host's folders, as a container sees them.
//!
//! A bind mount passes on any socket or pipe that appears in its folder, even if it is read-only. An overlay shows the same
//! files, and nothing can be reached through it.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};
use tailbench_model::sha256_hex;

use super::confine::literal;
use super::engine::LABEL;
use super::project::{Project, items};

fn path(text: &Value) -> PathBuf {
    text.as_str().unwrap_or_default().replace("$$", "$").into()
}

/// As the overlay's options must have it.
fn layer(folder: &Path) -> String {
    let mut text = literal(&folder.to_string_lossy());
    for special in ["\\", ":", ","] {
        text = text.replace(special, &format!("\\{special}"));
    }
    text
}

/// A file system that is mounted inside `folder`, given the kernel's list of `mounts`. An overlay would leave it out.
fn mounted_in<'a>(folder: &Path, mounts: &'a str) -> Option<&'a str> {
    let listed = PathBuf::from(folder.to_string_lossy().replace(' ', "\\040"));
    let mut points = mounts.lines().filter_map(|line| line.split(' ').nth(1));
    points.find(|point| Path::new(point).starts_with(&listed) && Path::new(point) != listed)
}

/// Makes in `layer` a mount point for each of `volumes` that lies inside `outer`, since nothing can be made in an overlay.
fn make_mount_points(layer: &Path, outer: &Value, volumes: &[Value]) -> io::Result<()> {
    fs::create_dir_all(layer)?;
    for inner in volumes {
        let target = path(&inner["target"]);
        let Ok(within) = target.strip_prefix(path(&outer["target"])) else {
            continue;
        };
        if within.components().any(|part| part == Component::ParentDir) {
            continue;
        }
        let point = layer.join(within);
        if inner["type"] == "bind" && path(&inner["source"]).is_file() {
            fs::create_dir_all(point.parent().unwrap_or(layer))?;
            fs::write(point, "")?;
        } else {
            fs::create_dir_all(point)?;
        }
    }
    Ok(())
}

impl Project {
    /// Puts an overlay, labelled for the replay `name`, in place of each folder that is bound. Its second layer goes under
    /// `layers`.
    pub fn overlay_folders(&mut self, name: &str, layers: &Path) -> Result<(), String> {
        let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
        let mounts = String::from_utf8_lossy(&mounts);
        let mut overlays = Vec::new();
        for (own, service) in self.0["services"].as_object_mut().into_iter().flatten() {
            let given = Vec::from_iter(items(&service["volumes"]).cloned());
            for (position, volume) in given
                .iter()
                .enumerate()
                .filter(|one| one.1["type"] == "bind")
            {
                let real = path(&volume["source"]).canonicalize().ok();
                let Some(folder) = real.filter(|real| real.is_dir()) else {
                    continue;
                };
                if let Some(inner) = mounted_in(&folder, &mounts) {
                    return Err(format!(
                        "the container `{own}` mounts {}, and would not see the file system that is mounted at {inner}; mount only the folders that it needs",
                        folder.display()
                    ));
                }
                let id = format!("folder-{}", &sha256_hex(format!("{own} {volume}"))[..12]);
                let second = layers.join(&id);
                make_mount_points(&second, volume, &given)
                    .map_err(|error| format!("cannot write {}: {error}", second.display()))?;
                service["volumes"][position] = json!({
                    "type": "volume", "source": id, "target": volume["target"], "read_only": true, "volume": { "nocopy": true },
                });
                overlays.push((
                    id,
                    format!("lowerdir={}:{}", layer(&folder), layer(&second)),
                ));
            }
        }
        for (id, options) in overlays {
            self.0["volumes"][id] = json!({
                "labels": { LABEL: name },
                "driver_opts": { "type": "overlay", "device": "overlay", "o": options },
            });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_mounted_inside_a_folder_gets_its_point_without_a_change_to_that() {
        let [folder, layers] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let code = json!({ "type": "bind", "source": folder.path(), "target": "/shop" });
        let modules = json!({ "type": "volume", "target": "/shop/node_modules" });
        let file = json!({ "type": "bind", "source": "/etc/passwd", "target": "/shop/etc/users" });
        let mut project =
            Project(json!({ "services": { "app": { "volumes": [code, modules, file] } } }));
        project.overlay_folders("r", layers.path()).unwrap();
        let layer = layers.path().join(
            project.0["services"]["app"]["volumes"][0]["source"]
                .as_str()
                .unwrap(),
        );
        assert!(layer.join("node_modules").is_dir() && layer.join("etc/users").is_file());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn only_a_file_system_below_a_folder_is_in_the_way() {
        let mounts = "/dev/a / ext4 rw 0 0\n/dev/b /my\\040shop/data ext4 rw 0 0\n";
        let found = ["/my shop", "/my shop/data", "/my"]
            .map(|folder| mounted_in(Path::new(folder), mounts).is_some());
        assert_eq!(found, [true, false, false]);
    }
}
