//! The host's folders, as a container sees them.
//!
//! A bind mount passes on any socket or pipe that appears in its folder, even if it is read-only. An overlay shows the same
//! files, and nothing can be reached through it.

use std::path::{Path, PathBuf};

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

impl Project {
    /// Makes the empty folder for a volume that lies inside a mount of the host's, as Docker would if that were writable.
    pub fn make_mount_points(&self) {
        for (_, service) in self.services() {
            let (bound, others): (Vec<_>, Vec<_>) =
                items(&service["volumes"]).partition(|volume| volume["type"] == "bind");
            for outer in bound {
                for inner in &others {
                    if let Ok(within) = path(&inner["target"]).strip_prefix(path(&outer["target"]))
                    {
                        // If it cannot be made, Docker says so.
                        let _ = std::fs::create_dir_all(path(&outer["source"]).join(within));
                    }
                }
            }
        }
    }

    /// Puts an overlay, labelled for the replay `name`, in place of each folder that is bound. It needs a second layer, the
    /// folder `empty`.
    pub fn overlay_folders(&mut self, name: &str, empty: &Path) -> Result<(), String> {
        let mounts = std::fs::read("/proc/self/mounts").unwrap_or_default();
        let mounts = String::from_utf8_lossy(&mounts);
        let mut overlays = Vec::new();
        for (own, service) in self.0["services"].as_object_mut().into_iter().flatten() {
            let volumes = service.get_mut("volumes").and_then(Value::as_array_mut);
            let bound = volumes
                .into_iter()
                .flatten()
                .filter(|one| one["type"] == "bind");
            for volume in bound {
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
                let options = format!("lowerdir={}:{}", layer(&folder), layer(empty));
                let id = format!("folder-{}", &sha256_hex(&options)[..12]);
                *volume = json!({
                    "type": "volume", "source": id, "target": volume["target"], "read_only": true, "volume": { "nocopy": true },
                });
                overlays.push((id, options));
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
    fn a_volume_inside_a_mount_gets_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let code = json!({ "type": "bind", "source": folder.path(), "target": "/shop" });
        let modules = json!({ "type": "volume", "target": "/shop/node_modules" });
        Project(json!({ "services": { "app": { "volumes": [code, modules] } } }))
            .make_mount_points();
        assert!(folder.path().join("node_modules").is_dir());
    }

    #[test]
    fn only_a_file_system_below_a_folder_is_in_the_way() {
        let mounts = "/dev/a / ext4 rw 0 0\n/dev/b /my\\040shop/data ext4 rw 0 0\n";
        let found = ["/my shop", "/my shop/data", "/my"]
            .map(|folder| mounted_in(Path::new(folder), mounts).is_some());
        assert_eq!(found, [true, false, false]);
    }
}
