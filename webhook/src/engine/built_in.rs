//! The policies that are part of the program.

use std::thread;

use crate::{
    host::{Host, LoadError, Module},
    store::Verified,
};

/// In the order in which their findings are shown.
pub const BUILT_IN_NAMES: [&str; 4] = ["schema", "routing-rules", "traffic-split", "public-ip"];

const BINARIES: [&[u8]; 4] = [
    include_bytes!("../../../policies/dist/schema.wasm"),
    include_bytes!("../../../policies/dist/routing-rules.wasm"),
    include_bytes!("../../../policies/dist/traffic-split.wasm"),
    include_bytes!("../../../policies/dist/public-ip.wasm"),
];

/// The built-in modules, loaded.
#[derive(Clone)]
pub struct BuiltIns(Vec<Module>);

impl BuiltIns {
    pub fn load(host: &Host) -> Result<Self, LoadError> {
        thread::scope(|scope| {
            let loads = BINARIES.map(|bytes| scope.spawn(move || host.load(&Verified::embedded(bytes)?)));
            let loaded = loads.map(|load| load.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            loaded.into_iter().collect::<Result<_, _>>().map(Self)
        })
    }

    pub fn get(&self, name: &str) -> Option<&Module> {
        self.iter().find_map(|(own, module)| (own == name).then_some(module))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Module)> {
        BUILT_IN_NAMES.into_iter().zip(&self.0)
    }
}
