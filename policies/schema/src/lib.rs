//! The built-in policy schema.
