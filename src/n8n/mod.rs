//! n8n's data, translated into flowwatch's terms.

pub mod failure;
