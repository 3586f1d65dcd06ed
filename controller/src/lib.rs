//! The cloud controller manager for the Hypervisor panel.
