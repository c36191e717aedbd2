//! The scanner and the cursor against redis-protocol, with the input split anywhere.

use super::{Cursor, Encoder, KeyMarks, Name, Scanner, Value, arguments};
use crate::{convert::FromReply, error::ErrorKind};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use redis_protocol::{
    resp2, resp2::types::OwnedFrame as Frame2, resp3, resp3::types::OwnedFrame as Frame3,
};
use std::collections::HashMap;

const ROOM: usize = 1 << 16;

/// Random bytes, and those that look like framing.
fn payload() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(any::<u8>(), 0..40), vec(prop::sample::select(&b"\r\n$*-1"[..]), 0..12)]
}

fn resp2_frame() -> impl Strategy<Value = Frame2> {
    let leaf = prop_oneof![
        Just(Frame2::Null),
        any::<i64>().prop_map(Frame2::Integer),
        payload().prop_map(Frame2::BulkString),
        "[ -~]{0,40}".prop_map(|text| Frame2::SimpleString(text.into())),
    ];
    leaf.prop_recursive(4, 40, 6, |inner| vec(inner, 0..6).prop_map(Frame2::Array))
}

fn resp3_frame() -> impl Strategy<Value = Frame3> {
    let string = |data| Frame3::BlobString { data, attributes: None };
    let attributes = move || {
        prop::option::weighted(
            0.2,
            (payload(), payload()).prop_map(move |(k, v)| [(string(k), string(v))].into()),
        )
    };
    let double =
        any::<f64>().prop_union(prop::num::f64::INFINITE).prop_filter("NaN", |n| !n.is_nan());
    let leaf = prop_oneof![
        Just(Frame3::Null),
        (any::<i64>(), attributes())
            .prop_map(|(data, attributes)| Frame3::Number { data, attributes }),
        (payload(), attributes())
            .prop_map(|(data, attributes)| Frame3::BlobString { data, attributes }),
        any::<bool>().prop_map(|data| Frame3::Boolean { data, attributes: None }),
        double.prop_map(|data| Frame3::Double { data, attributes: None }),
        "[ -~]{0,40}".prop_map(|text| Frame3::SimpleString { data: text.into(), attributes: None }),
        "-?[1-9][0-9]{20,30}"
            .prop_map(|text| Frame3::BigNumber { data: text.into(), attributes: None }),
        payload().prop_map(|data| Frame3::VerbatimString {
            data,
            format: resp3::types::VerbatimStringFormat::Text,
            attributes: None
        }),
    ];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            (vec(inner.clone(), 0..6), attributes())
                .prop_map(|(data, attributes)| Frame3::Array { data, attributes }),
            vec(payload().prop_map(string), 0..6).prop_map(|members| Frame3::Set {
                data: members.into_iter().collect(),
                attributes: None
            }),
            vec((payload().prop_map(string), inner), 0..4).prop_map(|entries| Frame3::Map {
                data: entries.into_iter().collect(),
                attributes: None
            }),
        ]
    })
}

fn value_of_resp2(frame: &Frame2) -> Value {
    match frame {
        Frame2::Null => Value::Nil,
        Frame2::Integer(number) => Value::Int(*number),
        Frame2::BulkString(bytes) | Frame2::SimpleString(bytes) => {
            Value::Bytes(bytes.clone().into())
        }
        Frame2::Array(items) => Value::Array(items.iter().map(value_of_resp2).collect()),
        Frame2::Error(_) => unreachable!("not generated"),
    }
}

fn value_of_resp3(frame: &Frame3) -> Value {
    match frame {
        Frame3::Null => Value::Nil,
        Frame3::Number { data, .. } => Value::Int(*data),
        Frame3::Double { data, .. } => Value::Double(*data),
        Frame3::Boolean { data, .. } => Value::Bool(*data),
        Frame3::Array { data, .. } => Value::Array(data.iter().map(value_of_resp3).collect()),
        Frame3::Set { data, .. } => Value::Array(data.iter().map(value_of_resp3).collect()),
        Frame3::Map { data, .. } => Value::Map(
            data.iter().map(|(key, value)| (value_of_resp3(key), value_of_resp3(value))).collect(),
        ),
        Frame3::BlobString { data, .. }
        | Frame3::SimpleString { data, .. }
        | Frame3::BigNumber { data, .. }
        | Frame3::VerbatimString { data, .. } => Value::Bytes(data.clone().into()),
        _ => unreachable!("not generated"),
    }
}

fn parse<T: FromReply>(wire: &[u8]) -> crate::Result<T> {
    Cursor::new(wire).reply()?.parse()
}

/// The frame ends at its last byte and nowhere else, whether it comes in two pieces or byte by byte,
/// and whatever is read of it, the frame behind it is read right.
fn check(frame: &[u8], expected: &Value) {
    let input = [frame, b":42\r\n"].concat();
    for split in 0..frame.len() {
        let mut scanner = Scanner::default();
        assert_eq!(scanner.scan(&input[..split]).unwrap(), None);
        assert_eq!(scanner.scan(&input).unwrap(), Some(frame.len()));
    }
    let (mut scanner, mut forgotten) = (Scanner::default(), 0);
    for end in 0..frame.len() {
        assert_eq!(scanner.scan(&input[forgotten..end]).unwrap(), None);
        forgotten += scanner.forget();
    }
    assert_eq!(scanner.scan(&input[forgotten..]).unwrap(), Some(frame.len() - forgotten));

    assert_eq!(&parse::<Value>(&input).unwrap(), expected);
    let mut cursor = Cursor::new(&input);
    let mut frames = cursor.frames(2);
    let _ = frames.next_as::<Vec<Vec<u16>>>();
    assert_eq!(frames.next_as::<i64>().unwrap(), 42);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn resp2_is_read_as_redis_protocol_reads_it(frame in resp2_frame()) {
        let mut wire = vec![0; ROOM];
        resp2::encode::encode(&mut wire, &frame, false).unwrap();
        let (decoded, len) = resp2::decode::decode(&wire).unwrap().unwrap();
        check(&wire[..len], &value_of_resp2(&decoded));
    }

    #[test]
    fn resp3_is_read_as_redis_protocol_wrote_it(frame in resp3_frame()) {
        let mut wire = vec![0; ROOM];
        let len = resp3::encode::complete::encode(&mut wire, &frame, false).unwrap();
        check(&wire[..len], &value_of_resp3(&frame));
    }

    #[test]
    fn no_input_panics(input in vec(prop::sample::select(&b"\r\n\r\n$*%|~>=!-+:,#_(0129tx"[..]), 0..60)) {
        let whole = Scanner::default().scan(&input).ok().flatten();
        let _ = parse::<Value>(&input);
        let mut scanner = Scanner::default();
        let by_bytes = (0..=input.len()).find_map(|end| scanner.scan(&input[..end]).transpose());
        prop_assert_eq!(by_bytes.and_then(Result::ok), whole);
    }

    #[test]
    fn commands_are_what_redis_protocol_decodes(before in vec(payload(), 0..12), keys in vec(payload(), 0..120)) {
        let mut command = Encoder::new(const { &Name::new("XINFO CONSUMERS_OF") });
        command.args(&before);
        command.counted(1, |command| command.marked(KeyMarks::All, &keys));
        let name = [b"XINFO".to_vec(), b"CONSUMERS_OF".to_vec()];
        let expected = [&name[..], &before, &[keys.len().to_string().into_bytes()], &keys].concat();

        let (frame, len) = resp2::decode::decode(command.wire()).unwrap().unwrap();
        prop_assert_eq!(len, command.wire().len());
        prop_assert_eq!(frame, Frame2::Array(expected.iter().cloned().map(Frame2::BulkString).collect()));
        prop_assert_eq!(arguments(command.wire()).collect::<Vec<_>>(), expected);
        prop_assert_eq!(command.keys().collect::<Vec<_>>(), keys);
    }
}

#[test]
fn arguments_of_every_length_are_what_redis_protocol_encodes() {
    let bytes: Vec<u8> = (0..1100).map(|index| (index % 251) as u8).collect();
    for len in 0..bytes.len() {
        // The first goes inline if it fits, and the last is on the heap.
        let words = [&bytes[..len], &bytes[..200], &bytes[..len]];
        let frame = Frame2::Array(words.map(|word| Frame2::BulkString(word.into())).into());
        let mut expected = vec![0; 3000];
        let end = resp2::encode::encode(&mut expected, &frame, false).unwrap();
        assert_eq!(Encoder::of(words).wire(), &expected[..end]);
    }
}

#[test]
fn errors_are_seen_at_any_depth_and_need_not_be_text() {
    for frame in [&b"-NOGROUP \xff\r\n"[..], b"*2\r\n:1\r\n*1\r\n!9\r\nNOGROUP \xff\r\n"] {
        let mut scanner = Scanner::default();
        assert_eq!(scanner.scan(frame).unwrap(), Some(frame.len()));
        assert!(scanner.take_saw_error());
        assert_eq!(parse::<Value>(frame).unwrap_err().code(), Some("NOGROUP"));
    }
}

#[test]
fn any_depth_is_scanned_but_only_so_much_is_converted() {
    for aggregate in ["*1\r\n", "~1\r\n", "%1\r\n_\r\n"] {
        let nested = |depth| aggregate.repeat(depth) + "_\r\n";
        assert!(parse::<Value>(nested(128).as_bytes()).is_ok());
        let deep = nested(200_000);
        assert_eq!(Scanner::default().scan(deep.as_bytes()).unwrap(), Some(deep.len()));
        assert_eq!(parse::<Value>(deep.as_bytes()).unwrap_err().kind(), ErrorKind::Protocol);
    }
}

#[test]
fn pairs_convert_alike_in_all_their_shapes() {
    for frame in [
        "*4\r\n+a\r\n+1\r\n+b\r\n+2\r\n",
        "%2\r\n+a\r\n:1\r\n+b\r\n:2\r\n",
        "*2\r\n*2\r\n+a\r\n,1\r\n*2\r\n+b\r\n,2\r\n",
    ] {
        let pairs = vec![('a', 1), ('b', 2)];
        assert_eq!(parse::<Vec<(char, i64)>>(frame.as_bytes()).unwrap(), pairs);
        assert_eq!(
            parse::<HashMap<char, i64>>(frame.as_bytes()).unwrap(),
            pairs.into_iter().collect()
        );
    }
}

#[test]
fn a_conversion_that_would_lose_something_is_an_error() {
    let errors = [
        parse::<u16>(b":65536\r\n").unwrap_err(),
        parse::<u64>(b":-1\r\n").unwrap_err(),
        parse::<i64>(b",1.5\r\n").unwrap_err(),
        parse::<f64>(b":9007199254740993\r\n").unwrap_err(),
        parse::<f32>(b",1e300\r\n").unwrap_err(),
        parse::<bool>(b":2\r\n").unwrap_err(),
        parse::<String>(b"$1\r\n\xff\r\n").unwrap_err(),
        parse::<Vec<String>>(b"*-1\r\n").unwrap_err(),
        parse::<(i64, i64)>(b"*3\r\n:1\r\n:2\r\n:3\r\n").unwrap_err(),
        parse::<Vec<(i64, i64)>>(b"*3\r\n:1\r\n:2\r\n:3\r\n").unwrap_err(),
    ];
    errors.iter().for_each(|error| assert_eq!(error.kind(), ErrorKind::Conversion, "{error}"));
}
