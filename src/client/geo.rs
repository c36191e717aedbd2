//! Sorted sets whose members have a place on Earth.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, ArgWriter, Args, ArgsWriter, FromReply, Written, signed},
    error::Result,
    exec::{Choice, Command, Local, spec},
    resp::{Encoder, Reply},
};
use bytes::Bytes;

impl Client {
    /// Stores members, each as `(longitude, latitude, member)` or `(Position, member)`, and returns how
    /// many are new. No members give 0.
    pub fn geoadd(&self, key: impl Arg, places: impl Args) -> GeoAdd<'_, u64> {
        GeoAdd(self.call(spec!("GEOADD"), |c| {
            c.key(key).options_here().arg(places).or_settle(Local::Zero);
            c.in_triples("each place needs a longitude, a latitude and a member")
        }))
    }

    /// How far apart two members are, or `None` if one is missing.
    pub fn geodist(
        &self,
        key: impl Arg,
        from: impl Arg,
        to: impl Arg,
        unit: Unit,
    ) -> Cmd<'_, Option<f64>> {
        self.call(spec!("GEODIST"), |c| c.key(key).arg((from, to, unit)))
    }

    /// The position of each member, to within a metre. No members give an empty list.
    pub fn geopos(&self, key: impl Arg, members: impl Args) -> Cmd<'_, Vec<Option<Position>>> {
        self.call(spec!("GEOPOS"), |c| c.key(key).arg(members).or_settle(Local::EmptyList))
    }

    /// The geohash of each member, in 11 characters. No members give an empty list.
    pub fn geohash(&self, key: impl Arg, members: impl Args) -> Cmd<'_, Vec<Option<String>>> {
        self.call(spec!("GEOHASH"), |c| c.key(key).arg(members).or_settle(Local::EmptyList))
    }

    /// The members inside an area, in no order unless one is asked for.
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// use redlatch::options::{Area, Position, Unit};
    ///
    /// let here = Position { longitude: 13.4, latitude: 52.5 };
    /// let nearby = Area::circle(here, 2.0, Unit::Kilometers);
    /// for shop in db.geosearch::<String>("shops", &nearby).nearest_first().with_details().await? {
    ///     println!("{} is {} km away", shop.member, shop.distance);
    /// }
    /// # Ok(()) }
    /// ```
    #[doc(alias("georadius", "georadiusbymember"))]
    pub fn geosearch<V: FromReply>(&self, key: impl Arg, area: &Area) -> GeoSearch<'_, Vec<V>> {
        GeoSearch(self.call(spec!("GEOSEARCH"), |c| area.add_to(c.key(key))))
    }

    /// Replaces `destination` with the members of `source` inside an area, and returns how many they are.
    pub fn geosearchstore(
        &self,
        destination: impl Arg,
        source: impl Arg,
        area: &Area,
    ) -> GeoSearch<'_, u64> {
        GeoSearch(
            self.call(spec!("GEOSEARCHSTORE"), |c| area.add_to(c.keys((destination, source)))),
        )
    }
}

/// A point on Earth, in degrees.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    /// From -180 (west) to 180 (east).
    pub longitude: f64,
    /// From about -85.05 (south) to 85.05 (north): the server cannot index the poles.
    pub latitude: f64,
}

impl Args for Position {
    fn write_args(&self, out: &mut ArgsWriter<'_>) {
        (self.longitude, self.latitude).write_args(out);
    }
}

impl FromReply for Position {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse().map(|(longitude, latitude)| Self { longitude, latitude })
    }
}

/// A unit of distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// Metres.
    Meters,
    /// Kilometres.
    Kilometers,
    /// Feet.
    Feet,
    /// Miles.
    Miles,
}

impl Arg for Unit {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.bytes(match self {
            Self::Meters => b"m",
            Self::Kilometers => b"km",
            Self::Feet => b"ft",
            Self::Miles => b"mi",
        })
    }
}

/// The middle of an [`Area`]: a [`Position`], or a member.
#[derive(Debug, Clone)]
pub struct Center(Result<Vec<Bytes>>);

impl Center {
    /// Where this member is. The search fails if the key lacks it.
    pub fn member(member: impl Arg) -> Self {
        Self(Encoder::to_names(&("FROMMEMBER", member)))
    }
}

impl From<Position> for Center {
    fn from(position: Position) -> Self {
        Self(Encoder::to_names(&("FROMLONLAT", position)))
    }
}

/// Where [`Client::geosearch`] looks.
#[derive(Debug, Clone)]
pub struct Area(Result<Vec<Bytes>>);

impl Area {
    /// Everything within a distance of the center.
    pub fn circle(center: impl Into<Center>, radius: f64, unit: Unit) -> Self {
        Self::around(center.into(), &("BYRADIUS", radius, unit))
    }

    /// A box around the center, with its width from west to east.
    pub fn rectangle(center: impl Into<Center>, width: f64, height: f64, unit: Unit) -> Self {
        Self::around(center.into(), &("BYBOX", width, height, unit))
    }

    /// What these corners enclose. Distances are then in metres from its middle. Valkey 9.
    pub fn polygon(corners: &[Position]) -> Self {
        Self(Encoder::to_names(&("BYPOLYGON", corners.len(), corners)))
    }

    fn around(center: Center, shape: &dyn Args) -> Self {
        Self(center.0.and_then(|center| Ok([center, Encoder::to_names(shape)?].concat())))
    }

    fn add_to<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        match &self.0 {
            Ok(words) => command.encoder.args(words),
            Err(error) => command.encoder.reject(error.clone()),
        }
        command
    }
}

/// A member that a search found, from [`GeoSearch::with_details`].
#[derive(Debug, Clone, PartialEq)]
pub struct Place<V> {
    /// The member.
    pub member: V,
    /// How far it is from the area's center, in the area's unit.
    pub distance: f64,
    /// Its score in the sorted set, which is a geohash of 52 bits.
    pub hash: u64,
    /// Where it is.
    pub position: Position,
}

impl<V: FromReply> FromReply for Place<V> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let (member, distance, hash, position) = reply.parse()?;
        Ok(Self { member, distance, hash, position })
    }
}

builder! {
    /// A GEOADD with its options, from [`Client::geoadd`].
    GeoAdd
}

impl<T> GeoAdd<'_, T> {
    /// Only adds members, and moves none.
    pub fn nx(self) -> Self {
        Self(self.0.choose(Choice::Condition, "NX"))
    }

    /// Only moves members, and adds none.
    pub fn xx(self) -> Self {
        Self(self.0.choose(Choice::Condition, "XX"))
    }

    /// Also counts the members that have moved.
    #[doc(alias = "CH")]
    pub fn count_changed(self) -> Self {
        Self(self.0.option("CH"))
    }
}

builder! {
    /// A search with its options, from [`Client::geosearch`] or [`Client::geosearchstore`].
    GeoSearch
}

impl<T> GeoSearch<'_, T> {
    /// Sorts by distance from the center.
    #[doc(alias = "ASC")]
    pub fn nearest_first(self) -> Self {
        Self(self.0.choose(Choice::Order, "ASC"))
    }

    /// Sorts the other way round.
    #[doc(alias = "DESC")]
    pub fn farthest_first(self) -> Self {
        Self(self.0.choose(Choice::Order, "DESC"))
    }

    /// Keeps the first `count` members, which without an order are the nearest. It must not be 0.
    pub fn count(self, count: u64) -> Self {
        Self(self.0.choose(Choice::Count, ("COUNT", signed(count))))
    }

    /// Stops as soon as it has found any `count` members, which is faster.
    pub fn any(self, count: u64) -> Self {
        Self(self.count(count).0.option("ANY"))
    }
}

impl<'a, V: FromReply> GeoSearch<'a, Vec<V>> {
    /// Returns each member with its distance, hash and position.
    #[doc(alias("WITHCOORD", "WITHDIST", "WITHHASH"))]
    pub fn with_details(self) -> GeoSearch<'a, Vec<Place<V>>> {
        let details = ["WITHDIST", "WITHHASH", "WITHCOORD"];
        GeoSearch(self.0.choose(Choice::Shape, details).read_with(FromReply::from_reply))
    }
}

impl GeoSearch<'_, u64> {
    /// Stores each member's distance as its score, so that the result is a plain sorted set.
    #[doc(alias = "STOREDIST")]
    pub fn store_distances(self) -> Self {
        Self(self.0.option("STOREDIST"))
    }
}
