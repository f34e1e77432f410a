//! The anchor's role: in a container with no network, it starts the load generator and the downstreams for the conductor.

use std::os::unix::net::UnixStream;
use std::process::Command;

use tailbench_runner::roles::{Child, Control, ROLE_COMMAND};
use tailbench_runner::{Error, Stop};

use crate::containers::ANCHORS_SOCKET;

/// Is told each role and its core, and connects once more for each. They all end once its own socket closes.
pub fn play() -> Result<(), Error> {
    let mut control = Control::new(UnixStream::connect(ANCHORS_SOCKET)?, "tailbench");
    let mut roles = Vec::new();
    while let Ok((role, core)) = control.receive::<(String, Option<usize>)>(&Stop::default()) {
        let mut command = Command::new("/proc/self/exe");
        command.args([ROLE_COMMAND, &role]);
        let socket = UnixStream::connect(ANCHORS_SOCKET)?;
        roles.push(Child::on_core(command, vec![socket.into()], core)?);
    }
    Ok(())
}
