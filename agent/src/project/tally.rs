//! How a loop counts its agent's own evals. Each writes a byte to a pipe that the loop reads at once, so the count is
//! in the loop's memory, where deleting a result cannot lower it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;

use rustix::fs::{CWD, FileType, Mode, OFlags};
use tailbench_runner::project;

/// Names the pipe, for an eval that is run outside the agent's folder.
pub const VARIABLE: &str = "TAILBENCH_TALLY";

/// Where the pipe is in the agent's folder, for an MCP server that is given no variables.
const PIPE: &str = "target/tailbench-evals";

/// Tells the loop that this runs under, if there is one.
pub fn count_an_eval(folder: &Path) {
    let named = std::env::var_os(VARIABLE).map(PathBuf::from);
    if let Some(path) = named.or_else(|| Some(project::root(folder)?.join(PIPE)))
        && let Ok(pipe) = rustix::fs::open(
            &path,
            OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )
    {
        let _ = rustix::io::write(pipe, b"1");
    }
}

/// The reading end, for one round.
pub struct Tally {
    pub path: PathBuf,
    pipe: Arc<File>,
    is_over: Arc<AtomicBool>,
    reader: JoinHandle<u32>,
}

impl Tally {
    /// Starts to count the evals that are run in `root`.
    pub fn start(root: &Path) -> io::Result<Self> {
        let path = root.join(PIPE);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        let _ = fs::remove_file(&path);
        rustix::fs::mknodat(CWD, &path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        // Open for writing too, so that it never comes to an end.
        let pipe = Arc::new(File::options().read(true).write(true).open(&path)?);
        let is_over = Arc::new(AtomicBool::new(false));
        let (own_pipe, own_is_over) = (pipe.clone(), is_over.clone());
        let reader = std::thread::spawn(move || {
            let mut count = 0;
            let mut byte = [0];
            while (&*own_pipe).read_exact(&mut byte).is_ok()
                && !(byte == [0] && own_is_over.load(SeqCst))
            {
                count += 1;
            }
            count
        });
        Ok(Self {
            path,
            pipe,
            is_over,
            reader,
        })
    }

    pub fn finish(self) -> u32 {
        self.is_over.store(true, SeqCst);
        match (&*self.pipe).write_all(&[0]) {
            Ok(()) => self.reader.join().unwrap_or(0),
            Err(_) => 0,
        }
    }
}
