//! The built-in policy traffic-split.
