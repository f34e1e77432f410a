//! A service that is a container, or a Compose project.
//!
//! A replay starts one container of its own, the *anchor*, which has no network but loopback. The load generator and the
//! downstreams run there, and every container of the service joins its network. So they reach each other and nothing else,
//! and tailbench needs no right beyond the use of Docker.

mod command;
mod confine;
mod engine;
mod folders;
mod images;
mod project;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use tailbench_runner::roles::ROLE_COMMAND;

use self::command::Wanted;
pub use self::engine::Engine;
use self::engine::LABEL;
pub use self::images::{Images, image_of, prepare, reads_dot_env, starts_containers};
use self::project::{Project, config, entries};
use crate::service::{Containers, Service};
use crate::variables::{LOOPBACK, Variables};

/// The anchor's image. Its files are tailbench's binary and the host's libraries, mounted read-only.
const EMPTY_IMAGE: &str = "tailbench-empty";
const LIBRARIES: [&str; 5] = ["/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/nix/store"];

/// The anchor's role, and where it finds the conductor.
pub const ANCHOR: &str = "anchor";
pub const ANCHORS_SOCKET: &str = "/conductor.sock";

/// These describe the host, and an image has its own.
const OF_THE_HOST: [&str; 4] = ["HOME", "LANG", "PATH", "TMPDIR"];

/// For a replay or a build.
pub fn new_name() -> String {
    format!("tailbench-{:016x}", RandomState::new().hash_one(()))
}

fn shell_words(words: &[String]) -> io::Result<String> {
    shlex::try_join(words.iter().map(String::as_str)).map_err(io::Error::other)
}

/// The shell command that starts the anchor of the replay `name`, which will connect to `socket`.
pub fn anchor_command(
    name: &str,
    containers: &Containers,
    launcher: &Path,
    socket: &Path,
) -> io::Result<String> {
    let run = "docker run --rm --pull=never --network=none --read-only --cap-drop=ALL --cap-add=SYS_NICE --cap-add=DAC_OVERRIDE";
    let mut words = Vec::from_iter(run.split(' ').map(String::from));
    words.extend([format!("--name={name}"), format!("--label={LABEL}={name}")]);
    words.extend(
        containers
            .hosts
            .iter()
            .map(|host| format!("--add-host={host}:{LOOPBACK}")),
    );
    let libraries = LIBRARIES.into_iter().map(|path| (Path::new(path), path));
    let own = [(launcher, "/tailbench"), (socket, ANCHORS_SOCKET)];
    for (source, target) in libraries.filter(|(path, _)| path.exists()).chain(own) {
        // Its fields are those of a line of CSV.
        let source = source
            .canonicalize()?
            .to_string_lossy()
            .replace('"', "\"\"");
        words.push(format!(
            "--mount=type=bind,\"source={source}\",target={target},readonly"
        ));
    }
    words.extend([EMPTY_IMAGE, "/tailbench", ROLE_COMMAND, ANCHOR].map(String::from));
    shell_words(&words)
}

/// One instance of a fleet, with its command and variables filled in.
pub struct Instance {
    pub command: String,
    pub variables: Variables,
    pub home: std::path::PathBuf,
}

/// Writes the project of the replay `name` to `file`, and gives the shell command that runs it. Each of `instances` has a
/// container of the front service, and they share the rest.
pub fn project_command(
    name: &str,
    (service, containers): (&Service, &Containers),
    instances: Vec<Instance>,
    core: Option<usize>,
    file: &Path,
) -> Result<String, String> {
    let engine = Engine::of_this_process();
    let front = &containers.front;
    let mut whole: Option<Project> = None;
    for (
        number,
        Instance {
            command,
            mut variables,
            home,
        },
    ) in instances.into_iter().enumerate()
    {
        let wanted = Wanted::read(&command).expect("it was prepared")?;
        variables.retain(|name, _| {
            !OF_THE_HOST.contains(&name.as_str()) || service.env.contains_key(name)
        });
        let mut project = Project(config(&engine, &wanted, &service.folder, &variables, &[])?);
        project.check()?;
        project.confine(name, containers, core);
        project.overlay_folders(name, &file.with_extension("layers"))?;
        project.tell(front, &variables, &home);
        match &mut whole {
            Some(whole) => {
                whole.0["services"][format!("{front}-{number}")] =
                    project.0["services"][front].take();
                for (volume, settings) in entries(&project.0["volumes"]) {
                    whole.0["volumes"][volume] = settings.clone();
                }
            }
            None => whole = Some(project),
        }
    }
    let failed = |error: io::Error| format!("cannot write {}: {error}", file.display());
    std::fs::write(file, whole.expect("a fleet has an instance").0.to_string()).map_err(failed)?;
    let path = file.to_string_lossy();
    let words = [
        "docker",
        "compose",
        "--ansi=never",
        "--progress=quiet",
        "--project-name",
        name,
        "--file",
        &path,
        "up",
        "--abort-on-container-failure",
    ];
    shell_words(&words.map(String::from)).map_err(failed)
}
