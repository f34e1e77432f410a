//! Checks a real service out and builds it.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tailbench_frontend::{Code, Problem};
use tailbench_ladder::plan::ServiceRules;
use tailbench_runner::{Access, Error, supervise};
use tailbench_service::{Images, Service, prepare, reads_dot_env, starts_containers};
use tempfile::TempDir;

use super::cache::unwritable;
use super::{Built, NotBuilt};
use crate::project::git::Repo;
use crate::project::service::Origin;
use crate::project::{Context, Source};

const LIMIT: Duration = Duration::from_secs(1800);
const PREFIX: &str = "tailbench-checkout-";

/// A variable that every process of a build inherits. It holds the path of the checkout.
const MARK: &str = "TAILBENCH_CHECKOUT";

/// A folder that is removed when this is dropped, and its lock.
pub type Checkout = (TempDir, File);

impl Built {
    /// `what` names it in messages.
    pub fn service(
        source: &Source,
        rules: &ServiceRules,
        what: &str,
        context: &Context<'_>,
    ) -> Result<Self, NotBuilt> {
        let tree = match source.origin.as_ref().expect("a service has an origin") {
            Origin::Tree(tree) => *tree,
            Origin::Folder { folder, command } => {
                let service = Service {
                    command: command.clone(),
                    ..rules.service(folder.clone())
                };
                return Self::with_images(service, None, what, context);
            }
        };
        let repo = Repo::required(&context.folder)?;
        let checkout = new_checkout(context)?;
        repo.check_out(tree, checkout.0.path())?;
        let folder = checkout.0.path().join(repo.service_prefix());
        if reads_dot_env(&rules.command)
            && repo.has_ignored(".env")
            && !folder.join(".env").exists()
        {
            return Err(Code::InvalidInput
                .problem(
                    "Compose would read .env, but git ignores that file, so a checkout would run with other settings",
                    "Commit the settings that a replay needs in a file of their own, and name it with --env-file in the command.",
                )
                .into());
        }
        if let Some(command) = &rules.build {
            let _turn = context.turn(Access::Build)?;
            context.tell("build", format!("building {what}: {command}"));
            let script = format!("exec 2>&1\n{command}");
            let ended = supervise("/bin/sh", None, LIMIT, &context.stop, |shell| {
                shell
                    .args(["-c", &script])
                    .current_dir(&folder)
                    .env(MARK, checkout.0.path());
            });
            end_daemons(checkout.0.path());
            let ended = ended.map_err(Problem::from)?;
            let how = match ended.status {
                Some(status) if status.success() => None,
                Some(status) => Some(format!("ended with {status}")),
                None => Some(format!("did not end in {:.0} s", ended.took.as_secs_f64())),
            };
            if let Some(how) = how {
                let hint = "It runs in a fresh checkout, which has no file that git ignores and no submodule.";
                let problem = Code::TargetFail
                    .problem(format!("{what} did not build: `{command}` {how}"), hint);
                return Err(NotBuilt::Source(problem.with_log(&ended.stdout)));
            }
        }
        Self::with_images(rules.service(folder), Some(checkout), what, context)
    }

    /// Builds or pulls the images of a service whose command starts containers.
    fn with_images(
        mut service: Service,
        checkout: Option<Checkout>,
        what: &str,
        context: &Context<'_>,
    ) -> Result<Self, NotBuilt> {
        let mut images = Images::default();
        if starts_containers(&service.command) {
            let _turn = context.turn(Access::Build)?;
            context.tell("build", format!("getting the images of {what}"));
            images = prepare(&mut service, &context.stop).map_err(|error| match error {
                Error::Program(failure) => {
                    let message = format!("{what} cannot be run: {}", failure.fault);
                    let problem = Code::TargetFail.problem(message, "Correct the command, or its Compose file or Dockerfile.");
                    NotBuilt::Source(problem.with_log(&failure.log))
                }
                Error::Harness(why) => Code::Internal.problem(why, "Containers need Docker with its Compose plugin, and an engine on this host that you may use.").into(),
                other => Problem::from(other).into(),
            })?;
        }
        Ok(Self::Service(service.into(), (checkout, images)))
    }
}

/// Ends what the build in `checkout` left running outside its process group, as Gradle leaves its daemon.
fn end_daemons(checkout: &Path) {
    let mark = [
        MARK.as_bytes(),
        b"=",
        checkout.as_os_str().as_encoded_bytes(),
    ]
    .concat();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let variables = fs::read(process.path().join("environ")).unwrap_or_default();
        let pid = process
            .file_name()
            .to_str()
            .and_then(|name| Pid::from_raw(name.parse().ok()?));
        if let Some(pid) = pid.filter(|_| variables.split(|&byte| byte == 0).any(|one| one == mark))
        {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

/// In the cache, where no other service may write, and no tool finds the user's own files by looking upwards. It is
/// locked while it is in use, so one that a killed eval left can be told and removed.
fn new_checkout(context: &Context<'_>) -> Result<Checkout, Problem> {
    let temporary = std::env::temp_dir();
    let cache: &Path = context.cache.as_ref().unwrap_or(&temporary);
    let make = || -> std::io::Result<_> {
        fs::create_dir_all(cache)?;
        for found in fs::read_dir(cache)?.flatten() {
            // One that has just been made is not yet locked.
            let is_old = found
                .metadata()
                .and_then(|about| about.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() > 60));
            let is_ours = found.file_name().to_string_lossy().starts_with(PREFIX);
            if is_ours
                && is_old
                && File::open(found.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                let _ = fs::remove_dir_all(found.path());
            }
        }
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .tempdir_in(std::path::absolute(cache)?)?;
        let lock = File::open(folder.path())?;
        lock.lock_shared()?;
        Ok((folder, lock))
    };
    make().map_err(unwritable)
}
