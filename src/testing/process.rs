//! A server process that does not outlive the test.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

/// Killed on drop.
#[derive(Debug)]
pub(super) struct Process {
    // Dropped first, so that it never acts on a process id that has been freed.
    #[cfg(unix)]
    _watchdog: KillOnDrop,
    server: KillOnDrop,
}

impl Process {
    /// Runs the server program in `dir`, with its output in `log`.
    pub(super) fn spawn(args: &[OsString], dir: &Path, log: &File) -> io::Result<Process> {
        let programs = match env::var_os("REDLATCH_SERVER").filter(|program| !program.is_empty()) {
            Some(program) => vec![program],
            None => vec!["redis-server".into(), "valkey-server".into()],
        };
        for program in &programs {
            let mut command = Command::new(program);
            command.args(args).arg("--dir").arg(dir);
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
            let server = match command.spawn() {
                Ok(child) => KillOnDrop(child),
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => {
                    return Err(io::Error::new(
                        error.kind(),
                        format!("cannot run {program:?}: {error}"),
                    ));
                }
            };
            return Ok(Process {
                #[cfg(unix)]
                _watchdog: watchdog(server.0.id(), dir)?,
                server,
            });
        }
        let advice =
            "install Redis or Valkey, or set REDLATCH_SERVER to the path of a server program";
        Err(io::Error::new(
            io::ErrorKind::NotFound,
            format!("found no server program (tried {programs:?}): {advice}"),
        ))
    }

    pub(super) fn id(&self) -> u32 {
        self.server.0.id()
    }

    pub(super) fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.server.0.try_wait()
    }
}

/// Cleans up when this process ends without running destructors: its end closes the shell's input.
#[cfg(unix)]
fn watchdog(server: u32, dir: &Path) -> io::Result<KillOnDrop> {
    use std::os::unix::process::CommandExt;

    let mut shell = Command::new("/bin/sh");
    shell
        .args([
            "-c",
            r#"read -r _; kill -9 "$1"; rm -rf "$2""#,
            "redlatch-watchdog",
            &server.to_string(),
        ])
        .arg(dir);
    // A group of its own keeps it out of reach of the Ctrl-C that ends the test.
    shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.spawn().map(KillOnDrop)
}

#[derive(Debug)]
struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}
