//! Before any replay: reads the project, and builds or pulls its images.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use tailbench_runner::{Error, Failure, Fault, Stop, supervise};

use super::command::Wanted;
use super::engine::Engine;
use super::project::{Project, config};
use super::{EMPTY_IMAGE, new_name};
use crate::service::{Containers, Service};
use crate::variables::{self, Variables};

const LIMIT: Duration = Duration::from_secs(1800);

/// Stands for every port until a replay has its own. No container is started with it.
const SOME_PORT: u16 = 1;

/// The names of the images that were built for a service. Dropping this removes them, and keeps their layers as a cache.
#[derive(Default)]
pub struct Images(Vec<String>);

impl Drop for Images {
    fn drop(&mut self) {
        for name in &self.0 {
            let _ = Engine::of_this_process().ask(&["rmi", "--no-prune", name]);
        }
    }
}

/// Whether `command` starts containers.
pub fn starts_containers(command: &str) -> bool {
    Wanted::read(command).is_some()
}

/// Whether `command` takes variables from a `.env` in its folder.
pub fn reads_dot_env(command: &str) -> bool {
    matches!(Wanted::read(command), Some(Ok(wanted)) if wanted.reads_dot_env())
}

/// The id of the image that `command` runs, if it is a `docker run` of one that is there.
pub fn image_of(command: &str) -> Option<String> {
    let project = Project(Wanted::read(command)?.ok()?.made_up?);
    let (_, only) = project.services().next()?;
    id_of(&Engine::of_this_process(), only["image"].as_str()?).ok()
}

fn id_of(engine: &Engine, image: &str) -> Result<String, Error> {
    engine.ask(&["image", "inspect", "--format={{.Id}}", "--", image])
}

/// Runs Docker's command with the user's own variables and network. `Ok(Err(_))` is what it printed as it failed.
fn fetch(arguments: &[&str], stop: &Stop) -> Result<Result<(), String>, Error> {
    let ended = supervise("docker", None, LIMIT, stop, |docker| {
        _ = docker.args(arguments)
    })?;
    let has_succeeded = ended.status.is_some_and(|status| status.success());
    Ok(has_succeeded
        .then_some(())
        .ok_or(ended.stdout + &ended.stderr))
}

/// The project, with any address that it insists on made up.
fn read(engine: &Engine, wanted: &Wanted, service: &Service) -> Result<Project, String> {
    let named = config(
        engine,
        wanted,
        &service.folder,
        &Variables::new(),
        &["--variables"],
    )?;
    let names = named
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name);
    let addresses = names.filter(|name| {
        *name == "PORT" || (variables::is_address(name) && named[name]["Required"] == true)
    });
    let mut given =
        Variables::from_iter(addresses.map(|name| (name.clone(), SOME_PORT.to_string())));
    given.extend(
        service
            .pass_env
            .iter()
            .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))),
    );
    given.extend(service.env.clone());
    let project = Project(config(engine, wanted, &service.folder, &given, &[])?);
    project.check()?;
    project.check_ports(SOME_PORT).map(|()| project)
}

/// Makes `service` ready to replay, if its command starts containers. Keep what this gives for as long as it is replayed.
pub fn prepare(service: &mut Service, stop: &Stop) -> Result<Images, Error> {
    let mut built = Images::default();
    let Some(wanted) = Wanted::read(&service.command) else {
        return Ok(built);
    };
    let wanted = wanted.map_err(Fault::Unusable)?;
    if service.host_network {
        return Err(Error::Harness("containers always get a network of their own; take `network = \"host\"` out of the rules".into()));
    }
    let engine = Engine::of_this_process();
    engine.clear_abandoned()?;
    engine.ask(&["compose", "version"])?;
    let mut project = read(&engine, &wanted, service).map_err(Fault::Unusable)?;
    let front = wanted
        .front
        .map_or_else(|| project.front(), Ok)
        .map_err(Fault::Unusable)?;

    // The file's own names would be the same for both sides, and may be those of images that the user runs.
    let name = new_name();
    built.0 = project.rename_built(&name);
    let mut file = tempfile::NamedTempFile::new()?;
    if !built.0.is_empty() {
        write!(file, "{}", project.0)?;
        let path = file.path().to_string_lossy();
        if let Err(log) = fetch(
            &["compose", "--project-name", &name, "--file", &path, "build"],
            stop,
        )? {
            let fault = Fault::Unusable("its images did not build".into());
            return Err(Error::Program(Box::new(Failure {
                fault,
                started: false,
                log,
            })));
        }
    }
    let mut images = BTreeMap::new();
    for (own, described) in project.services() {
        let image = described["image"].as_str().unwrap_or_default();
        if id_of(&engine, image).is_err() && described["pull_policy"] != "never" {
            let pulled = fetch(&["pull", "--quiet", "--", image], stop)?;
            pulled.map_err(|why| Error::Harness(format!("cannot pull {image}: {}", why.trim())))?;
        }
        images.insert(own.clone(), id_of(&engine, image)?);
    }
    if id_of(&engine, EMPTY_IMAGE).is_err() {
        let mut empty_archive = tempfile::NamedTempFile::new()?;
        empty_archive.write_all(&[0; 1024])?;
        engine.ask(&[
            "import",
            &empty_archive.path().to_string_lossy(),
            EMPTY_IMAGE,
        ])?;
    }
    service.containers = Some(Containers {
        port: project.published(&front).filter(|&port| port != SOME_PORT),
        hosts: project.hosts(),
        front,
        images,
    });
    Ok(built)
}
