//! The libraries that a program finds through its `RUNPATH`, as on NixOS or with a conda compiler.
//!
//! When a folder lacks a library, glibc's loader calls `stat` on the folder. The sandbox refuses that, so
//! the loader takes the folder for missing or gives up. Libraries that are preloaded need no search.

use std::fs::File;
use std::path::{Path, PathBuf};

use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use elf::endian::NativeEndian;
use elf::{ElfStream, ParseError};

/// Each library that `binary` needs and that its own search path has. Usually there is no such path.
pub fn own_libraries(binary: &Path) -> Vec<PathBuf> {
    let Ok(Ok(Linked { needed, search })) = File::open(binary).map(Linked::read) else {
        return Vec::new();
    };
    let origin = binary.parent().unwrap_or(binary).to_string_lossy();
    let search = search
        .replace("${ORIGIN}", &origin)
        .replace("$ORIGIN", &origin);
    let find = |name: &String| {
        let paths = search.split(':').map(|folder| Path::new(folder).join(name));
        paths
            .filter(|path| path.is_absolute())
            .find(|path| path.is_file())
    };
    needed.iter().filter_map(find).collect()
}

#[derive(Default)]
struct Linked {
    needed: Vec<String>,
    /// Folders, with colons between them.
    search: String,
}

impl Linked {
    fn read(file: File) -> Result<Self, ParseError> {
        let mut elf = ElfStream::<NativeEndian, _>::open_stream(file)?;
        let entries: Vec<_> = elf.dynamic()?.into_iter().flatten().collect();
        let mut linked = Self::default();
        let Some(&header) = elf.section_header_by_name(".dynstr")? else {
            return Ok(linked);
        };
        let strings = elf.section_data_as_strtab(&header)?;
        for entry in entries {
            let tag = entry.d_tag;
            let text = || strings.get(entry.d_val() as usize).map(String::from);
            match tag {
                DT_NEEDED => linked.needed.push(text()?),
                DT_RUNPATH | DT_RPATH => linked.search = text()?,
                _ => {}
            }
        }
        Ok(linked)
    }
}
