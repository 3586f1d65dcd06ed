//! The built-in policy routing-rules.
