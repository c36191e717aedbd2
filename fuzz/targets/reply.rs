//! The reply reader, on any bytes that a server could send.

#![no_main]

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../../src/convert/mod.rs"]
mod convert;
#[allow(dead_code)]
#[path = "../../src/error.rs"]
mod error;
#[allow(dead_code, unused_imports)]
#[path = "../../src/resp/mod.rs"]
mod resp;

use bytes::Bytes;
use convert::{Fields, FromReply, Json};
use peak_alloc::PeakAlloc;
use resp::{Buffer, Cursor, Scanner, Value, error_line, frames};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::SocketAddr,
};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((steps, wire)) = input.split_first_chunk::<2>() else { return };
    // A resumed scan looks at an unfinished line again only once a line end has come.
    let wire = &[wire, b"\r\n"].concat();
    let whole = scan_in_pieces(wire, [wire.len(); 2], false);
    let steps = steps.map(|step| usize::from(step % 32) + 1);
    for (steps, forgets) in [([1, 1], false), (steps, false), (steps, true)] {
        assert_eq!(scan_in_pieces(wire, steps, forgets), whole, "in pieces of {steps:?}");
    }

    let mut end = 0;
    let ends = frames(wire).map(|frame| {
        convert_every_way(frame);
        end += frame.len();
        end
    });
    assert!(ends.eq(whole.frames.iter().map(|(end, _)| *end)));
    check_that_cursor_and_scanner_agree(&wire[..end]);
});

#[derive(Debug, Default, PartialEq)]
struct Scan {
    /// Where each ends, and whether it holds an error.
    frames: Vec<(usize, bool)>,
    is_malformed: bool,
}

/// Feeds the scanner pieces of these two sizes in turn. If it `forgets`, it drops what has been
/// scanned, as the connection does with a reply that is too large.
fn scan_in_pieces(wire: &[u8], steps: [usize; 2], forgets: bool) -> Scan {
    let (mut scanner, mut scan) = (Scanner::default(), Scan::default());
    let (mut start, mut arrived) = (0, 0);
    for step in steps.into_iter().cycle() {
        if arrived == wire.len() {
            break;
        }
        arrived = wire.len().min(arrived + step);
        loop {
            match scanner.scan(&wire[start..arrived]) {
                Ok(Some(length)) => start += length,
                Ok(None) => break,
                Err(_) => return Scan { is_malformed: true, ..scan },
            }
            scan.frames.push((start, scanner.take_saw_error()));
        }
        if forgets {
            start += scanner.forget();
        }
    }
    scan
}

/// However much of one frame a conversion reads, the next is read as it would be alone.
fn check_that_cursor_and_scanner_agree(wire: &[u8]) {
    let mut cursor = Cursor::new(wire);
    let mut together = cursor.frames(frames(wire).count());
    for (index, frame) in frames(wire).enumerate() {
        if index % 3 == 0 {
            drop(together.next_as::<Vec<(i64, String)>>());
            continue;
        }
        let alone = Cursor::new(frame).reply().and_then(Value::from_reply);
        // As text, so that NaN equals itself.
        assert_eq!(format!("{:?}", together.next_as::<Value>()), format!("{alone:?}"));
    }
}

#[derive(serde::Deserialize)]
#[allow(dead_code)]
struct Record {
    a: Option<u32>,
    b: Option<String>,
    c: Option<Vec<f64>>,
    d: Option<bool>,
}

fn convert_every_way(frame: &[u8]) {
    let _ = (error_line(frame), Cursor::strings::<4>(frame));
    let frame = &Buffer::Shared(Bytes::copy_from_slice(frame));
    macro_rules! convert_to {
        ($($target:ty),+ $(,)?) => { $(convert::<$target>(frame);)+ };
    }
    convert_to!(
        Value, bool, i64, u64, f32, f64, char, SocketAddr, [u8; 4], String, Option<Bytes>,
        Vec<Option<String>>, Vec<(String, f64)>, [i64; 2], (i64, Vec<Vec<u8>>, Value),
        HashSet<String>, HashMap<String, Value>, BTreeMap<i64, Vec<String>>,
        Vec<(String, Vec<(String, HashMap<String, String>)>)>,
        Json<Record>, Option<Fields<Record>>, Fields<HashMap<String, i64>>,
    );
}

fn convert<T: FromReply>(frame: &Buffer) {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    drop(Cursor::over(frame).reply().and_then(T::from_reply));
    let allocated = HEAP.peak_usage().saturating_sub(before);
    // A list of one item takes four bytes, and a `Vec` makes room for four values of 40.
    let limit = 4096 + 64 * frame.len();
    assert!(allocated <= limit, "{} took {allocated} bytes", std::any::type_name::<T>());
}
