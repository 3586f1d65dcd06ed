//! Compiled modules on disk, so that a second start compiles nothing. Every failure here is only a cache miss.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::PathBuf,
};

use sha2::{Digest, Sha256};

use crate::store::Binary;

const MAX_ENTRIES: usize = 64;
const EXTENSION: &str = "cwasm";

pub(super) struct Cache {
    folder: PathBuf,
    /// Tells apart code for other processors, settings and versions of wasmtime.
    compiler: u64,
}

impl Cache {
    /// Opens `$HYPERVISOR_CACHE_DIR`, or else our folder in the user's cache. An empty variable turns the cache off.
    pub fn open(engine: &wasmtime::Engine) -> Option<Self> {
        let path = |name| env::var_os(name).map(PathBuf::from);
        let folder = path("HYPERVISOR_CACHE_DIR").or_else(|| {
            let base = path("XDG_CACHE_HOME").filter(|base| base.is_absolute());
            Some(base.or_else(|| Some(path("HOME")?.join(".cache")))?.join("hypervisor-webhook"))
        })?;
        Self::at(folder, engine)
    }

    fn at(folder: PathBuf, engine: &wasmtime::Engine) -> Option<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
        // An entry is machine code that runs outside the sandbox, so nobody else may be able to write one.
        let metadata = fs::metadata(&folder).ok()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { folder, compiler: hasher.finish() })
    }

    pub fn get(&self, binary: &Binary) -> Option<Vec<u8>> {
        let mut code = fs::read(self.path(binary)).ok()?;
        let checksum = code.split_off(code.len().checked_sub(Sha256::output_size())?);
        (checksum == Sha256::digest(&code).as_slice()).then_some(code)
    }

    pub fn put(&self, binary: &Binary, code: &[u8]) {
        if let Err(error) = self.write(binary, code).and_then(|()| self.prune()) {
            tracing::debug!(%error, "could not cache a compiled module");
        }
    }

    fn write(&self, binary: &Binary, code: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(code)?;
        file.write_all(&Sha256::digest(code))?;
        file.persist(self.path(binary))?;
        Ok(())
    }

    fn prune(&self) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == EXTENSION))
            .filter_map(|entry| Some((entry.metadata().ok()?.accessed().ok()?, entry.path())))
            .collect();
        entries.sort();
        entries.iter().rev().skip(MAX_ENTRIES).try_for_each(|(_, path)| fs::remove_file(path))
    }

    fn path(&self, binary: &Binary) -> PathBuf {
        self.folder.join(format!("{}-{:016x}.{EXTENSION}", binary.sha256(), self.compiler))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().join("cache"), &wasmtime::Engine::default()).unwrap();
        let binary = Binary::new(&b"\0asm\x0d\0\x01\0"[..]).unwrap();
        cache.put(&binary, b"code");
        assert_eq!(cache.get(&binary).unwrap(), b"code");

        let mut entry = fs::read(cache.path(&binary)).unwrap();
        entry[0] ^= 1;
        fs::write(cache.path(&binary), entry).unwrap();
        assert_eq!(cache.get(&binary), None);
    }

    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Cache::at(folder.path().into(), &wasmtime::Engine::default()).is_none());
    }
}
