//! Feeds the parser that `PARSER` names. What must hold of each is in `src/tests/parsers.rs`.
#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| run_health::try_parser(&PARSER, input));
