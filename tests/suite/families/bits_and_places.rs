use super::{
    Since, Table,
    table::{EMPTY, NONE, sorted},
};
use redlatch::{
    Client,
    ErrorKind::{Server, Usage},
    options::{Area, BitOp, Bits, Center, Overflow, Position, Unit},
    replies::Place,
};

pub fn bitmaps<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [a, b, full, fields, out, none] = &t.keys(["a", "b", "full", "fields", "out", "none"]);
    t.is(db.mset(((a, b"\x0c"), (b, b"\x0a"), (full, b"\xff\xff"))), ());
    t.is(db.setbit(a, 15, true), false);
    t.is(db.getbit(a, 15), true);
    t.is(db.getbit(none, 15), false);
    t.is(db.bitcount(a), 3);
    t.is(db.bitcount(a).bytes(-1, -1), 1);
    t.is(db.bitpos(a, true), Some(4));
    t.is(db.bitpos(a, true).starting_at(1), Some(15));
    t.is(db.bitpos(none, true), NONE);
    t.is(db.bitpos(full, false), Some(16));
    t.is(db.bitpos(full, false).bytes(0, -1), NONE);
    t.conflicts(db.bitcount(a).bytes(0, 1).bits(0, 1));
    t.is(db.bitop(BitOp::Not, out, b), 1);
    t.is(db.get::<Vec<u8>>(out), Some([0xf5]));
    t.fails(db.bitop(BitOp::Or, out, ()), Usage, "no key to read from");
    let combines = |t: &mut Table<'a>, operation, bytes: [u8; 2]| {
        t.is(db.bitop(operation, out, [a, b]), 2);
        t.is(db.get::<Vec<u8>>(out), Some(bytes));
    };
    combines(t, BitOp::And, [0x08, 0]);
    combines(t, BitOp::Or, [0x0e, 1]);
    combines(t, BitOp::Xor, [0x06, 1]);

    let (nibble, byte) = (Bits::unsigned(4).nth(1), Bits::signed(8));
    t.is(
        db.bitfield(fields).set(nibble, 15).get(byte).incrby(nibble, 2),
        [Some(0), Some(15), Some(1)],
    );
    let overflows = [Overflow::Fail, Overflow::Saturate, Overflow::Wrap];
    let steps = overflows
        .into_iter()
        .fold(db.bitfield(fields), |steps, overflow| steps.overflow(overflow).incrby(nibble, 20));
    t.is(steps, [None, Some(15), Some(3)]);
    t.is(db.bitfield(fields), EMPTY);
    t.is(db.bitfield_ro(full).get(byte.at(4)).get(nibble), [-1, 15]);
    t.fails(db.bitfield(fields).get(Bits::unsigned(64)), Server, "Invalid bitfield type");

    t.since(Since::redis(7, 0));
    t.is(db.bitcount(a).bits(5, 15), 2);
    t.is(db.bitpos(a, true).bits(6, -1), Some(15));

    t.since(Since::redis(8, 2));
    combines(t, BitOp::Diff, [0x04, 1]);
    combines(t, BitOp::Diff1, [0x02, 0]);
    combines(t, BitOp::AndOr, [0x08, 0]);
    combines(t, BitOp::One, [0x06, 1]);
}

const PALERMO: Position = Position { longitude: 13.361389, latitude: 38.115556 };
const CATANIA: Position = Position { longitude: 15.087269, latitude: 37.502669 };
const ETNA: Position = Position { longitude: 15.0, latitude: 37.75 };

fn rounded(position: Position) -> String {
    format!("{:.4} {:.4}", position.longitude, position.latitude)
}

pub fn places<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [g, out, none] = &t.keys(["g", "out", "none"]);
    t.is(db.geoadd(g, [(0.0, 0.0, "Palermo")]), 1);
    t.is(db.geoadd(g, [(PALERMO, "Palermo"), (ETNA, "Etna")]).xx().count_changed(), 1);
    t.is(db.geoadd(g, [(ETNA, "Palermo"), (CATANIA, "Catania")]).nx(), 1);
    t.is(db.geoadd(g, ()), 0);
    t.fails(db.geoadd(g, (1.0, "Rome")), Usage, "a longitude, a latitude and a member");
    t.conflicts(db.geoadd(g, (ETNA, "Etna")).nx().xx());
    let positions =
        |all: Vec<Option<Position>>| Vec::from_iter(all.into_iter().map(|at| at.map(rounded)));
    t.has(db.geopos(g, ["Palermo", "Etna"]), positions, [Some("13.3614 38.1156"), None]);
    t.is(db.geohash(g, ["Palermo", "Etna"]), [Some("sqc8b49rny0"), None]);
    t.is(db.geopos(g, ()), EMPTY);
    t.is(db.geohash(g, ()), EMPTY);
    t.is(db.geodist(g, "Palermo", "Etna", Unit::Meters), NONE);

    let both = ["Catania", "Palermo"];
    let distances = [
        (Unit::Meters, 166_274.0),
        (Unit::Kilometers, 166.0),
        (Unit::Feet, 545_518.0),
        (Unit::Miles, 103.0),
    ];
    for (unit, distance) in distances {
        t.has(db.geodist(g, "Palermo", "Catania", unit), |found| found.unwrap().floor(), distance);
        let reaching = |radius| Area::circle(Center::member("Palermo"), radius, unit);
        t.is(db.geosearch::<String>(g, &reaching(distance)), ["Palermo"]);
        t.is(db.geosearchstore(out, g, &reaching(distance + 1.0)), 2);
    }

    let wide = &Area::rectangle(ETNA, 400.0, 100.0, Unit::Kilometers);
    t.is(db.geosearch::<String>(g, wide).nearest_first(), both);
    t.is(db.geosearch::<String>(g, wide).farthest_first().count(1), ["Palermo"]);
    t.has(db.geosearch::<String>(g, wide).any(5), sorted, both);
    t.is(
        db.geosearch::<String>(g, &Area::rectangle(ETNA, 100.0, 400.0, Unit::Kilometers)),
        ["Catania"],
    );
    t.is(db.geosearch::<String>(none, wide).with_details(), EMPTY);
    let details = |mut all: Vec<Place<String>>| {
        let place = all.remove(0);
        (place.member, place.distance.floor(), place.hash, rounded(place.position))
    };
    let catania = ("Catania", 28.0, 3_479_447_370_796_909_u64, "15.0873 37.5027");
    t.has(db.geosearch::<String>(g, wide).with_details().count(1), details, catania);
    t.fails(db.geosearch::<String>(g, &Area::circle(ETNA, f64::NAN, Unit::Feet)), Usage, "NaN");
    t.conflicts(db.geosearch::<String>(g, wide).count(1).any(1));
    t.is(db.geosearchstore(out, g, wide).farthest_first().any(5), 2);
    t.is(db.geosearchstore(out, g, wide).nearest_first().count(1).store_distances(), 1);
    t.has(db.zscore(out, "Catania"), |score| score.unwrap().floor(), 28.0);

    let corners = [(14.0, 37.0), (16.0, 37.0), (15.0, 39.0)];
    let east =
        &Area::polygon(&corners.map(|(longitude, latitude)| Position { longitude, latitude }));
    t.since(Since::valkey(9, 0));
    t.is(db.geosearch::<String>(g, east), ["Catania"]);
    t.is(db.geosearchstore(out, g, east), 1);
}
