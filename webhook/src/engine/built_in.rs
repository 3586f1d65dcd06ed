//! The policies that are part of the program.

use std::thread;

use parking_lot::Mutex;

use crate::{
    host::{Host, LoadError, Module, WeakModule},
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

/// The module that evaluates `spec.rules`. It is larger than the four built-ins together, so it is compiled only when
/// a policy has rules, is shared by all that do, and is dropped with the last of them.
#[derive(Default)]
pub struct RuleEvaluator(Mutex<WeakModule>);

impl RuleEvaluator {
    /// This blocks while the module compiles, here or for another caller.
    pub fn load(&self, host: &Host) -> Result<Module, LoadError> {
        let mut shared = self.0.lock();
        if let Some(module) = shared.upgrade() {
            return Ok(module);
        }
        let module = host.load(&Verified::embedded(include_bytes!("../../../policies/dist/rules.wasm"))?)?;
        *shared = module.downgrade();
        tracing::info!("loaded the evaluator of rules");
        Ok(module)
    }
}
